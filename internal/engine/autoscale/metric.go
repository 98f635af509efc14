package autoscale

import (
	"fmt"
	"math"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// metric is a MetricSpec of either type.
type metric struct {
	resource v1alpha1.MetricResourceName
	// container is empty for whole pods.
	container string
	target    v1alpha1.MetricTarget
}

func metricOf(spec *v1alpha1.MetricSpec) metric {
	if c := spec.ContainerResource; c != nil {
		return metric{c.Name, c.Container, c.Target}
	}
	return metric{resource: spec.Resource.Name, target: spec.Resource.Target}
}

// group is a PodGroup over all clusters. It has floats, so that no report can make a sum overflow.
type group struct{ pods, requests float64 }

func (g *group) add(reported v1alpha1.PodGroup) {
	if reported.Pods > 0 {
		g.pods, g.requests = g.pods+float64(reported.Pods), g.requests+float64(reported.Requests)
	}
}

// totals is a ResourceUsage over all clusters.
type totals struct {
	usage                   float64
	ready, unready, missing group
	// noRequest names a container without a request, and its cluster.
	noRequest string
}

func (m metric) sum(shares []Share) totals {
	var t totals
	for _, s := range shares {
		entry := s.Report.entry(s.Bundle, m.container)
		reported := &entry.CPU
		if m.resource == v1alpha1.MetricMemory {
			reported = &entry.Memory
		}
		if reported.Ready.Pods > 0 {
			t.usage += float64(reported.Usage)
		}
		t.ready.add(reported.Ready)
		t.unready.add(reported.Unready)
		t.missing.add(reported.Missing)
		if reported.NoRequest != "" && t.noRequest == "" {
			t.noRequest = fmt.Sprintf("Container %s on %s", text.Line(reported.NoRequest, 63), s.Cluster)
		}
	}
	return t
}

func (m metric) byUtilization() bool { return m.target.AverageUtilization != nil }

func (m metric) String() string {
	if m.container != "" {
		return fmt.Sprintf("%s of container %s", m.resource, m.container)
	}
	return string(m.resource)
}

// unusable says why the metric can't be computed.
func (m metric) unusable(t *totals) Cause {
	switch {
	case m.byUtilization() && t.noRequest != "":
		return because(v1alpha1.ReasonMissingRequest, "%s has no request for %s. Add one, or use a target of type AverageValue.", t.noRequest, m.resource)
	case t.ready.pods == 0:
		return because(v1alpha1.ReasonFailedGetResourceMetric, "No ready pod has a sample for %s.", m)
	case m.byUtilization() && t.ready.requests == 0:
		return because(v1alpha1.ReasonMissingRequest, "The pods' requests for %s are zero. Raise them, or use a target of type AverageValue.", m)
	default:
		return Cause{}
	}
}

// goal is the target, as a percentage or in the unit of a report.
func (m metric) goal() float64 {
	if m.byUtilization() {
		return float64(*m.target.AverageUtilization)
	}
	if value := m.target.AverageValue.AsApproximateFloat64(); m.resource == v1alpha1.MetricMemory {
		return math.Ceil(value)
	} else if value > v1alpha1.MaxUsageAmount/1000 {
		return value * 1000
	}
	return float64(m.target.AverageValue.MilliValue())
}

// level is the metric's value for pods with that usage, in the unit of goal. An HPA rounds it down too.
func (m metric) level(usage float64, pods group) float64 {
	if m.byUtilization() {
		return math.Floor(usage * 100 / pods.requests)
	}
	return math.Floor(usage / pods.pods)
}

// propose returns the number of replicas that would bring the metric to its target. Whatever is unknown damps the change.
func (m metric) propose(t *totals, in *Input) int32 {
	current, goal := float64(in.Target.Replicas), m.goal()
	up, down := rulesOf(in.Spec.Behavior)
	if m.level(t.usage, t.ready) > goal {
		// Stranded replicas take none of the load that is in sight, so that load needs its replicas beside them.
		stranded := float64(in.stranded())
		usage, pods := t.forScaleUp(current-stranded, float64(in.Target.Unplaced))
		if level := m.level(usage, pods); level/goal > 1+up.tolerance {
			return replicas(math.Ceil(level*pods.pods/goal) + stranded)
		}
		return in.Target.Replicas
	}

	// Unready pods are left out. A pod with no sample is taken to be busy. Surplus pods count, since they take a part of the load.
	assumed := goal * t.missing.pods
	if m.byUtilization() {
		assumed = t.missing.requests * max(100, goal) / 100
	}
	pods := group{t.ready.pods + t.missing.pods, t.ready.requests + t.missing.requests}
	if level := m.level(t.usage+assumed, pods); level/goal < 1-down.tolerance {
		return replicas(min(current, math.Ceil(level*pods.pods/goal)))
	}
	return in.Target.Replicas
}

// forScaleUp describes exactly that number of pods. Surplus pods, of a move or a rollout, are left out with
// their part of the usage. Every replica without a usable sample is idle, whether it is unready, unplaced or unreported.
func (t *totals) forScaleUp(current, unplaced float64) (usage float64, pods group) {
	counted := min(t.ready.pods, max(1, current-unplaced))
	usage, pods = t.usage*counted/t.ready.pods, group{current, t.ready.requests * counted / t.ready.pods}

	idle := current - counted
	if reported := t.unready.pods + t.missing.pods; reported > 0 {
		known := min(idle, reported)
		pods.requests += (t.unready.requests + t.missing.requests) * known / reported
		idle -= known
	}
	// A replica that no report has is taken to request what a ready pod does.
	pods.requests += t.ready.requests * idle / t.ready.pods
	return usage, pods
}

func replicas(n float64) int32 { return int32(min(max(n, 0), math.MaxInt32)) }

func (m metric) value(t *totals) v1alpha1.MetricValueStatus {
	average := int64(min(t.usage/t.ready.pods, v1alpha1.MaxUsageAmount))
	value := v1alpha1.MetricValueStatus{AverageValue: resource.NewMilliQuantity(average, resource.DecimalSI)}
	if m.resource == v1alpha1.MetricMemory {
		// Whole kibibytes print with a unit.
		value.AverageValue = resource.NewQuantity(average&^1023, resource.BinarySI)
	}
	if m.byUtilization() {
		value.AverageUtilization = new(int32(min(m.level(t.usage, t.ready), math.MaxInt32)))
	}
	return value
}

func (m metric) status(t *totals) v1alpha1.MetricStatus {
	if m.container != "" {
		return v1alpha1.MetricStatus{
			Type:              v1alpha1.MetricContainerResource,
			ContainerResource: &v1alpha1.ContainerResourceMetricStatus{Name: m.resource, Container: m.container, Current: m.value(t)},
		}
	}
	return v1alpha1.MetricStatus{Type: v1alpha1.MetricResource, Resource: &v1alpha1.ResourceMetricStatus{Name: m.resource, Current: m.value(t)}}
}

func (m metric) describe(t *totals) string {
	value := m.value(t)
	if m.byUtilization() {
		return fmt.Sprintf("%s is at %d%% of requests, and the target is %d%%", m, *value.AverageUtilization, *m.target.AverageUtilization)
	}
	// String writes to a Quantity, and the spec may be shared with a cache.
	return fmt.Sprintf("%s is at %s for each pod, and the target is %s", m, value.AverageValue, new(m.target.AverageValue.DeepCopy()))
}
