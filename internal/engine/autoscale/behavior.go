package autoscale

import (
	"cmp"
	"math"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// rules are ScalingRules with their defaults filled in.
type rules struct {
	// sign is 1 for scaling up, and -1 for scaling down.
	sign      float64
	window    time.Duration
	tolerance float64
	selects   v1alpha1.ScalingPolicySelect
	policies  []v1alpha1.ScalingPolicy
}

// The defaults are those of autoscaling/v2.
var (
	allAtOnce = v1alpha1.ScalingPolicy{Type: v1alpha1.PolicyPercent, Value: 100, PeriodSeconds: 15}
	defaultUp = rules{
		sign: 1, tolerance: 0.1, selects: v1alpha1.SelectMaxChange,
		policies: []v1alpha1.ScalingPolicy{allAtOnce, {Type: v1alpha1.PolicyPods, Value: 4, PeriodSeconds: 15}},
	}
	defaultDown = rules{sign: -1, window: 5 * time.Minute, tolerance: 0.1, selects: v1alpha1.SelectMaxChange, policies: []v1alpha1.ScalingPolicy{allAtOnce}}
)

func rulesOf(behavior *v1alpha1.ScalingBehavior) (up, down rules) {
	b := ptr.Deref(behavior, v1alpha1.ScalingBehavior{})
	return defaultUp.with(b.ScaleUp), defaultDown.with(b.ScaleDown)
}

func (r rules) with(set *v1alpha1.ScalingRules) rules {
	if set == nil {
		return r
	}
	if set.StabilizationWindowSeconds != nil {
		r.window = time.Duration(*set.StabilizationWindowSeconds) * time.Second
	}
	if set.Tolerance != nil {
		r.tolerance = set.Tolerance.AsApproximateFloat64()
	}
	if len(set.Policies) > 0 {
		r.policies = set.Policies
	}
	r.selects = cmp.Or(set.SelectPolicy, r.selects)
	return r
}

// reach returns the farthest number of replicas, in the rules' direction, that the policies allow now.
func (r rules) reach(current int32, h *History, now time.Time) int32 {
	if r.selects == v1alpha1.SelectDisabled {
		return current
	}
	allowed := make([]float64, len(r.policies))
	for i, p := range r.policies {
		change, known := h.changeSince(now.Add(-time.Duration(p.PeriodSeconds) * time.Second))
		if !known {
			continue
		}
		step := float64(p.Value)
		if p.Type == v1alpha1.PolicyPercent {
			// Rounding up lets a small percentage move a small workload.
			step = math.Ceil(float64(int64(current)-change) * step / 100)
		}
		allowed[i] = max(0, step-r.sign*float64(change))
	}
	if r.selects == v1alpha1.SelectMinChange {
		return replicas(float64(current) + r.sign*slices.Min(allowed))
	}
	return replicas(float64(current) + r.sign*slices.Max(allowed))
}
