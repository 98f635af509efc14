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
)

var oneEach = shares{eu1: 1, eu2: 1, us1: 1}

func TestASilentClusterCountsForNothingAndLosesNothing(t *testing.T) {
	s := begin(t)
	w := s.create("Runner", "w", "image: v1, replicas: 3")
	w.awaitReady(oneEach)
	pods := w.podUIDs()

	// One link refuses calls and the other hangs them.
	s.cut(eu1)
	s.Cleanup(func() { s.heal(eu2) })
	s.must(s.fleet.Freeze(eu2))
	status := w.await("misses two clusters", func(status *v1alpha1.FleetStatus) error {
		return errors.Join(equal(rowOf(status, eu1).State, v1alpha1.ShareSilent), equal(rowOf(status, eu2).State, v1alpha1.ShareSilent))
	})
	s.must(errors.Join(equal(status.ReadyReplicas, 1), equal(sharesOf(status), oneEach),
		is(status.Conditions, v1alpha1.ConditionReady, metav1.ConditionUnknown, v1alpha1.ReasonClusterSilent, eu1, eu2)))

	// What the hub last heard of eu-1 is now untrue, and must not count when eu-1 returns.
	s.must(kubelet.Set(s.ctx, s.spoke(eu1), &w.pods(eu1)[0], kubelet.Crashing))
	s.eventually("the pod has crashed", func() error { return equal(w.pods(eu1)[0].Status.ContainerStatuses[0].Ready, false) })
	versions := w.record()
	s.heal(eu1, eu2)
	w.awaitProblem(eu1, "CrashLoopBackOff")
	for _, version := range versions() {
		s.must(equal(rowOf(version.FleetStatus(), eu1).ReadyReplicas, 0))
	}
	s.must(equal(w.podUIDs(), pods))
}

// runAgent runs a spoke's agent inside the test, until the test ends.
func (s *story) runAgent(name string, opts spoke.Options) {
	s.Helper()
	agent := s.fleet.Spoke(name).Agent
	cfg, err := agent.Config(s.ctx)
	s.must(err)
	s.Cleanup(func() { s.heal(name) })
	s.stop(agent)
	s.inProcess(func(ctx context.Context) error { return spoke.Run(ctx, cfg, opts) })
}

// inProcess runs a hub or an agent until the test ends.
func (s *story) inProcess(run func(context.Context) error) {
	ctx, cancel := context.WithCancel(s.ctx)
	done := make(chan error)
	go func() { done <- run(ctx) }()
	s.Cleanup(func() {
		cancel()
		s.must(<-done)
	})
}

func TestAnAgentsClockDoesNotMatter(t *testing.T) {
	s := begin(t)
	skews := map[string]time.Duration{eu1: 10 * time.Minute, eu2: -10 * time.Minute}
	for name, skew := range skews {
		s.runAgent(name, spoke.Options{Now: func() time.Time { return time.Now().Add(skew) }})
	}
	for name, skew := range skews {
		s.eventually("beats carry the wrong time", func() error {
			return equal(time.Until(s.lease(name).Spec.RenewTime.Time).Round(5*time.Minute), skew)
		})
		s.awaitLive(name)
	}
	versions := record[*v1alpha1.RemoteCluster](s, s.hub, &v1alpha1.RemoteClusterList{})
	// More than the four that make a silence.
	s.awaitBeats(eu2, 5)
	for _, rc := range versions() {
		if !meta.IsStatusConditionTrue(rc.Status.Conditions, v1alpha1.ConditionReady) {
			t.Errorf("%s flapped: %+v", rc.Name, rc.Status.Conditions)
		}
	}

	// A beat from the future buys no time either.
	s.cut(eu1)
	s.awaitSilent(eu1)
}

func TestRestartsAndReappliesWriteNothing(t *testing.T) {
	s := begin(t)
	s.apply(ytsaurus)
	manifests := "apiVersion: flotilla.dev/v1alpha1\nkind: PodSpecWorkload\nmetadata: {name: w}\n" +
		"spec: {replicas: 4, podSpec: {containers: [{name: c, image: v1, ports: [{containerPort: 80}], resources: {requests: {cpu: '0.5'}}}]}}"
	_, err := s.fleet.Kubectl(s.ctx, manifests, "apply", "-n", s.ns, "-f", "-")
	s.must(err)
	w, nodes := s.workload("PodSpecWorkload", "w"), s.create("RemoteExecNodes", "nodes", execNodes+", coreImage: v1, instanceCount: 3")
	nodes.awaitReady(oneEach)
	split := sharesOf(w.awaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonReady))
	s.must(equal(split[eu1]*split[eu2]*split[us1], 2))
	s.awaitBeats(eu1, 2)
	pods, writes := w.podUIDs(), s.writes()

	// One at a time, so that no cluster is silent for long enough to be reported so.
	for _, spoke := range s.fleet.Spokes {
		s.restart(spoke.Agent)
		s.awaitBeats(spoke.Name, 1)
	}
	s.restart(s.fleet.Hub.Controller)
	_, err = s.fleet.Kubectl(s.ctx, manifests, "apply", "--server-side", "-n", s.ns, "-f", "-")
	s.must(err)
	// The hub has caught up once it places a later workload.
	begin(t).create("PodSpecWorkload", "later", "replicas: 3, podSpec: {containers: [{name: c, image: v1}]}").awaitReady(oneEach)

	w.awaitReady(split)
	// A slow restart is a real silence, which the workloads' status must show.
	s.must(equal(writes().Where(s.concerns(w, nodes)).Except("podspecworkloads/status", "remoteexecnodes/status"), audit.Writes{}))
	s.must(equal(w.podUIDs(), pods))

	idle := s.writes()
	s.awaitBeats(eu1, 2)
	s.must(equal(idle().Where(s.concerns(w, nodes)), audit.Writes{}))
}

