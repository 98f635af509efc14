package e2e

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/spoke"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
	"github.com/flotilla-fleet/flotilla/test/fleet/kubelet"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

var oneEach = shares{eu1: 1, eu2: 1, us1: 1}

func TestASilentClusterCountsForNothingAndLosesNothing(t *testing.T) {
	e := newExclusiveEnv(t, silenceQueue)
	w := e.create("Runner", "w", "image: v1, replicas: 3")
	w.awaitReady(oneEach)
	pods := w.requirePods()

	// One connection refuses calls and the other hangs them.
	e.cut(eu1)
	e.Cleanup(func() { e.heal(eu2) })
	e.Must(e.fleet.Freeze(eu2))
	status := w.await("misses two clusters", func(status *v1alpha1.FleetStatus) error {
		return errors.Join(check.Equal(rowOf(status, eu1).State, v1alpha1.ShareSilent), check.Equal(rowOf(status, eu2).State, v1alpha1.ShareSilent))
	})
	e.Must(check.Equal(status.ReadyReplicas, 1), check.Equal(sharesOf(status), oneEach),
		hasCondition(status.Conditions, v1alpha1.ConditionReady, metav1.ConditionUnknown, v1alpha1.ReasonClusterSilent, eu1, eu2))

	// The last report from eu-1 is now untrue, and must not count when eu-1 returns.
	e.Must(kubelet.Set(e.ctx, e.spoke(eu1), &w.pods(eu1)[0], kubelet.Crashing))
	e.Eventually("the pod has crashed", func() error { return check.Equal(w.pods(eu1)[0].Status.ContainerStatuses[0].Ready, false) })
	versions := w.record()
	e.heal(eu1, eu2)
	w.awaitProblem(eu1, "CrashLoopBackOff")
	var states []v1alpha1.ShareState
	for _, version := range versions() {
		row := rowOf(version.FleetStatus(), eu1)
		e.Must(check.Equal(row.Name, eu1), check.Equal(row.ReadyReplicas, 0))
		states = append(states, row.State)
	}
	// The record spans the return.
	e.Must(check.Equal(states[0], v1alpha1.ShareSilent), check.Equal(states[len(states)-1], v1alpha1.ShareFailing))
	e.Must(check.Equal(w.podUIDs(), pods))
}

// runAgent runs a spoke's agent inside the test, until the test ends.
func (e *testEnv) runAgent(name string, opts spoke.Options) {
	e.Helper()
	agent := e.fleet.Spoke(name).Agent
	cfg, err := agent.Config(e.ctx)
	e.Must(err)
	e.Cleanup(func() { e.heal(name) })
	e.stop(agent)
	e.inProcess(func(ctx context.Context) error { return spoke.Run(ctx, cfg, opts) })
}

// inProcess runs a hub or an agent until the test ends.
func (e *testEnv) inProcess(run func(context.Context) error) {
	ctx, cancel := context.WithCancel(e.ctx)
	done := make(chan error)
	go func() { done <- run(ctx) }()
	e.Cleanup(func() {
		cancel()
		e.Must(<-done)
	})
}

func TestAnAgentsClockDoesNotMatter(t *testing.T) {
	e := newExclusiveEnv(t, silenceQueue)
	skews := map[string]time.Duration{eu1: 10 * time.Minute, eu2: -10 * time.Minute}
	for name, skew := range skews {
		e.runAgent(name, spoke.Options{Now: func() time.Time { return time.Now().Add(skew) }})
	}
	for name, skew := range skews {
		e.Eventually("heartbeats carry the wrong time", func() error {
			return check.Equal(time.Until(e.lease(name).Spec.RenewTime.Time).Round(5*time.Minute), skew)
		})
		e.awaitLive(name)
	}
	versions := record[*v1alpha1.RemoteCluster](e, e.hub, &v1alpha1.RemoteClusterList{})
	// Four missed heartbeats make a cluster silent.
	e.awaitHeartbeats(eu2, 5)
	recorded := map[string]bool{}
	for _, rc := range versions() {
		recorded[rc.Name] = true
		if !meta.IsStatusConditionTrue(rc.Status.Conditions, v1alpha1.ConditionReady) {
			t.Errorf("%s flapped: %+v", rc.Name, rc.Status.Conditions)
		}
	}
	e.Must(check.Equal(recorded, map[string]bool{eu1: true, eu2: true, us1: true}))

	// A heartbeat from the future buys no time either.
	e.cut(eu1)
	e.awaitSilent(eu1)
}

