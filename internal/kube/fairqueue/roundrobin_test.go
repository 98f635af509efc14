package fairqueue

import (
	"slices"
	"testing"
)

func TestRoundRobinAlternatesBetweenTenants(t *testing.T) {
	var rr RoundRobin[string]
	for _, item := range []string{"a1", "a2", "a3", "a1", "b1", "c1", "b2"} {
		rr.Push(item[:1], item)
	}
	var got []string
	for item, ok := rr.Pop(); ok; item, ok = rr.Pop() {
		got = append(got, item)
	}
	if want := []string{"a1", "b1", "c1", "a2", "b2", "a3"}; !slices.Equal(got, want) || len(rr.items)+len(rr.queued) > 0 {
		t.Errorf("got %v, want %v; left %v", got, want, rr.queued)
	}
}
