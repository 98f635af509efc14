package cli_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func TestRolloutStatusSucceedsOnlyWhenTheRevisionRuns(t *testing.T) {
	complete := func(reason string, shares ...v1alpha1.ClusterShare) v1alpha1.FleetStatus {
		status := statusOf(reason, "It is "+reason+".", shares...)
		status.Rollout = &v1alpha1.RolloutStatus{Phase: v1alpha1.RolloutComplete, LastGoodRevision: status.Revision, Message: "All done."}
		return status
	}
	ci := createRunner(t, "team", "ci", complete("Unplaced"))
	out, expectExit := start(t, "rollout status ci -n team")
	out.waitFor(t, "It is Unplaced.")

	mergePatch(t, ci, `{"spec": {"image": "example.com/runner:2"}}`)
	stale := complete("Ready", share("eu-1", 1, 1, "Ready"))
	must(t, patchStatus(t.Context(), ci, stale))
	out.waitFor(t, "hasn't acted on the latest edit")

	silent := complete("ClusterSilent", share("eu-1", 1, 1, "Ready"), share("eu-2", 0, 1, "Silent"))
	silent.ObservedGeneration = 2
	must(t, patchStatus(t.Context(), ci, silent))
	out.waitFor(t, "eu-2  Silent")
	expectExit(0)

	mergePatch(t, ci, `{"spec": {"image": "example.com/runner:3"}}`)
	out, expectExit = start(t, "rollout status ci -n team")
	out.waitFor(t, "Pending")
	must(t, admin.Delete(t.Context(), ci))
	out.waitFor(t, `there is no Runner "ci"`)
	expectExit(1)
}

func TestStatusShowsTheRolloutAndThePlacement(t *testing.T) {
	canary, rest := share("eu-1", 4, 4, "Ready"), share("us-1", 2, 2, "Ready")
	canary.Stage, rest.Stage, rest.Revision = "canary", "rest", "0a1b2"
	status := withPlacement(statusOf("Progressing", "Soaking.", canary, rest), "True", "Spilled", "Some spilled from eu-2.")
	status.Rollout = &v1alpha1.RolloutStatus{
		Phase: v1alpha1.RolloutSoaking, Stage: "canary", LastGoodRevision: "0a1b2", Message: "Stage canary must stay ready.",
		Stages: []v1alpha1.StageStatus{
			{Name: "canary", Phase: v1alpha1.RolloutSoaking, Clusters: 1, Done: 1, SoakEnds: new(metav1.NewTime(time.Now().Add(time.Hour)))},
			{Name: "rest", Phase: v1alpha1.RolloutPending, Clusters: 1},
		},
	}
	createRunner(t, "team", "ci", status)
	run(t, "status -n team").wants(0, "runner/ci: Spilled. Some spilled from eu-2.")
	run(t, "status ci -n team").wants(0, "Placement: Spilled. Some spilled", "Rollout: Soaking at stage canary.").fits(8)
	run(t, "rollout status ci -n team --watch=false").wants(0,
		"Revision 0a1b2 → 7f9c4", "Stage canary 1/1 clusters Soaking (ends in 5", "eu-1 Updated 4/4 ready", "us-1 Waiting 2/2 ready on 0a1b2",
	).fits(10)

	run(t, "rollout approve ci -n team").wants(1, "no stage waits", "--stage")
	run(t, "rollout approve ci -n team --stage us").wants(1, "use one of canary, rest")
	run(t, "rollout approve ci -n team --stage rest --revision 0a1b2").wants(1, "the current revision is 7f9c4")
	run(t, "rollout approve ci -n team --stage rest").wants(0, "Approved stage rest of revision 7f9c4")
	run(t, "rollout undo ci -n team").wants(1, "no earlier revision")
}

func TestRolloutMistakes(t *testing.T) {
	for line, phrase := range map[string]string{
		"rollout stauts ci":                    `"rollout status"`,
		"rollout runner/ci":                    "the verb comes first",
		"rollout pause":                        "takes one workload",
		"rollout undo resourcebundlestate/all": "only watches",
		"rebalance":                            "--all",
	} {
		run(t, line).wants(2, phrase)
	}
	for _, verb := range []string{"status", "history", "approve", "pause", "resume", "restart", "undo"} {
		run(t, "rollout "+verb+" --help").wants(0, "Examples:", "kubectl flotilla rollout "+verb).fits(40)
	}
}

func TestAPauseShowsBeforeItHoldsBackAChange(t *testing.T) {
	status := statusOf("Ready", "", share("eu-1", 1, 1, "Ready"))
	status.ObservedGeneration, status.Rollout = 2, &v1alpha1.RolloutStatus{Phase: v1alpha1.RolloutComplete, LastGoodRevision: status.Revision}
	createRunner(t, "team", "ci", status)
	run(t, "status ci -n team").wants(0).lacks("paused")
	run(t, "rollout pause ci -n team").wants(0)
	for _, line := range []string{"status ci -n team", "rollout status ci -n team"} {
		run(t, line).wants(0, "Rollouts are paused", "kubectl flotilla rollout resume runner/ci -n team")
	}
}

func TestATimeoutGivesACommandToPaste(t *testing.T) {
	status := statusOf("Progressing", "", share("eu-1", 1, 1, "Ready"))
	status.Rollout = &v1alpha1.RolloutStatus{Phase: v1alpha1.RolloutAwaitingApproval, Message: "To go on: kubectl flotilla rollout approve"}
	createRunner(t, "team", "ci", status)
	run(t, "rollout status ci -n team --timeout 3s").wants(3, "isn't complete. To go on: kubectl flotilla rollout approve runner/ci -n team")
}
