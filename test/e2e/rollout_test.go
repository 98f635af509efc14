package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/fleet/kubelet"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// gatedAfterEU1 updates eu-1, and then waits for approval.
const gatedAfterEU1 = "rollout: {stages: [{name: canary, clusterNames: [eu-1]}, {name: others, requireApproval: true}]}"

// updated lists the clusters that have been given the current revision.
func updated(status *v1alpha1.FleetStatus) []string {
	var clusters []string
	for _, row := range status.Clusters {
		if row.Revision == status.Revision {
			clusters = append(clusters, row.Name)
		}
	}
	slices.Sort(clusters)
	return clusters
}

// awaitPhase waits until the rollout is in that phase, with the current revision on exactly those clusters.
func (w workload) awaitPhase(phase v1alpha1.RolloutPhase, clusters ...string) *v1alpha1.FleetStatus {
	w.env.Helper()
	return w.await("is "+string(phase), func(status *v1alpha1.FleetStatus) error {
		if status.Rollout == nil {
			return errors.New("no rollout")
		}
		return errors.Join(check.Equal(status.Rollout.Phase, phase), check.Equal(updated(status), clusters))
	})
}

func (w workload) approve(status *v1alpha1.FleetStatus) {
	w.env.Helper()
	w.annotate(v1alpha1.AnnotationApprove, status.Revision+"/"+status.Rollout.Stage)
}

// applySettings puts a propagated ConfigMap or Secret named settings at the hub.
func (e *testEnv) applySettings(kind, value string) {
	e.Helper()
	data := map[string]string{"ConfigMap": "data", "Secret": "stringData"}[kind]
	e.apply(fmt.Sprintf(`{apiVersion: v1, kind: %s, metadata: {name: settings, labels: {flotilla.dev/propagate: "true"}}, %s: {key: %s}}`, kind, data, value))
}

func TestACrashingImageReachesOneClusterAndAFixGoesThrough(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w := e.create("Runner", "w", "image: v1, replicas: 3")
	w.awaitReady(oneEach)

	w.edit("image: crashing")
	status := w.awaitCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonFailing, "CrashLoopBackOff")
	e.Must(check.Equal(len(updated(status)), 1))
	first := updated(status)[0]
	e.Must(
		hasCondition(status.Conditions, v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonFailing, "CrashLoopBackOff on "+first),
		hasCondition(status.Conditions, v1alpha1.ConditionReconciling, metav1.ConditionTrue, v1alpha1.ReasonFailing))

	w.edit("rollout: {progressDeadlineSeconds: 1}")
	w.awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonRolloutHalted, first, "CrashLoopBackOff")
	w.awaitEvent(v1alpha1.ReasonRolloutHalted, first)
	e.Must(w.bundlesUnchanged(slices.DeleteFunc(e.fleet.SpokeNames(), func(name string) bool { return name == first })...))

	w.edit("image: v2, rollout: null")
	e.Must(check.Equal(w.awaitReady(oneEach).UpdatedReplicas, 3))
	w.awaitEvent("RolloutComplete")
}

func TestRollbackRestoresTheLastGoodRevisionAndLeavesTheSpec(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w := e.create("Runner", "w", "image: v1, replicas: 3")
	good := w.awaitReady(oneEach).Revision

	w.edit("image: crashing, rollout: {progressDeadlineSeconds: 3, onFailure: Rollback, stages: [{name: canary, clusterNames: [eu-1]}]}")
	status := w.awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonRolledBack, "on eu-1", good)
	e.Eventually("only the good pod is left", func() error { return check.Equal(w.imagesOn(eu1), []string{"v1"}) })
	e.awaitHeartbeats(eu1, 3)
	e.Must(check.Equal(updated(status), nil), check.Equal(w.bundle(eu1).Generation, 3), w.bundlesUnchanged(eu2, us1),
		check.Equal(get[v1alpha1.Runner](e, e.hub, "w").Spec.Image, "crashing"))

	w.edit("image: v1")
	e.Must(check.Equal(w.awaitReady(oneEach).Revision, good))
}