func TestRestartsAndReappliesWriteNothing(t *testing.T) {
	e := newExclusiveEnv(t, sharedQueue)
	e.apply(ytsaurus)
	manifests := "apiVersion: flotilla.dev/v1alpha1\nkind: PodSpecWorkload\nmetadata: {name: w}\n" +
		"spec: {replicas: 4, podSpec: {containers: [{name: c, image: v1, ports: [{containerPort: 80}], resources: {requests: {cpu: '0.5'}}}]}}"
	_, err := e.fleet.Kubectl(e.ctx, manifests, "apply", "-n", e.ns, "-f", "-")
	e.Must(err)
	w, nodes := e.workload("PodSpecWorkload", "w"), e.create("RemoteExecNodes", "nodes", execNodes+", coreImage: v1, instanceCount: 3")
	nodes.awaitReady(oneEach)
	split := sharesOf(w.awaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonReady))
	e.Must(check.Equal(split[eu1]*split[eu2]*split[us1], 2))
	e.awaitHeartbeats(eu1, 2)
	pods, writes := w.requirePods(), e.recordWrites()

	for _, spoke := range e.fleet.Spokes {
		e.restartAgentWithoutSilence(spoke.Name)
	}
	e.restart(e.fleet.Hub.Controller)
	_, err = e.fleet.Kubectl(e.ctx, manifests, "apply", "--server-side", "-n", e.ns, "-f", "-")
	e.Must(err)
	// The hub has caught up once it places a later workload.
	e.newNamespace().create("PodSpecWorkload", "later", "replicas: 3, podSpec: {containers: [{name: c, image: v1}]}").awaitReady(oneEach)

	w.awaitReady(split)
	// An idle fleet writes nothing either.
	e.awaitHeartbeats(eu1, 2)
	e.Must(check.Equal(writes().Where(e.inScope(w, nodes)), audit.Requests{}), check.Equal(w.podUIDs(), pods))
}

// restartAgentWithoutSilence returns when the new agent has reported on every Bundle. The heartbeat
// period is long meanwhile, so that even a slow restart doesn't make the cluster silent.
func (e *testEnv) restartAgentWithoutSilence(spoke string) {
	e.Helper()
	const setPeriod = "{spec: {heartbeatSeconds: %d}}"
	agent, period := e.fleet.Spoke(spoke).Agent, e.cluster(spoke).Spec.HeartbeatSeconds
	e.patch(e.hub, e.cluster(spoke), fmt.Sprintf(setPeriod, 600))
	defer func() { e.patch(e.hub, e.cluster(spoke), fmt.Sprintf(setPeriod, period)) }()
	e.awaitObserved(spoke)
	e.stop(agent)
	last := e.lease(spoke).ResourceVersion
	e.Must(agent.Start(e.ctx))
	e.Eventually("the new agent sends a heartbeat", func() error { return check.Equal(e.lease(spoke).ResourceVersion != last, true) })
}

func TestRemovalWaitsOnlyForLiveClusters(t *testing.T) {
	e := newExclusiveEnv(t, silenceQueue)
	gone, back := e.create("Runner", "gone", "image: v1, replicas: 3"), e.create("Runner", "back", "image: v1, replicas: 3")
	gone.awaitReady(oneEach)
	back.awaitReady(oneEach)

	e.cut(eu1)
	gone.delete()
	back.delete()
	e.Must(check.Equal(len(gone.pods(eu1)), 1), check.Equal(len(gone.pods(eu2)), 0))
	e.Eventually("both removals are listed", func() error {
		return errors.Join(listsWorkload(e.cluster(eu1).Status.PendingRemovals, gone), listsWorkload(e.cluster(eu1).Status.PendingRemovals, back))
	})

	// A removal that the agent never saw mustn't hit the workload's successor.
	e.create("Runner", "back", "image: v1, replicas: 3")
	back.awaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonReady)
	e.heal(eu1)
	e.Eventually("the removal is carried out", func() error {
		return errors.Join(check.Equal(gone.kindsOn(eu1), nil), check.Equal(len(gone.pods(eu1)), 0), check.Equal(e.cluster(eu1).Status.PendingRemovals, nil))
	})
	back.awaitReady(oneEach)
}

