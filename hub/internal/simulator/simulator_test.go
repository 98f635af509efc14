package simulator

import (
	"flag"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
)

var (
	histories = flag.Uint64("histories", 3000, "how many histories the simulator runs")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first history")
)

// run plays a history, and returns the first promise that it breaks. after is called after each event.
func (h history) run(e *engine.Engine, after func(*world, event)) *violation {
	// The name breaks the planner's ties. With few names, the engine's caches serve many histories.
	w := newWorld(e, fmt.Sprint("web-", h.seed%3), h.clusters, h.count, h.statefulSet)
	for _, step := range append(slices.Clip(h.events), newEvent((*world).checkEnd, "every fault is repaired")) {
		step.do(w)
		if after(w, step); w.violated != nil {
			break
		}
	}
	return w.violated
}

func (h history) firstViolation(e *engine.Engine) *violation { return h.run(e, func(*world, event) {}) }

// shrunk is the history without every event that a violation of that check doesn't need.
func (h history) shrunk(e *engine.Engine, check string) history {
	for i := range slices.Backward(h.events) {
		shorter := h
		shorter.events = slices.Concat(h.events[:i], h.events[i+1:])
		if v := shorter.firstViolation(e); v != nil && v.check == check {
			return shorter.shrunk(e, check)
		}
	}
	return h
}

// describe lists each event with the pods after it.
func (h history) describe(e *engine.Engine) string {
	var out strings.Builder
	fmt.Fprintf(&out, "With -seed %d: %d replicas, %d clusters, StatefulSet: %t\n", h.seed, h.count, h.clusters, h.statefulSet)
	var says, state string
	v := h.run(e, func(w *world, step event) {
		fmt.Fprintf(&out, "  %s [%s]\n", step.describe(), w)
		says, state = w.says(), asJSON[plan.State]{w.last.Plan.State}.String()
	})
	fmt.Fprintf(&out, "breaks %q: %s\nThe last status: %s\nThe planner's state: %s", v.check, v.detail, says, state)
	return out.String()
}

func TestSimulatedHistories(t *testing.T) { runHistories(t, newHistory) }

func runHistories(t *testing.T, draw func(seed uint64) history) {
	// The heap is small, so collecting it less often saves a quarter of the time.
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	e, broken := engine.New(), map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*histories; seed++ {
		h := draw(seed)
		if v := h.firstViolation(e); v != nil {
			if broken[v.check]++; broken[v.check] <= 3 {
				t.Error(h.shrunk(e, v.check).describe(e))
			}
			if flag.Lookup("test.failfast").Value.String() == "true" {
				return
			}
		}
	}
	if t.Logf("Ran %d histories", *histories); len(broken) > 0 {
		t.Errorf("of %d histories, so many break each promise: %v", *histories, broken)
	}
}