func TestSoakCountsOnlyWhileTheNewRevisionIsReady(t *testing.T) {
	e := newExclusiveEnv(t, pushQueue)
	stages := func(soak int) string {
		return fmt.Sprintf("rollout: {stages: [{name: canary, clusterNames: [eu-1], soakSeconds: %d}]}", soak)
	}
	w := e.create("Runner", "w", "image: v1, replicas: 3, "+stages(1))
	w.awaitReady(oneEach)
	open := e.holdPods(eu1)
	// The old revision has now been ready for longer than the soak.
	e.awaitHeartbeats(eu1, 2)
	w.edit("image: v2")
	w.awaitPhase(v1alpha1.RolloutProgressing, eu1)
	e.awaitHeartbeats(eu1, 2)
	w.awaitPhase(v1alpha1.RolloutProgressing, eu1)

	w.edit(stages(3600))
	soakEnds := func(after time.Time) time.Time {
		e.Helper()
		end := w.awaitPhase(v1alpha1.RolloutSoaking, eu1).Rollout.Stages[0].SoakEnds.Time
		e.Must(check.Equal(end.Before(after.Add(time.Hour).Truncate(time.Second)), false))
		return end
	}
	opened := time.Now()
	open()
	soakEnds(opened)

	pod := &w.pods(eu1)[0]
	e.Must(kubelet.Set(e.ctx, e.spoke(eu1), pod, kubelet.Held))
	w.awaitPhase(v1alpha1.RolloutProgressing, eu1)
	e.awaitHeartbeats(eu1, 2)
	recovered := time.Now()
	e.Must(kubelet.Set(e.ctx, e.spoke(eu1), pod, kubelet.Ready))
	end := soakEnds(recovered)

	e.awaitHeartbeats(eu1, 1)
	e.restartHub()
	w.edit(stages(3601))
	e.Must(check.Equal(soakEnds(recovered), end.Add(time.Second)))
	w.edit(stages(int(time.Since(recovered).Seconds()) + 2))
	w.awaitPhase(v1alpha1.RolloutComplete, eu1, eu2, us1)
}

func TestAStageWaitsForApprovalOfThisRevision(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w := e.create("Runner", "w", "image: "+firstImage+", replicas: 3, "+gatedAfterEU1)
	w.awaitReady(oneEach)
	w.edit("image: " + secondImage)
	earlier := w.awaitPhase(v1alpha1.RolloutAwaitingApproval, eu1)
	w.awaitEvent("RolloutAwaitingApproval", "others")

	w.edit("env: [{name: A, value: a}]")
	w.approve(earlier)
	w.awaitCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonAwaitingApproval, "rollout approve")
	status := w.awaitPhase(v1alpha1.RolloutAwaitingApproval, eu1)

	w.edit("rollout: {paused: true}")
	w.approve(status)
	w.awaitPhase(v1alpha1.RolloutPaused, eu1)
	e.Must(w.bundlesUnchanged(eu2, us1))
	w.edit("rollout: {paused: false}")
	w.awaitReady(oneEach)
}

func TestASilentClusterBlocksNobodyButASilentCanaryWaits(t *testing.T) {
	e := newExclusiveEnv(t, silenceQueue)
	plain := e.create("Runner", "plain", "image: v1, replicas: 3")
	staged := e.create("Runner", "staged", "image: v1, replicas: 3, rollout: {stages: [{name: canary, clusterNames: [eu-1]}]}")
	plain.awaitReady(oneEach)
	staged.awaitReady(oneEach)
	e.cut(eu1)
	e.awaitSilent(eu1)

	plain.edit("image: v2")
	staged.edit("image: v2")
	plain.awaitPhase(v1alpha1.RolloutComplete, eu2, us1)
	e.Must(check.Contains(staged.awaitPhase(v1alpha1.RolloutAwaitingApproval).Rollout.Message, "prove nothing", eu1))

	e.heal(eu1)
	plain.awaitReady(oneEach)
	staged.awaitReady(oneEach)
}

