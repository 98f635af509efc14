package plan

import (
	"testing"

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
