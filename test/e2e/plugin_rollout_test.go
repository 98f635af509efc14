package e2e

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// looks checks what kstatus, and so Flux, makes of the workload now.
func (w workload) looks(want kstatus.Status) {
	w.s.Helper()
	object := w.object()
	w.s.must(w.s.hub.Get(w.s.ctx, w.s.key(w.name), object))
	result, err := kstatus.Compute(object)
	w.s.must(err)
	w.s.must(equal(result.Status, want))
}

func TestPluginFollowsARolloutAsAPipelineWould(t *testing.T) {
	t.Parallel()
	s := begin(t)
	open := s.hold(eu1)
	w := s.create("Runner", "ci", `image: v1, replicas: 2, placement: {clusterNames: [eu-1, us-1]}, rollout: {stages: [
		{name: canary, clusterNames: [eu-1], soakSeconds: 1}, {name: us, clusterNames: [us-1], requireApproval: true}]}`)
	w.looks(kstatus.InProgressStatus)
	open()
	s.launch("rollout", "status", "runner/ci").ends(0, "Complete")
	w.looks(kstatus.CurrentStatus)
	first := w.get().FleetStatus().Revision

	s.launch("rollout", "pause", "ci").ends(0, "is paused")
	w.edit("image: v2")
	w.looks(kstatus.InProgressStatus)
	status := s.launch("rollout", "status", "ci")
	status.says("is on 0 of 2 clusters", "rollout resume runner/ci -n "+s.ns)
	s.launch("rollout", "resume", "ci").ends(0, "is resumed")
	status.says("Stage canary: Complete, 1 of 1", "Stage us: AwaitingApproval, 0 of 1")
	w.looks(kstatus.InProgressStatus)
	s.launch("rollout", "approve", "ci").ends(0, "Approved stage us")
	status.ends(0, "Stage us  1/1 clusters")
	w.looks(kstatus.CurrentStatus)
	second := w.get().FleetStatus().Revision

	w.edit("image: crashing, rollout: {progressDeadlineSeconds: 1}")
	s.launch("rollout", "status", "ci").ends(3, "has halted", "us-1  Waiting")
	w.looks(kstatus.FailedStatus)
	w.awaitProblem(eu1, "CrashLoopBackOff")
	w.edit("rollout: {progressDeadlineSeconds: 600}")
	w.awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonRolloutHalted)
	s.launch("rollout", "resume", "ci").ends(0, "again")
	s.launch("rollout", "status", "ci").says("Cluster eu-1: Failing. CrashLoopBackOff")
	w.looks(kstatus.InProgressStatus)
	s.launch("rollout", "history", "ci").ends(0, first, "image: v1 → v2", "last good, on us-1", "image: v2 → crashing", "current, on eu-1")

	s.launch("rollout", "undo", "ci", "--to-revision", first[:5], "--dry-run").ends(0, "would go back", "image: crashing → v1")
	s.launch("rollout", "undo", "ci").ends(0, "goes back to revision "+second)
	s.launch("rollout", "status", "ci").ends(0, "Revision "+second+" is rolled out")
	w.looks(kstatus.CurrentStatus)
}

func TestPluginUndoesARefusedEditButNoConfigMap(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.send("ConfigMap", "one")
	w := s.create("Runner", "ci", "image: v1, envFrom: [{configMapRef: {name: settings}}], placement: {clusterNames: [eu-2]}")
	first := w.awaitReady(shares{eu2: 1}).Revision

	w.edit("overrides: [{patch: {imgae: v2}}]")
	s.launch("rollout", "status", "ci").ends(3, "can't be rolled out", "imgae")
	w.looks(kstatus.FailedStatus)
	s.launch("rollout", "undo", "ci").ends(0, "goes back to revision "+first)
	s.must(equal(w.awaitReady(shares{eu2: 1}).Revision, first))

	s.send("ConfigMap", "two")
	w.await("has a new revision", func(status *v1alpha1.FleetStatus) error { return equal(status.Revision != first, true) })
	s.launch("rollout", "undo", "ci").ends(1, "differs in ConfigMap/settings")
}
