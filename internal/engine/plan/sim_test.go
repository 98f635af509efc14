package plan

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
)

var (
	histories = flag.Uint64("histories", 3000, "how many histories the simulator runs")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first")
)

// run plays a story against a planner, and returns the first promise that it breaks.
func (s story) run(plan func(Input) Result, after func(*world, event)) *breach {
	w := newWorld(s.clusters, s.count)
	w.plan, w.ordered, w.name = plan, s.ordered, fmt.Sprint("web-", s.seed)
	for _, e := range append(slices.Clip(s.events), line((*world).checkEnd, "every fault is mended")) {
		e.do(w)
		if after(w, e); w.broken != nil {
			break
		}
	}
	return w.broken
}

func (s story) breach(plan func(Input) Result) *breach { return s.run(plan, func(*world, event) {}) }

// shrink drops every event that the breach doesn't need.
func (s story) shrink(plan func(Input) Result, check string) story {
	for dropped := true; dropped; {
		dropped = false
		for i := range slices.Backward(s.events) {
			shorter := s
			shorter.events = slices.Delete(slices.Clone(s.events), i, i+1)
			if b := shorter.breach(plan); b != nil && b.check == check {
				s, dropped = shorter, true
			}
		}
	}
	return s
}

// tell gives each event with the orders after it.
func (s story) tell(plan func(Input) Result) string {
	var out strings.Builder
	fmt.Fprintf(&out, "With -seed %d: %d replicas, %d clusters, ordered: %t\n", s.seed, s.count, s.clusters, s.ordered)
	b := s.run(plan, func(w *world, e event) {
		fmt.Fprintf(&out, "  %s [%s]\n", e, w.describe(func(s *spoke) any { return fmt.Sprintf("%d×%s", s.ordered.Replicas, s.ordered.Revision) }))
	})
	fmt.Fprintf(&out, "breaks %q: %s", b.check, b.detail)
	return out.String()
}

func TestSimulatedHistories(t *testing.T) {
	t.Parallel()
	seen := map[string]bool{}
	for seed := *firstSeed; seed < *firstSeed+*histories; seed++ {
		s := newStory(seed)
		if b := s.breach(mustPlan); b != nil && !seen[b.check] {
			seen[b.check] = true
			t.Error(s.shrink(mustPlan, b.check).tell(mustPlan))
		}
	}
}

// misled is a planner that is told something false.
func misled(lie func(*Input)) func(Input) Result {
	return func(in Input) Result {
		lie(&in)
		return mustPlan(in)
	}
}

func misreading(lie func(*ObservedShare)) func(Input) Result {
	return misled(func(in *Input) {
		honest := in.Observed
		in.Observed = map[string]ObservedShare{}
		for name, c := range honest {
			lie(&c)
			in.Observed[name] = c
		}
	})
}

func withStages(change func(*stage)) func(Input) Result {
	return misled(func(in *Input) {
		in.Policy.stages = slices.Clone(in.Policy.stages)
		for i := range in.Policy.stages {
			change(&in.Policy.stages[i])
		}
	})
}

func TestEachCheckCatchesABrokenPlanner(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		check string
		plan  func(Input) Result
	}{
		"ignores the budget":     {checkBudget, misled(func(in *Input) { in.Policy.maxUnavailable = intstr.FromString("100%") })},
		"ignores ordinals":       {checkBudget, misled(func(in *Input) { in.Ordered = false })},
		"trusts late reports":    {checkBudget, misreading(func(c *ObservedShare) { c.Acknowledged = true })},
		"fails over at once":     {checkSilence, misled(func(in *Input) { in.Policy.failover.after = 0 })},
		"breaks ties by count":   {checkMonotone, misled(func(in *Input) { in.Name += fmt.Sprint(in.Count) })},
		"breaks ties by clock":   {checkIdle, misled(func(in *Input) { in.Name += fmt.Sprint(in.Now.YearDay()) })},
		"loses a replica":        {checkAddsUp, misled(func(in *Input) { in.Count -= min(in.Count, in.Count/15) })},
		"breaks ties by shares":  {checkConverges, misled(func(in *Input) { in.Name += fmt.Sprint(in.Observed) })},
		"updates all at once":    {checkInFlight, misled(func(in *Input) { in.Policy.maxConcurrent = intstr.FromString("100%") })},
		"doesn't soak":           {checkStages, withStages(func(s *stage) { s.soak = 0 })},
		"doesn't ask for leave":  {checkStages, withStages(func(s *stage) { s.requireApproval = false })},
		"doesn't hear approvals": {checkFinishes, misled(func(in *Input) { in.Approve = "" })},
		"drops silent clusters": {checkSilence, func(in Input) Result {
			res := mustPlan(in)
			for name, share := range res.Shares {
				if share.Replaced {
					delete(res.Shares, name)
				}
			}
			return res
		}},
		"takes every surplus for a scale-down": {checkBudget, func(in Input) Result {
			stored := in.State
			in.State.Count, in.State.Clusters = unlimited, nil
			res := mustPlan(in)
			res.StateChanged = !res.State.Equal(stored)
			return res
		}},
		"trusts reports from before a cut": {checkBudget, func(in Input) Result {
			res := mustPlan(in)
			for name, share := range res.Shares {
				share.Replaced = false
				res.Shares[name] = share
			}
			return res
		}},
		"sets no timers": {checkFinishes, func(in Input) Result {
			res := mustPlan(in)
			res.RequeueAt = time.Time{}
			return res
		}},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(5000) {
				s := newStory(seed)
				if b := s.breach(tc.plan); b != nil && b.check == tc.check {
					short := s.shrink(tc.plan, b.check)
					if t.Log(short.tell(tc.plan)); len(short.events) > 12 {
						t.Errorf("the story still has %d events", len(short.events))
					}
					return
				}
			}
			t.Errorf("no history breaks %q", tc.check)
		})
	}
}
