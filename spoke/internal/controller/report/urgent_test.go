package report

import (
	"testing"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func TestUrgent(t *testing.T) {
	type state = v1alpha1.BundleStatus
	pull := func(count int32) []v1alpha1.Problem {
		return []v1alpha1.Problem{{Reason: "ImagePullBackOff", Count: count}}
	}
	for name, c := range map[string]struct {
		before, after state
		want          bool
	}{
		"pods start":                {state{}, state{ObservedGeneration: 1, Replicas: 2, ReadyReplicas: 1}, false},
		"it turns ready":            {state{}, state{Ready: true}, true},
		"a new generation is ready": {state{Ready: true}, state{ObservedGeneration: 1, Ready: true}, true},
		"a new generation begins":   {state{Ready: true, ReadyReplicas: 2}, state{ObservedGeneration: 1, ReadyReplicas: 1}, false},
		"it stops being ready":      {state{Ready: true}, state{}, true},
		"a pod stops being ready":   {state{ReadyReplicas: 2}, state{ReadyReplicas: 1}, true},
		"a new problem":             {state{}, state{Problems: pull(1)}, true},
		"more of a known problem":   {state{Problems: pull(1)}, state{Problems: pull(2)}, false},
		"a wait has lasted":         {state{Problems: []v1alpha1.Problem{{Reason: "ImagePullBackOff", Transient: true}}}, state{Problems: pull(1)}, true},
		"a removal is confirmed":    {state{}, state{Removed: true}, true},
		"a restored hub is noticed": {state{}, state{Held: &v1alpha1.HeldOrder{Token: "t"}}, true},
	} {
		if got := urgent(&c.before, &c.after); got != c.want {
			t.Errorf("%s: urgent is %t", name, got)
		}
	}
}

func TestOnlyANewBundlesStartingPodsWaitLonger(t *testing.T) {
	type status = v1alpha1.BundleStatus
	for name, tc := range map[string]struct {
		generation int64
		next       status
		want       time.Duration
	}{
		"pods start":            {1, status{Replicas: 2, ScheduledReplicas: 2}, startupDelay},
		"one is ready":          {1, status{Replicas: 2, ReadyReplicas: 1}, coalesceDelay},
		"one finds no node":     {1, status{Replicas: 2, UnschedulableReplicas: 1}, coalesceDelay},
		"the spec has changed":  {2, status{Replicas: 2}, coalesceDelay},
		"their controller lags": {1, status{Replicas: 2, ReadyReplicas: 2}, startupDelay},
		"all are ready":         {1, status{Replicas: 2, ReadyReplicas: 2, Ready: true}, 0},
		"one fails":             {1, status{Replicas: 2, Problems: []v1alpha1.Problem{{Reason: "ErrImagePull"}}}, 0},
	} {
		b := &v1alpha1.Bundle{Spec: v1alpha1.BundleSpec{Replicas: 2}}
		b.Generation, tc.next.ObservedGeneration = tc.generation, tc.generation
		if got := writeDelay(b, &tc.next); got != tc.want {
			t.Errorf("%s: waits %s, want %s", name, got, tc.want)
		}
	}
}
