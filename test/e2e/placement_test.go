package e2e

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// drain taints a spoke until the test ends.
func (e *testEnv) drain(spoke string) {
	e.Helper()
	e.Cleanup(func() { e.patch(e.hub, e.cluster(spoke), "{spec: {taints: null}}") })
	e.patch(e.hub, e.cluster(spoke), "{spec: {taints: [{key: flotilla.dev/drain, effect: NoSelect}]}}")
}

// holdPods keeps the test's new pods on a spoke unready, until the function that it returns is called.
func (e *testEnv) holdPods(spoke string) (open func()) {
	e.Helper()
	gate := e.fleet.Spoke(spoke).Gate
	open = func() { e.Must(gate.Open(e.ctx, e.ns)) }
	e.Cleanup(open)
	e.Must(gate.Hold(e.ctx, e.ns))
	return open
}

// restartHub returns once the new hub has caught up, which it has when it places a later workload.
func (e *testEnv) restartHub() {
	e.Helper()
	e.restart(e.fleet.Hub.Controller)
	e.newNamespace().create("Runner", "later", "image: v1, replicas: 0").awaitReady(nil)
}

func (w workload) awaitShares(want shares) {
	w.env.Helper()
	w.await("has its shares", func(status *v1alpha1.FleetStatus) error { return check.Equal(sharesOf(status), want) })
}

func (w workload) awaitEvent(reason string, parts ...string) {
	w.env.Helper()
	w.env.Eventually("an event says "+reason, func() error {
		var list corev1.EventList
		w.env.Must(w.env.hub.List(w.env.ctx, &list, client.InNamespace(w.env.ns), client.MatchingFields{"involvedObject.name": w.name, "reason": reason}))
		var messages string
		for _, event := range list.Items {
			messages += reason + ": " + event.Message + "\n"
		}
		return check.Contains(messages, append(parts, reason)...)
	})
}

// expectMinReady starts to watch the workload's ready replicas. The function that it returns checks that
// there were never fewer than that.
func (w workload) expectMinReady(floor int32) func() {
	w.env.Helper()
	versions := w.record()
	return func() {
		w.env.Helper()
		for _, version := range versions() {
			if status := version.FleetStatus(); status.ReadyReplicas < floor {
				w.env.Fatalf("only %d replicas were ready: %+v", status.ReadyReplicas, status.Clusters)
			}
		}
	}
}

// bundlesUnchanged is nil if none of the workload's Bundles has changed since it was made.
func (w workload) bundlesUnchanged(spokes ...string) error {
	var errs []error
	for _, spoke := range spokes {
		if b := w.bundle(spoke); b.Generation != 1 {
			errs = append(errs, fmt.Errorf("%s has a Bundle of generation %d, for %d replicas", spoke, b.Generation, b.Spec.Replicas))
		}
	}
	return errors.Join(errs...)
}

var twoEach = shares{eu1: 2, eu2: 2, us1: 2}

func TestAMoveWaitsForEachReplacementAcrossAHubRestart(t *testing.T) {
	e := newExclusiveEnv(t, sharedQueue)
	w := e.create("Runner", "w", "image: v1, replicas: 10, placement: {clusterNames: [eu-1]}")
	w.awaitReady(shares{eu1: 10})
	verify, open := w.expectMinReady(10), e.holdPods(eu2)

	w.edit("placement: {clusterNames: [eu-1, eu-2]}")
	status := w.awaitCondition(v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonMoving, "5 replicas on eu-1", "eu-2")
	e.Must(check.Equal(rowOf(status, eu1).LeavingReplicas, 5))
	w.awaitEvent(v1alpha1.ReasonMoving, "eu-2")
	e.restartHub()
	e.Must(w.bundlesUnchanged(eu1, eu2), check.Equal(len(w.pods(eu1)), 10))

	for left := int32(9); left >= 8; left-- {
		_, err := e.fleet.Spoke(eu2).Gate.ReleaseOne(e.ctx, e.ns)
		e.Must(err)
		w.awaitShares(shares{eu1: left, eu2: 5})
	}
	open()
	w.awaitReady(shares{eu1: 5, eu2: 5})
	verify()
}

