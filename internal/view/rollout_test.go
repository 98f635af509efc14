package view_test

import (
	"testing"

	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

func TestRolloutOutcome(t *testing.T) {
	notReady := func(reason string) string { return `{type: Ready, status: "False", reason: ` + reason + `}` }
	for name, c := range map[string]struct {
		conditions, rollout string
		over                bool
		err                 string
	}{
		"complete":                            {ready, `{phase: Complete}`, true, ""},
		"complete, with no cluster":           {notReady("Unplaced"), `{phase: Complete}`, false, "isn't complete"},
		"complete, except a Silent cluster":   {notReady("ClusterSilent"), `{phase: Complete, lastGoodRevision: b}`, true, ""},
		"complete, and never seen to be good": {notReady("ClusterSilent"), `{phase: Complete, lastGoodRevision: a}`, false, "isn't complete"},
		"halted":                              {halted, `{phase: Halted}`, true, "has halted"},
		"rolled back":                         {notReady("RolledBack"), `{phase: RolledBack}`, true, "was rolled back"},
		"stalled":                             {stalled, `null`, true, "can't be rolled out: No Secret."},
		"awaiting approval": {
			notReady("Progressing"), `{phase: AwaitingApproval, message: kubectl flotilla rollout approve}`, false, "rollout approve runner/ci -n team",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := view.Rollout{Workload: runner(t, `{status: {revision: b, conditions: [`+c.conditions+`], rollout: `+c.rollout+`}}`)}
			over, err := r.Outcome()
			expectEqual(t, over, c.over)
			expectError(t, err, c.err)
		})
	}
}

func TestRolloutStateOfEachShare(t *testing.T) {
	w := runner(t, `status:
  revision: new
  clusters:
  - {name: e, replicas: 1, revision: old, state: Silent}
  - {name: d, replicas: 1, revision: old, state: Failing}
  - {name: c, replicas: 1, revision: old, state: Ready}
  - {name: b, replicas: 1, revision: new, state: Progressing}
  - {name: a, replicas: 1, revision: new, state: Ready}
  - {name: no-replicas, revision: old}`)
	expectEqual(t, lists.Map(w.RolloutShares(), w.RolloutState), []string{"Updated", "Updating", "Waiting", "Failing", "Silent"})
}
