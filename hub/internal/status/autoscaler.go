package status

import (
	"cmp"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/autoscale"
)

// stallsAutoscaler lists the reasons that only an edit at the hub can end.
var stallsAutoscaler = []string{
	v1alpha1.ReasonInvalidSpec, v1alpha1.ReasonTargetDuplicated, v1alpha1.ReasonTargetUndivided, v1alpha1.ReasonAnotherAutoscaler, v1alpha1.ReasonMissingRequest,
}

// Autoscaler returns a's status after a recommendation. scaleErr is the error of writing a new number of replicas.
func Autoscaler(a *v1alpha1.FleetAutoscaler, r *autoscale.Recommendation, scaleErr error, now time.Time) v1alpha1.FleetAutoscalerStatus {
	s := v1alpha1.FleetAutoscalerStatus{
		ObservedGeneration: a.Generation, CurrentReplicas: r.Current, DesiredReplicas: r.Desired,
		LastScaleTime: a.Status.LastScaleTime, CurrentMetrics: r.Metrics,
	}
	able := condition{metav1.ConditionTrue, cmp.Or(r.Stabilized.Reason, v1alpha1.ReasonReadyForNewScale), r.Stabilized.Message}
	switch {
	case scaleErr != nil:
		able = falseCondition(v1alpha1.ReasonFailedUpdateScale, "%v", scaleErr)
	case r.Inactive.Reason == v1alpha1.ReasonTargetNotFound, r.Inactive.Reason == v1alpha1.ReasonInvalidSpec:
		able = falseCondition(v1alpha1.ReasonFailedGetScale, "%s", r.Inactive.Message)
	case r.Desired != r.Current:
		s.CurrentReplicas, s.LastScaleTime = r.Desired, new(metav1.NewTime(now))
	}

	active := condition{metav1.ConditionTrue, v1alpha1.ReasonValidMetricFound, r.Blind.Message}
	ready := condition{metav1.ConditionTrue, v1alpha1.ReasonReady, "The number of replicas follows the metrics."}
	if r.Inactive.Reason != "" {
		active = falseCondition(r.Inactive.Reason, "%s", r.Inactive.Message)
		if len(r.Metrics) > 0 {
			active.message += " Until then it only scales up, by the other clusters' usage."
		}
		if ready = active; active.reason == v1alpha1.ReasonScalingDisabled {
			// Someone has turned the workload off, and nothing should wait for that to end.
			ready.status = metav1.ConditionTrue
		}
	}
	if scaleErr != nil {
		ready = able
	}
	limited := condition{status: metav1.ConditionFalse, reason: v1alpha1.ReasonDesiredWithinRange}
	if r.Limited.Reason != "" {
		limited = condition{metav1.ConditionTrue, r.Limited.Reason, r.Limited.Message}
	}
	stalled := condition{status: metav1.ConditionFalse, reason: ready.reason}
	if slices.Contains(stallsAutoscaler, ready.reason) {
		stalled.status, stalled.message = metav1.ConditionTrue, ready.message
	}

	c := newConditions(a.Status.Conditions, a.Generation, now)
	c.set(v1alpha1.ConditionReady, ready)
	c.set(v1alpha1.ConditionStalled, stalled)
	c.set(v1alpha1.ConditionAbleToScale, able)
	c.set(v1alpha1.ConditionScalingActive, active)
	c.set(v1alpha1.ConditionScalingLimited, limited)
	s.Conditions = c.list
	return s
}

// AutoscalerDue reports whether a new status is worth writing, when the old one has that age. Usage changes with every
// report, and a write for each would cost far more than the reports do.
func AutoscalerDue(before, after *v1alpha1.FleetAutoscalerStatus, age time.Duration) bool {
	// Noise in the usage makes AbleToScale's reason come and go. Ready has its failures.
	steady := func(s *v1alpha1.FleetAutoscalerStatus) []metav1.Condition {
		return slices.DeleteFunc(slices.Clone(s.Conditions), func(c metav1.Condition) bool { return c.Type == v1alpha1.ConditionAbleToScale })
	}
	switch {
	case before.CurrentReplicas != after.CurrentReplicas, before.DesiredReplicas != after.DesiredReplicas, Urgent(steady(before), steady(after)):
		return true
	case age < time.Minute:
		return false
	case age < 10*time.Minute:
		return !equality.Semantic.DeepEqual(before.Conditions, after.Conditions) || !slices.EqualFunc(before.CurrentMetrics, after.CurrentMetrics, withinATenth)
	default:
		return !equality.Semantic.DeepEqual(before, after)
	}
}

func withinATenth(before, after v1alpha1.MetricStatus) bool {
	return math.Abs(valueOf(after)-valueOf(before)) <= valueOf(before)/10
}

func valueOf(m v1alpha1.MetricStatus) float64 {
	var value v1alpha1.MetricValueStatus
	if m.Resource != nil {
		value = m.Resource.Current
	} else if m.ContainerResource != nil {
		value = m.ContainerResource.Current
	}
	switch {
	case value.AverageUtilization != nil:
		return float64(*value.AverageUtilization)
	case value.AverageValue != nil:
		return value.AverageValue.AsApproximateFloat64()
	default:
		return 0
	}
}