func TestADrainWithNowhereToGoRemovesNothing(t *testing.T) {
	e := newExclusiveEnv(t, sharedQueue)
	w := e.create("Runner", "w", "image: v1, replicas: 2, placement: {clusterSelector: {matchLabels: {region: us}}}")
	guest := e.create("Runner", "guest", "image: v1, replicas: 2, placement: {clusterNames: [eu-1, us-1], "+
		"tolerations: [{key: flotilla.dev/drain, operator: Exists, tolerationSeconds: 2}]}")
	w.awaitReady(shares{us1: 2})
	guest.awaitReady(shares{eu1: 1, us1: 1})
	verify := w.expectMinReady(2)

	e.drain(us1)
	w.awaitCondition(v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonUnplaced, "us-1: it is drained", "Those on us-1 stay")
	w.awaitEvent(v1alpha1.ReasonUnplaced, "drained")
	// The guest's toleration runs out only if the hub has stamped the taint.
	guest.awaitReady(shares{eu1: 2})
	e.Must(w.bundlesUnchanged(us1), check.Equal(len(w.pods(us1)), 2))

	e.Cleanup(func() { e.patch(e.hub, e.cluster(eu2), "{metadata: {labels: {region: eu}}}") })
	e.patch(e.hub, e.cluster(eu2), "{metadata: {labels: {region: us}}}")
	w.awaitReady(shares{eu2: 2})
	verify()
}

func TestACutClustersShareIsReplacedAndThenRestored(t *testing.T) {
	e := newExclusiveEnv(t, silenceQueue)
	w := e.create("Runner", "w", "image: v1, replicas: 6, placement: {failover: {afterSeconds: 2}}")
	longDelay := e.create("Runner", "long-delay", "image: v1, replicas: 6, placement: {failover: {afterSeconds: 3600}}")
	w.awaitReady(twoEach)
	longDelay.awaitReady(twoEach)
	pods := w.pods(eu1)

	e.cut(eu1)
	w.awaitReady(shares{eu1: 2, eu2: 3, us1: 3})
	w.awaitEvent(v1alpha1.ReasonFailedOver, "2 replicas on eu-1")
	verify := w.expectMinReady(6)
	e.heal(eu1)
	w.awaitReady(twoEach)
	verify()
	e.Must(check.Equal(w.pods(eu1), pods))

	// To a workload with a longer delay, these two cuts are a connection that flaps.
	e.cut(eu1)
	longDelay.awaitCondition(v1alpha1.ConditionPlaced, metav1.ConditionTrue, v1alpha1.ReasonPlaced, "eu-1 are replaced after 1h0m0s")
	e.heal(eu1)
	longDelay.awaitReady(twoEach)
	e.Must(longDelay.bundlesUnchanged(eu1, eu2, us1))
}

// The hub's timer tests cover a brake that lasts longer than the failover delay.
func TestTheBrakeHoldsFailoverWhileMostClustersAreSilent(t *testing.T) {
	e := newExclusiveEnv(t, silenceQueue)
	w := e.create("Runner", "w", "image: v1, replicas: 6, placement: {failover: {afterSeconds: 60}}")
	w.awaitReady(twoEach)

	e.cut(eu1, eu2, us1)
	w.awaitCondition(v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonFailoverHeld, "eu-1, eu-2, us-1")
	e.heal(eu1)
	w.awaitCondition(v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonFailoverHeld, "from eu-2, us-1 is held")
	e.Must(e.fleet.Heal(eu2))
	e.awaitLive(eu2)
	e.heal(us1)
	w.awaitReady(twoEach)
	w.awaitEvent(v1alpha1.ReasonFailoverHeld)
	e.Must(w.bundlesUnchanged(eu1, eu2, us1))
}

func TestAClusterDeselectedWhileSilentIsRemovingUntilItReturns(t *testing.T) {
	e := newExclusiveEnv(t, silenceQueue)
	w := e.create("Runner", "w", "image: v1, replicas: 2, placement: {clusterNames: [eu-1, eu-2]}")
	w.awaitReady(shares{eu1: 1, eu2: 1})
	e.cut(eu1)
	e.awaitSilent(eu1)

	w.edit("placement: {clusterNames: [eu-2]}")
	status := w.awaitReady(shares{eu1: 0, eu2: 2})
	e.Must(check.Equal(rowOf(status, eu1).State, v1alpha1.ShareRemoving), check.Equal(len(w.pods(eu1)), 1))
	e.heal(eu1)
	w.awaitReady(shares{eu2: 2})
	e.Must(check.Equal(len(w.pods(eu1)), 0))
}
