package fairqueue

import (
	"slices"
	"testing"
)

func TestTenantsTakeTurns(t *testing.T) {
	var turns RoundRobin[string]
	for _, item := range []string{"a1", "a2", "a3", "a1", "b1", "c1", "b2"} {
		turns.Push(item[:1], item)
	}
	var got []string
	for item, ok := turns.Pop(); ok; item, ok = turns.Pop() {
		got = append(got, item)
	}
	if want := []string{"a1", "b1", "c1", "a2", "b2", "a3"}; !slices.Equal(got, want) || len(turns.items)+len(turns.held) > 0 {
		t.Errorf("got %v, want %v; left %v", got, want, turns.held)
	}
}