func TestRemovalWaitsOnlyForLiveClusters(t *testing.T) {
	s := begin(t)
	gone, back := s.create("Runner", "gone", "image: v1, replicas: 3"), s.create("Runner", "back", "image: v1, replicas: 3")
	gone.awaitReady(oneEach)
	back.awaitReady(oneEach)

	s.cut(eu1)
	gone.delete()
	back.delete()
	s.must(errors.Join(equal(len(gone.pods(eu1)), 1), equal(len(gone.pods(eu2)), 0)))
	s.eventually("both removals are listed", func() error {
		return errors.Join(listed(s.cluster(eu1).Status.PendingRemovals, gone), listed(s.cluster(eu1).Status.PendingRemovals, back))
	})

	// An order to remove that was never heard mustn't hit the workload's successor.
	s.create("Runner", "back", "image: v1, replicas: 3")
	back.awaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonReady)
	s.heal(eu1)
	s.eventually("the removal is carried out", func() error {
		return errors.Join(equal(gone.kindsOn(eu1), nil), equal(len(gone.pods(eu1)), 0), equal(s.cluster(eu1).Status.PendingRemovals, nil))
	})
	back.awaitReady(oneEach)
}

func listed(list []v1alpha1.WorkloadReference, w workload) error {
	return contains(fmt.Sprint(list), w.ref().String())
}

func TestRecreatingAtOnceLeavesTheNewWorkloadRunning(t *testing.T) {
	t.Parallel()
	s := begin(t)
	w := s.create("Runner", "w", "image: v0, replicas: 3")
	w.awaitReady(oneEach)
	for _, image := range []string{"v1", "v2"} {
		s.kubectl("delete", "runner", "w")
		s.create("Runner", "w", "replicas: 3, image: "+image)
	}
	w.awaitReady(oneEach)
	s.awaitBeats(eu1, 1)
	for _, spoke := range s.fleet.SpokeNames() {
		s.must(equal(w.imagesOn(spoke), []string{"v2"}))
	}
}

func TestDeletionWaitsUntilThePodsAreGone(t *testing.T) {
	t.Parallel()
	s := begin(t)
	w := s.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	pod := &w.pods(eu1)[0]
	s.must(kubelet.Linger(s.ctx, s.spoke(eu1), pod))

	s.must(s.hub.Delete(s.ctx, w.object()))
	s.eventually("the agent reports the pod stopping", func() error { return contains(fmt.Sprint(w.bundle(eu1).Status.PodStatuses), "Terminating") })
	w.awaitCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonRemoving, eu1)
	s.must(kubelet.Finish(s.ctx, s.spoke(eu1), pod))
	s.eventually("the workload is gone", func() error { return s.absent(s.hub, "w", w.object()) })
}

func TestAnAbsenceIsNoOrder(t *testing.T) {
	t.Parallel()
	s := begin(t)
	w := s.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	pods, writes := w.podUIDs(), s.writes()
	takenOver := func() {
		s.Helper()
		s.eventually("the agent follows the new Bundle", func() error {
			var list v1alpha1.BundleList
			s.must(s.hub.List(s.ctx, &list, client.MatchingLabels{v1alpha1.LabelNamespace: s.ns}))
			return equal(len(list.Items) == 1 && list.Items[0].Spec.Supersedes != "" && list.Items[0].Status.Held == nil && list.Items[0].Status.Ready, true)
		})
		w.awaitReady(shares{eu1: 1})
	}
	s.must(s.hub.Delete(s.ctx, w.bundle(eu1)))
	takenOver()

	copied := &v1alpha1.AppliedBundle{ObjectMeta: metav1.ObjectMeta{Namespace: "flotilla-agent", Name: w.bundle(eu1).Name}}
	s.must(s.spoke(eu1).Delete(s.ctx, copied))
	s.eventually("the agent's copy is back", func() error { return s.spoke(eu1).Get(s.ctx, client.ObjectKeyFromObject(copied), copied) })

	w.annotate(v1alpha1.AnnotationOnDelete, v1alpha1.OnDeleteKeep)
	w.delete()
	s.eventually("it is an orphan", func() error { return listed(s.cluster(eu1).Status.Orphans, w) })
	s.create("Runner", "w", "image: v1, "+onEU1)
	takenOver()
	s.must(errors.Join(equal(w.podUIDs(), pods), equal(writes().By(fleet.AgentUser).Where(s.concerns()), audit.Writes{})))
}

func TestDeletingANamespaceRemovesItsPods(t *testing.T) {
	t.Parallel()
	s := begin(t)
	w := s.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.ns}}
	s.must(s.hub.Delete(s.ctx, ns))
	s.eventually("the workload is gone", func() error { return s.absent(s.hub, "w", w.object()) })
	s.must(errors.Join(equal(w.podUIDs(), nil), s.spoke(eu1).Get(s.ctx, client.ObjectKeyFromObject(ns), ns), equal(ns.DeletionTimestamp, nil)))
}
