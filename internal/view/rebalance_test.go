package view_test

import (
	"testing"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

func TestRebalance(t *testing.T) {
	const (
		done    = `clusters: [{name: eu-1, replicas: 2}, {name: us-1, replicas: 2}]`
		leaving = `clusters: [{name: eu-1, replicas: 4, leavingReplicas: 2}, {name: us-1, replicas: 2}]`
		offline = `clusters: [{name: eu-1, replicas: 4, leavingReplicas: 2, state: Silent}, {name: us-1, replicas: 2}]`
	)
	before := overviewOf(runner(t, `{status: {clusters: [{name: eu-1, replicas: 4}]}}`))
	for name, c := range map[string]struct {
		workload, state string
		over            bool
		err             string
	}{
		"request not observed": {
			workload: `{metadata: {annotations: {` + v1alpha1.AnnotationRebalance + `: new}}, status: {conditions: [` + ready + `], ` + done + `}}`,
			state:    "Pending", err: "isn't balanced yet",
		},
		"a large plan is being written": {
			workload: `{status: {conditions: [` + ready + `, {type: Placed, status: Unknown, reason: Progressing}], ` + done + `}}`,
			state:    "Pending", err: "isn't balanced yet",
		},
		"moving":                   {workload: `{status: {conditions: [` + ready + `, ` + moving + `], ` + leaving + `}}`, state: "Moving", err: "Keeping 2."},
		"balanced":                 {workload: `{status: {conditions: [` + ready + `], ` + done + `}}`, state: "Balanced", over: true},
		"leaving a Silent cluster": {workload: `{status: {conditions: [` + ready + `], ` + offline + `}}`, state: "Balanced", over: true},
		"pinned":                   {workload: `{spec: {volumes: Pinned}, status: {conditions: [` + ready + `], ` + done + `}}`, state: "Pinned", over: true},
		"stalled":                  {workload: `{status: {conditions: [` + stalled + `, ` + frozen + `], ` + done + `}}`, state: "Blocked", over: true, err: "No Secret."},
	} {
		t.Run(name, func(t *testing.T) {
			r, err := view.NewRebalance(before, overviewOf(runner(t, c.workload)))
			expectError(t, err, "")
			expectEqual(t, r.Workloads[0].State, c.state)
			expectEqual(t, r.Workloads[0].Moves, []view.Move{{Cluster: "eu-1", Before: 4, After: 2}, {Cluster: "us-1", After: 2}})
			over, err := r.Outcome()
			expectEqual(t, over, c.over)
			expectError(t, err, c.err)
		})
	}
}

func TestRebalanceFailsWhenWorkloadsBecomeForbidden(t *testing.T) {
	_, err := view.NewRebalance(overviewOf(runner(t, `{}`)), view.NewOverview(view.Scope{All: true}, nil, []string{"runners"}, nil))
	expectError(t, err, "can't be seen any more")
}