func listsWorkload(list []v1alpha1.WorkloadReference, w workload) error {
	return check.Contains(fmt.Sprint(list), w.ref().String())
}

func TestRecreatingAtOnceLeavesTheNewWorkloadRunning(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w := e.create("Runner", "w", "image: v0, replicas: 3")
	w.awaitReady(oneEach)
	for _, image := range []string{"v1", "v2"} {
		e.kubectl("delete", "runner", "w")
		e.create("Runner", "w", "replicas: 3, image: "+image)
	}
	w.awaitReady(oneEach)
	e.awaitHeartbeats(eu1, 1)
	for _, spoke := range e.fleet.SpokeNames() {
		e.Must(check.Equal(w.imagesOn(spoke), []string{"v2"}))
	}
}

func TestDeletionWaitsUntilThePodsAreGone(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w := e.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	pod := &w.pods(eu1)[0]
	e.Must(kubelet.Linger(e.ctx, e.spoke(eu1), pod))

	e.Must(e.hub.Delete(e.ctx, w.object()))
	e.Eventually("the agent reports the pod stopping", func() error { return check.Contains(fmt.Sprint(w.bundle(eu1).Status.PodStatuses), "Terminating") })
	w.awaitCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonRemoving, eu1)
	e.Must(kubelet.Finish(e.ctx, e.spoke(eu1), pod))
	e.Eventually("the workload is gone", func() error { return e.absent(e.hub, "w", w.object()) })
}

func TestAMissingBundleRemovesNothing(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w := e.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	pods, writes := w.requirePods(), e.recordWrites()
	takenOver := func() {
		e.Helper()
		e.Eventually("the agent follows the new Bundle", func() error {
			var list v1alpha1.BundleList
			e.Must(e.hub.List(e.ctx, &list, client.MatchingLabels{v1alpha1.LabelNamespace: e.ns}))
			return check.Equal(len(list.Items) == 1 && list.Items[0].Spec.Supersedes != "" && list.Items[0].Status.Held == nil && list.Items[0].Status.Ready, true)
		})
		w.awaitReady(shares{eu1: 1})
	}
	e.Must(e.hub.Delete(e.ctx, w.bundle(eu1)))
	takenOver()

	copied := &v1alpha1.AppliedBundle{ObjectMeta: metav1.ObjectMeta{Namespace: "flotilla-agent", Name: w.bundle(eu1).Name}}
	e.Must(e.spoke(eu1).Delete(e.ctx, copied))
	e.Eventually("the agent's copy is back", func() error { return e.spoke(eu1).Get(e.ctx, client.ObjectKeyFromObject(copied), copied) })

	w.annotate(v1alpha1.AnnotationOnDelete, v1alpha1.OnDeleteKeep)
	w.delete()
	e.Eventually("it is an orphan", func() error { return listsWorkload(e.cluster(eu1).Status.Orphans, w) })
	e.create("Runner", "w", "image: v1, "+onEU1)
	takenOver()
	e.Must(check.Equal(w.podUIDs(), pods), check.Equal(writes().By(fleet.AgentUser).Where(e.inScope()), audit.Requests{}))
}

func TestDeletingANamespaceRemovesItsPods(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w := e.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.ns}}
	e.Must(e.hub.Delete(e.ctx, ns))
	e.Eventually("the workload is gone", func() error { return e.absent(e.hub, "w", w.object()) })
	e.Must(check.Equal(w.podUIDs(), nil), e.spoke(eu1).Get(e.ctx, client.ObjectKeyFromObject(ns), ns), check.Equal(ns.DeletionTimestamp, nil))
}