func TestMovesDuringAHaltRunTheLastGoodRevisionWithItsConfig(t *testing.T) {
	e := newExclusiveEnv(t, silenceQueue)
	e.applySettings("ConfigMap", "good")
	e.applySettings("Secret", "good")
	w := e.create("Runner", "w", "image: v1, replicas: 2, envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: settings}}], "+
		"placement: {strategy: Packed, failover: {afterSeconds: 1}, preferences: [{clusterNames: [eu-1], maxReplicas: 1}, {clusterNames: [eu-2]}]}")
	good := w.awaitReady(shares{eu1: 1, eu2: 1}).Revision
	w.edit("image: crashing, rollout: {progressDeadlineSeconds: 2, stages: [{name: canary, clusterNames: [eu-1]}]}")
	e.applySettings("ConfigMap", "bad")
	e.applySettings("Secret", "bad")
	runsGood := func(spoke string, replicas int32) {
		e.Helper()
		w.await("runs the good revision on "+spoke, func(status *v1alpha1.FleetStatus) error {
			row := rowOf(status, spoke)
			return errors.Join(check.Equal(row.Revision, good), check.Equal(row.Replicas, replicas), check.Equal(row.State, v1alpha1.ShareReady),
				hasCondition(status.Conditions, v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonRolloutHalted))
		})
		from := w.pods(spoke)[0].Spec.Containers[0].EnvFrom
		e.Must(
			check.Equal(get[corev1.ConfigMap](e, e.spoke(spoke), from[0].ConfigMapRef.Name).Data["key"], "good"),
			check.Equal(string(get[corev1.Secret](e, e.spoke(spoke), from[1].SecretRef.Name).Data["key"]), "good"))
	}
	runsGood(eu2, 1)
	w.edit("replicas: 3")
	runsGood(eu2, 2)

	e.cut(eu2)
	runsGood(us1, 2)
	e.heal(eu2)
	w.awaitShares(shares{eu1: 1, us1: 2})
	e.drain(us1)
	runsGood(eu2, 2)
	w.awaitShares(shares{eu1: 1, eu2: 2})
}

func TestAnEditedInputGoesThroughTheStages(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.applySettings("ConfigMap", "old")
	e.apply(ytsaurus)
	workloads := []workload{
		e.create("Runner", "w", "image: v1, replicas: 3, envFrom: [{configMapRef: {name: settings}}], "+gatedAfterEU1),
		e.create("RemoteExecNodes", "nodes", execNodes+", coreImage: v1, instanceCount: 3, "+gatedAfterEU1),
	}
	for _, w := range workloads {
		w.awaitReady(oneEach)
	}
	e.applySettings("ConfigMap", "new")
	e.apply(strings.Replace(ytsaurus, "cellTag: 1", "cellTag: 2", 1))
	for _, w := range workloads {
		status := w.awaitPhase(v1alpha1.RolloutAwaitingApproval, eu1)
		e.Must(w.bundlesUnchanged(eu2, us1))
		w.approve(status)
	}
	for _, w := range workloads {
		w.awaitPhase(v1alpha1.RolloutComplete, eu1, eu2, us1)
	}
}

func TestExecNodesStuckOnARevisionTakeTheFix(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.apply(ytsaurus)
	w := e.create("RemoteExecNodes", "nodes", execNodes+", coreImage: v1, instanceCount: 6, rollout: {stages: [{name: canary, clusterNames: [eu-1]}]}")
	w.awaitReady(twoEach)
	w.edit("coreImage: missing")
	w.awaitProblem(eu1, "ImagePullBackOff")
	w.edit("coreImage: v2")
	e.Must(check.Equal(w.awaitReady(twoEach).UpdatedReplicas, 6))
}
