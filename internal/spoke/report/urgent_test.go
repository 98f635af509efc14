package report

import (
	"testing"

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
		"pods start":                 {state{}, state{ObservedGeneration: 1, Replicas: 2, ReadyReplicas: 1}, false},
		"it turns ready":             {state{}, state{Ready: true}, true},
		"a new order is ready":       {state{Ready: true}, state{ObservedGeneration: 1, Ready: true}, true},
		"a new order begins":         {state{Ready: true, ReadyReplicas: 2}, state{ObservedGeneration: 1, ReadyReplicas: 1}, false},
		"it stops being ready":       {state{Ready: true}, state{}, true},
		"a pod stops being ready":    {state{ReadyReplicas: 2}, state{ReadyReplicas: 1}, true},
		"a new problem":              {state{}, state{Problems: pull(1)}, true},
		"more of a known problem":    {state{Problems: pull(1)}, state{Problems: pull(2)}, false},
		"a removal is confirmed":     {state{}, state{Removed: true}, true},
		"another history is noticed": {state{}, state{Held: &v1alpha1.HeldOrder{Token: "t"}}, true},
	} {
		if got := urgent(&c.before, &c.after); got != c.want {
			t.Errorf("%s: urgent is %t", name, got)
		}
	}
}
