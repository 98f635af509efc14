package plan

import (
	"testing"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// refusedOnB has cluster b's refusals, by revision.
type refusedOnB map[string]Refusal

func (r refusedOnB) Refusals(revision string) map[string]Refusal {
	return map[string]Refusal{"b": r[revision]}
}

func TestOnlyALastingRefusalReplacesOutdatedReplicas(t *testing.T) {
	for _, strategy := range []v1alpha1.Strategy{v1alpha1.StrategyWeighted, v1alpha1.StrategyDuplicated} {
		t.Run(string(strategy), func(t *testing.T) { checkOutdatedReplicas(t, strategy) })
	}
}

func checkOutdatedReplicas(t *testing.T, strategy v1alpha1.Strategy) {
	policy, err := Compile(&v1alpha1.FleetSpec{Placement: &v1alpha1.Placement{Strategy: strategy}})
	if err != nil {
		t.Fatal(err)
	}
	lasting, temporary := Refusal{Why: "no node", Forbids: true, ByPlacement: true}, Refusal{Why: "cordoned", Temporary: true}
	for name, c := range map[string]struct {
		refusals refusedOnB
		want     int32
	}{
		"the new revision has no node":  {refusedOnB{"new": lasting}, 0},
		"its nodes are cordoned":        {refusedOnB{"new": temporary}, 2},
		"all nodes are cordoned":        {refusedOnB{"old": temporary, "new": temporary}, 2},
		"the old revision's nodes left": {refusedOnB{"old": lasting, "new": temporary}, 0},
	} {
		res, err := Plan(Input{
			Count: 8, Policy: policy, Revision: "new", History: []string{"old", "new"}, Admission: c.refusals,
			State:    State{Progress: Progress{Revision: "new"}, LastGoodRevision: "new"},
			Clusters: []Cluster{{Name: "a", Joined: true, Live: true}, {Name: "b", Joined: true, Live: true}},
			Observed: map[string]ObservedShare{"a": {Assignment: Assignment{Replicas: 2, Revision: "new"}}, "b": {Assignment: Assignment{Replicas: 2, Revision: "old"}}},
		})
		if b := res.Shares["b"]; err != nil || b.Target != c.want || b.Replicas > 0 && b.Revision != "old" {
			t.Errorf("%s: b's share is %+v, want a target of %d (%v)", name, b, c.want, err)
		}
	}
}

func TestAShareThatHasRunWaitsForItsNodesToReturn(t *testing.T) {
	for strategy, count := range map[v1alpha1.Strategy]int32{v1alpha1.StrategyWeighted: 4, v1alpha1.StrategyDuplicated: 2} {
		policy, err := Compile(&v1alpha1.FleetSpec{Placement: &v1alpha1.Placement{Strategy: strategy}})
		if err != nil {
			t.Fatal(err)
		}
		share := ObservedShare{Assignment: Assignment{Replicas: 2, Revision: "r"}, ProvenRevision: "r"}
		in := Input{
			Count: count, Policy: policy, Revision: "r", History: []string{"r"}, Now: time.Unix(1000, 0),
			State:    State{Progress: Progress{Revision: "r"}, LastGoodRevision: "r"},
			Clusters: []Cluster{{Name: "a", Joined: true, Live: true}, {Name: "b", Joined: true, Live: true}},
			Observed: map[string]ObservedShare{"a": share, "b": share},
		}
		gone := refusedOnB{"r": {Why: "no node", Forbids: true, ByPlacement: true}}
		for i, step := range []struct {
			after    time.Duration
			refusals refusedOnB
			want     int32
		}{{0, gone, 2}, {2 * time.Minute, nil, 2}, {0, gone, 2}, {2 * time.Minute, gone, 2}, {time.Minute, gone, 0}, {0, gone, 0}} {
			in.Now, in.Admission = in.Now.Add(step.after), step.refusals
			res, err := Plan(in)
			if got := res.Shares["b"].Target; err != nil || got != step.want || step.refusals != nil && got > 0 && res.RequeueAt.IsZero() {
				t.Fatalf("%s, step %d: b's target is %d, want %d, and the next plan is at %v (%v)", strategy, i, got, step.want, res.RequeueAt, err)
			}
			in.State = res.State
		}
	}
}
