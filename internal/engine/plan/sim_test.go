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
	histories = flag.Uint64("histories", 3000, "how many scenarios the simulator runs")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first scenario")
)

// run plays a scenario against a planner, and returns the first promise that the planner breaks.
func (s scenario) run(plan func(Input) Result, after func(*simulation, event)) *violation {
	sim := newSimulation(s.clusters, s.count)
	sim.plan, sim.statefulSet, sim.name = plan, s.statefulSet, fmt.Sprint("web-", s.seed)
	for _, e := range append(slices.Clip(s.events), newEvent((*simulation).checkEnd, "every fault is repaired")) {
		e.do(sim)
		if after(sim, e); sim.violated != nil {
			break
		}
	}
	return sim.violated
}

func (s scenario) firstViolation(plan func(Input) Result) *violation {
	return s.run(plan, func(*simulation, event) {})
}

// shrink drops every event that the violation doesn't need.
func (s scenario) shrink(plan func(Input) Result, check string) scenario {
	for dropped := true; dropped; {
		dropped = false
		for i := range slices.Backward(s.events) {
			shorter := s
			shorter.events = slices.Delete(slices.Clone(s.events), i, i+1)
			if b := shorter.firstViolation(plan); b != nil && b.check == check {
				s, dropped = shorter, true
			}
		}
	}
	return s
}

// describe lists each event with the assignments after it.
func (s scenario) describe(plan func(Input) Result) string {
	var out strings.Builder
	fmt.Fprintf(&out, "With -seed %d: %d replicas, %d clusters, StatefulSet: %t\n", s.seed, s.count, s.clusters, s.statefulSet)
	b := s.run(plan, func(sim *simulation, e event) {
		fmt.Fprintf(&out, "  %s [%s]\n", e, sim.describe(func(s *spoke) any { return fmt.Sprintf("%d×%s", s.assigned.Replicas, s.assigned.Revision) }))
	})
	fmt.Fprintf(&out, "breaks %q: %s", b.check, b.detail)
	return out.String()
}

func TestSimulatedScenarios(t *testing.T) {
	t.Parallel()
	seen := map[string]bool{}
	for seed := *firstSeed; seed < *firstSeed+*histories; seed++ {
		s := newScenario(seed)
		if b := s.firstViolation(mustPlan); b != nil && !seen[b.check] {
			seen[b.check] = true
			t.Error(s.shrink(mustPlan, b.check).describe(mustPlan))
		}
	}
}

// withWrongInput returns a planner whose input is distorted.
func withWrongInput(distort func(*Input)) func(Input) Result {
	return func(in Input) Result {
		distort(&in)
		return mustPlan(in)
	}
}

func withWrongReports(distort func(*ObservedShare)) func(Input) Result {
	return withWrongInput(func(in *Input) {
		honest := in.Observed
		in.Observed = map[string]ObservedShare{}
		for name, c := range honest {
			distort(&c)
			in.Observed[name] = c
		}
	})
}

func withStages(change func(*stage)) func(Input) Result {
	return withWrongInput(func(in *Input) {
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
		"ignores the budget":        {checkBudget, withWrongInput(func(in *Input) { in.Policy.maxUnavailable = intstr.FromString("100%") })},
		"ignores ordinals":          {checkBudget, withWrongInput(func(in *Input) { in.StatefulSet = false })},
		"trusts late reports":       {checkBudget, withWrongReports(func(c *ObservedShare) { c.Acknowledged = true })},
		"fails over at once":        {checkSilence, withWrongInput(func(in *Input) { in.Policy.failover.after = 0 })},
		"breaks ties by count":      {checkMonotone, withWrongInput(func(in *Input) { in.Name += fmt.Sprint(in.Count) })},
		"breaks ties by clock":      {checkIdle, withWrongInput(func(in *Input) { in.Name += fmt.Sprint(in.Now.YearDay()) })},
		"loses a replica":           {checkAddsUp, withWrongInput(func(in *Input) { in.Count -= min(in.Count, in.Count/15) })},
		"breaks ties by shares":     {checkConverges, withWrongInput(func(in *Input) { in.Name += fmt.Sprint(in.Observed) })},
		"updates all at once":       {checkInFlight, withWrongInput(func(in *Input) { in.Policy.maxConcurrent = intstr.FromString("100%") })},
		"doesn't soak":              {checkStages, withStages(func(s *stage) { s.soak = 0 })},
		"doesn't wait for approval": {checkStages, withStages(func(s *stage) { s.requireApproval = false })},
		"ignores approvals":         {checkFinishes, withWrongInput(func(in *Input) { in.Approve = "" })},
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
				s := newScenario(seed)
				if b := s.firstViolation(tc.plan); b != nil && b.check == tc.check {
					short := s.shrink(tc.plan, b.check)
					if t.Log(short.describe(tc.plan)); len(short.events) > 12 {
						t.Errorf("the scenario still has %d events", len(short.events))
					}
					return
				}
			}
			t.Errorf("no scenario breaks %q", tc.check)
		})
	}
}
