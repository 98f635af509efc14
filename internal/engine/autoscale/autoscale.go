// Package autoscale decides a FleetAutoscaler's number of replicas. It is pure. Recommend takes four steps:
//
//  1. It finds what the hub can see of the target's pods (coverage.go).
//  2. Each metric proposes a number, and the highest wins (metric.go).
//  3. A scale-down is dropped while pods are out of sight, and a scale-up waits while reports may count a load twice.
//  4. The stabilization windows, the policies and the bounds limit the change (behavior.go).
package autoscale

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/utils/ptr"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

const (
	// Interval is how often the hub evaluates an autoscaler.
	Interval = 15 * time.Second
	// StaleAfter is how long a usage report counts after its arrival.
	StaleAfter = 3 * v1alpha1.UsageInterval
)

// Input is all that a recommendation depends on.
type Input struct {
	Spec   *v1alpha1.FleetAutoscalerSpec
	Target Target
	// Rival names another autoscaler of the same target, if there is one.
	Rival string
	// Shares are sorted by cluster.
	Shares []Share
	// Braked is true while the brake holds back every failover.
	Braked  bool
	History History
	Now     time.Time
}

// Cause is the reason and the message of a condition. The zero value is no cause.
type Cause struct{ Reason, Message string }

func because(reason, format string, args ...any) Cause {
	return Cause{reason, fmt.Sprintf(format, args...)}
}

// Recommendation is a number of replicas, and how it came about.
type Recommendation struct {
	Current, Desired int32
	// Why says what calls for a change.
	Why     string
	Metrics []v1alpha1.MetricStatus
	// Inactive says why the target isn't autoscaled, or is only scaled up.
	Inactive Cause
	// Stabilized and Limited say what keeps Desired from the number that the metrics call for.
	Stabilized, Limited Cause
	// Blind says which pods are out of sight, whether or not that makes a difference now.
	Blind Cause
	// AwaitsReports is true if a live cluster's report is absent or stale.
	AwaitsReports bool
	// History is the Input's, with this recommendation. Call Scaled on it once Desired is written.
	History History
}

// Recommend decides the number of replicas.
func Recommend(in Input) Recommendation {
	current := in.Target.Replicas
	r := Recommendation{Current: current, Desired: current, History: in.History}
	if r.Inactive = in.refusal(); r.Inactive.Reason != "" {
		return r
	}

	seen := in.coverage()
	best, failure := r.propose(&in, seen.shares)
	r.Inactive, r.Blind, r.AwaitsReports = cmp.Or(seen.fault, failure), seen.blind, seen.awaitsReports
	if len(r.Metrics) > 0 {
		// As on an HPA, one metric is enough to scale up.
		r.Inactive = seen.fault
	} else if seen.fault.Reason == "" && failure.Reason == v1alpha1.ReasonFailedGetResourceMetric && seen.blind.Reason != "" {
		r.Inactive.Message += " " + seen.blind.Message
	}

	hold := seen.blind
	if failure.Reason != "" {
		hold = cmp.Or(hold, Cause{v1alpha1.ReasonUsageUnknown, failure.Message})
	}
	proposed, held := best, Cause{}
	if best < current && hold.Reason != "" {
		// The window gets the present number too, so a scale-down needs a whole window of complete measurements.
		proposed, held = current, because(hold.Reason, "It doesn't scale down. %s", hold.Message)
	}
	if r.History = in.History.withCoverage(&seen, in.Now); !r.History.unsettled.IsZero() {
		if limit := max(current, r.History.highest(0, in.Now)); proposed > limit {
			proposed, r.Stabilized = limit, Cause{v1alpha1.ReasonScaleUpStabilized, "The ready pods have changed. It scales up further once every cluster has reported since."}
		}
	}
	r.History = r.History.withRecommendation(proposed, current, in.Now)
	r.limit(&in, proposed)
	if r.Desired < current && seen.blind.Reason != "" {
		// Only a lowered maxReplicas gets here.
		r.Desired, r.Limited = current, because(seen.blind.Reason, "It doesn't scale down to maxReplicas. %s", seen.blind.Message)
	}
	r.Limited = cmp.Or(r.Limited, held)
	return r
}

// propose returns the highest proposal, or 0 if there is none, and why the first metric without one has none.
func (r *Recommendation) propose(in *Input, shares []Share) (best int32, failure Cause) {
	for i := range in.Spec.Metrics {
		m := metricOf(&in.Spec.Metrics[i])
		pods := m.sum(shares)
		if cause := m.unusable(&pods); cause.Reason != "" {
			failure = cmp.Or(failure, cause)
			continue
		}
		if replicas := m.propose(&pods, in); replicas > best || len(r.Metrics) == 0 {
			best, r.Why = replicas, m.describe(&pods)
		}
		r.Metrics = append(r.Metrics, m.status(&pods))
	}
	return best, failure
}

// limit sets Desired to as much of the proposed change as the spec allows.
func (r *Recommendation) limit(in *Input, proposed int32) {
	lowest, highest := ptr.Deref(in.Spec.MinReplicas, 1), in.Spec.MaxReplicas
	tooFew := because(v1alpha1.ReasonTooFewReplicas, "The metrics call for fewer replicas than minReplicas, which is %d.", lowest)
	tooMany := because(v1alpha1.ReasonTooManyReplicas, "The metrics call for more replicas than maxReplicas, which is %d.", highest)
	switch {
	case r.Current > highest:
		r.Desired, r.Why = highest, "the number was above maxReplicas"
		return
	case r.Current < lowest:
		r.Desired, r.Why = lowest, "the number was below minReplicas"
		return
	}

	up, down := rulesOf(in.Spec.Behavior)
	stable := min(max(r.Current, r.History.lowest(up.window, in.Now)), r.History.highest(down.window, in.Now))
	if stable < proposed {
		r.Stabilized = because(v1alpha1.ReasonScaleUpStabilized, "It scales up only as far as every recommendation of the last %s allows.", up.window)
	} else if stable > proposed {
		r.Stabilized = because(v1alpha1.ReasonScaleDownStabilized, "It scales down only as far as every recommendation of the last %s allows.", down.window)
	}

	ceiling, floor := up.reach(r.Current, &r.History, in.Now), down.reach(r.Current, &r.History, in.Now)
	switch {
	case stable > ceiling && ceiling < highest:
		r.Desired, r.Limited = ceiling, Cause{v1alpha1.ReasonScaleUpLimit, "The metrics call for a faster rise than behavior.scaleUp allows."}
	case stable > highest:
		r.Desired, r.Limited = highest, tooMany
	case stable < floor && floor > lowest:
		r.Desired, r.Limited = floor, Cause{v1alpha1.ReasonScaleDownLimit, "The metrics call for a faster fall than behavior.scaleDown allows."}
	case stable < lowest:
		r.Desired, r.Limited = lowest, tooFew
	default:
		r.Desired = stable
	}
}
