package e2e

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// checkKstatus checks what kstatus, and so Flux, makes of the workload now.
func (w workload) checkKstatus(want kstatus.Status) {
	w.env.Helper()
	object := w.object()
	w.env.Must(w.env.hub.Get(w.env.ctx, w.env.key(w.name), object))
	result, err := kstatus.Compute(object)
	w.env.Must(err)
	w.env.Must(check.Equal(result.Status, want))
}

func TestPluginFollowsARolloutAsAPipelineWould(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	open := e.holdPods(eu1)
	w := e.create("Runner", "ci", `image: v1, replicas: 2, placement: {clusterNames: [eu-1, us-1]}, rollout: {stages: [
		{name: canary, clusterNames: [eu-1], soakSeconds: 1}, {name: us, clusterNames: [us-1], requireApproval: true}]}`)
	w.checkKstatus(kstatus.InProgressStatus)
	open()
	e.startPlugin("rollout", "status", "runner/ci").awaitExit(0, "Complete")
	w.checkKstatus(kstatus.CurrentStatus)
	first := w.get().FleetStatus().Revision

	e.startPlugin("rollout", "pause", "ci").awaitExit(0, "is paused")
	w.edit("image: v2")
	w.checkKstatus(kstatus.InProgressStatus)
	status := e.startPlugin("rollout", "status", "ci")
	status.awaitOutput("is on 0 of 2 clusters", "rollout resume runner/ci -n "+e.ns)
	e.startPlugin("rollout", "resume", "ci").awaitExit(0, "is resumed")
	status.awaitOutput("Stage canary: Complete, 1 of 1", "Stage us: AwaitingApproval, 0 of 1")
	w.checkKstatus(kstatus.InProgressStatus)
	e.startPlugin("rollout", "approve", "ci").awaitExit(0, "Approved stage us")
	status.awaitExit(0, "Stage us  1/1 clusters")
	w.checkKstatus(kstatus.CurrentStatus)
	second := w.get().FleetStatus().Revision

	w.edit("image: crashing, rollout: {progressDeadlineSeconds: 1}")
	e.startPlugin("rollout", "status", "ci").awaitExit(3, "has halted", "us-1  Waiting")
	w.checkKstatus(kstatus.FailedStatus)
	w.awaitProblem(eu1, "CrashLoopBackOff")
	w.edit("rollout: {progressDeadlineSeconds: 600}")
	w.awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonRolloutHalted)
	e.startPlugin("rollout", "resume", "ci").awaitExit(0, "again")
	e.startPlugin("rollout", "status", "ci").awaitOutput("Cluster eu-1: Failing. CrashLoopBackOff")
	w.checkKstatus(kstatus.InProgressStatus)
	e.startPlugin("rollout", "history", "ci").awaitExit(0, first, "image: v1 → v2", "last good, on us-1", "image: v2 → crashing", "current, on eu-1")

	e.startPlugin("rollout", "undo", "ci", "--to-revision", first[:5], "--dry-run").awaitExit(0, "would go back", "image: crashing → v1")
	e.startPlugin("rollout", "undo", "ci").awaitExit(0, "goes back to revision "+second)
	e.startPlugin("rollout", "status", "ci").awaitExit(0, "Revision "+second+" is rolled out")
	w.checkKstatus(kstatus.CurrentStatus)
}

func TestPluginUndoesARefusedEditButNoConfigMap(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.applySettings("ConfigMap", "one")
	w := e.create("Runner", "ci", "image: v1, envFrom: [{configMapRef: {name: settings}}], placement: {clusterNames: [eu-2]}")
	first := w.awaitReady(shares{eu2: 1}).Revision

	w.edit("overrides: [{patch: {imgae: v2}}]")
	e.startPlugin("rollout", "status", "ci").awaitExit(3, "can't be rolled out", "imgae")
	w.checkKstatus(kstatus.FailedStatus)
	e.startPlugin("rollout", "undo", "ci").awaitExit(0, "goes back to revision "+first)
	e.Must(check.Equal(w.awaitReady(shares{eu2: 1}).Revision, first))

	e.applySettings("ConfigMap", "two")
	w.await("has a new revision", func(status *v1alpha1.FleetStatus) error { return check.Equal(status.Revision != first, true) })
	e.startPlugin("rollout", "undo", "ci").awaitExit(1, "differs in ConfigMap/settings")
}
