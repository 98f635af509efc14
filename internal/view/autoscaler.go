package view

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// Autoscaler is a FleetAutoscaler of a workload.
type Autoscaler struct {
	Name        string `json:"name"`
	MinReplicas int32  `json:"minReplicas"`
	MaxReplicas int32  `json:"maxReplicas"`
	// Metrics has a phrase for each metric that was measured, such as "cpu 72% (target 50%)".
	Metrics []string `json:"metrics,omitempty"`
	// Reason and Message say what keeps the autoscaler from following its metrics, if anything does.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// NewAutoscaler summarizes a FleetAutoscaler.
func NewAutoscaler(a *v1alpha1.FleetAutoscaler) Autoscaler {
	v := Autoscaler{Name: a.Name, MinReplicas: ptr.Deref(a.Spec.MinReplicas, 1), MaxReplicas: a.Spec.MaxReplicas}
	if a.Status.ObservedGeneration != a.Generation {
		v.Reason, v.Message = StatePending, "The hub hasn't seen this spec yet."
		return v
	}
	for _, spec := range a.Spec.Metrics {
		for _, status := range a.Status.CurrentMetrics {
			if phrase := describeMetric(spec, status); phrase != "" {
				v.Metrics = append(v.Metrics, phrase)
				break
			}
		}
	}
	ready, limited := meta.FindStatusCondition(a.Status.Conditions, v1alpha1.ConditionReady), meta.FindStatusCondition(a.Status.Conditions, v1alpha1.ConditionScalingLimited)
	if ready != nil && ready.Reason != v1alpha1.ReasonReady {
		v.Reason, v.Message = ready.Reason, ready.Message
	} else if limited != nil && limited.Status == metav1.ConditionTrue && limited.Reason != v1alpha1.ReasonTooFewReplicas {
		// Resting at the minimum is normal.
		v.Reason, v.Message = limited.Reason, limited.Message
	}
	return v
}

// describeMetric returns "" if status is of another metric.
func describeMetric(spec v1alpha1.MetricSpec, status v1alpha1.MetricStatus) string {
	if want, have := spec.Resource, status.Resource; want != nil && have != nil && want.Name == have.Name {
		return describeValue(string(want.Name), want.Target, have.Current)
	}
	if want, have := spec.ContainerResource, status.ContainerResource; want != nil && have != nil && want.Name == have.Name && want.Container == have.Container {
		return describeValue(fmt.Sprintf("%s of %s", want.Name, want.Container), want.Target, have.Current)
	}
	return ""
}

func describeValue(name string, target v1alpha1.MetricTarget, current v1alpha1.MetricValueStatus) string {
	switch {
	case target.AverageUtilization != nil && current.AverageUtilization != nil:
		return fmt.Sprintf("%s %d%% (target %d%%)", name, *current.AverageUtilization, *target.AverageUtilization)
	case target.AverageValue != nil && current.AverageValue != nil:
		return fmt.Sprintf("%s %s (target %s)", name, current.AverageValue, target.AverageValue)
	default:
		return ""
	}
}
