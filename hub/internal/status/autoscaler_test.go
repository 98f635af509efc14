package status

import (
	"errors"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/autoscale"
)

func TestAnAutoscalersConditionsSuitKstatus(t *testing.T) {
	for _, c := range []struct {
		inactive                     string
		scaleErr                     error
		ready, stalled, able, active bool
	}{
		{ready: true, able: true, active: true},
		{scaleErr: errors.New("denied"), active: true},
		{inactive: v1alpha1.ReasonScalingDisabled, ready: true, able: true},
		{inactive: v1alpha1.ReasonTargetNotFound},
		{inactive: v1alpha1.ReasonTargetDuplicated, stalled: true, able: true},
		{inactive: v1alpha1.UsageNoMetricsAPI, able: true},
	} {
		s := Autoscaler(&v1alpha1.FleetAutoscaler{}, &autoscale.Recommendation{Inactive: autoscale.Cause{Reason: c.inactive}}, c.scaleErr, time.Now())
		for condition, want := range map[string]bool{
			v1alpha1.ConditionReady: c.ready, v1alpha1.ConditionStalled: c.stalled, v1alpha1.ConditionAbleToScale: c.able, v1alpha1.ConditionScalingActive: c.active,
		} {
			if meta.IsStatusConditionTrue(s.Conditions, condition) != want {
				t.Errorf("with %q and %v, %s should be %t", c.inactive, c.scaleErr, condition, want)
			}
		}
	}
}

func TestAnAutoscalersStatusIsWrittenOnlyWhenWorthIt(t *testing.T) {
	now := time.Now()
	at := func(percent int32, r autoscale.Recommendation) *v1alpha1.FleetAutoscalerStatus {
		r.Metrics = []v1alpha1.MetricStatus{{Resource: &v1alpha1.ResourceMetricStatus{Current: v1alpha1.MetricValueStatus{AverageUtilization: &percent}}}}
		return new(Autoscaler(&v1alpha1.FleetAutoscaler{}, &r, nil, now))
	}
	const never = 24 * time.Hour
	for name, c := range map[string]struct {
		after *v1alpha1.FleetAutoscalerStatus
		due   time.Duration
	}{
		"a new count":    {at(50, autoscale.Recommendation{Desired: 1}), 0},
		"a limit":        {at(50, autoscale.Recommendation{Limited: autoscale.Cause{Reason: v1alpha1.ReasonClusterSilent}}), 0},
		"a window":       {at(50, autoscale.Recommendation{Stabilized: autoscale.Cause{Reason: v1alpha1.ReasonScaleDownStabilized}}), time.Minute},
		"a large change": {at(56, autoscale.Recommendation{}), time.Minute},
		"noise":          {at(55, autoscale.Recommendation{}), 10 * time.Minute},
		"no change":      {at(50, autoscale.Recommendation{}), never},
	} {
		for _, age := range []time.Duration{0, time.Minute - 1, time.Minute, 10*time.Minute - 1, 10 * time.Minute, time.Hour} {
			if got := AutoscalerDue(at(50, autoscale.Recommendation{}), c.after, age); got != (age >= c.due) {
				t.Errorf("%s, after %s: due is %t", name, age, got)
			}
		}
	}
}
