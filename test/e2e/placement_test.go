package e2e

import (
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// drain taints a spoke until the test ends.
func (s *story) drain(spoke string) {
	s.Helper()
	s.Cleanup(func() { s.patch(s.hub, s.cluster(spoke), "{spec: {taints: null}}") })
	s.patch(s.hub, s.cluster(spoke), "{spec: {taints: [{key: flotilla.dev/drain, effect: NoSelect}]}}")
}

// hold keeps the story's new pods on a spoke unready, until the function that it returns is called.
func (s *story) hold(spoke string) (open func()) {
	s.Helper()
	gate := s.fleet.Spoke(spoke).Gate
	open = func() { s.must(gate.Open(s.ctx, s.ns)) }
	s.Cleanup(open)
	s.must(gate.Hold(s.ctx, s.ns))
	return open
}

// outlast lets a delay run out, where there may be no heartbeat to count.
func (s *story) outlast(delay time.Duration) {
	s.Helper()
	end := time.Now().Add(delay)
	s.eventually("the delay is over", func() error { return equal(time.Now().After(end), true) })
}

// restartHub returns once the new hub has caught up, which it has when it places a later workload.
func (s *story) restartHub() {
	s.Helper()
	s.restart(s.fleet.Hub.Controller)
	begin(s.T).create("Runner", "later", "image: v1, replicas: 0").awaitReady(nil)
}

func (w workload) awaitShares(want shares) {
	w.s.Helper()
	w.await("has its shares", func(status *v1alpha1.FleetStatus) error { return equal(sharesOf(status), want) })
}

func (w workload) awaitEvent(reason string, parts ...string) {
	w.s.Helper()
	w.s.eventually("an event says "+reason, func() error {
		var list corev1.EventList
		w.s.must(w.s.hub.List(w.s.ctx, &list, client.InNamespace(w.s.ns), client.MatchingFields{"involvedObject.name": w.name, "reason": reason}))
		var messages string
		for _, e := range list.Items {
			messages += reason + ": " + e.Message + "\n"
		}
		return contains(messages, append(parts, reason)...)
	})
}

// noDip starts to watch the workload's ready replicas. The function that it returns checks that
// there were never fewer than that.
func (w workload) noDip(floor int32) func() {
	w.s.Helper()
	versions := w.record()
	return func() {
		w.s.Helper()
		for _, version := range versions() {
			if status := version.FleetStatus(); status.ReadyReplicas < floor {
				w.s.Fatalf("only %d replicas were ready: %+v", status.ReadyReplicas, status.Clusters)
			}
		}
	}
}

// neverReordered is nil if none of the workload's Bundles has changed since it was made.
func (w workload) neverReordered(spokes ...string) error {
	var errs []error
	for _, spoke := range spokes {
		if b := w.bundle(spoke); b.Generation != 1 {
			errs = append(errs, fmt.Errorf("%s has had %d orders, the last for %d replicas", spoke, b.Generation, b.Spec.Replicas))
		}
	}
	return errors.Join(errs...)
}

var twoEach = shares{eu1: 2, eu2: 2, us1: 2}

func TestAMoveWaitsForEachReplacementAcrossAHubRestart(t *testing.T) {
	s := begin(t)
	w := s.create("Runner", "w", "image: v1, replicas: 10, placement: {clusterNames: [eu-1]}")
	w.awaitReady(shares{eu1: 10})
	check, open := w.noDip(10), s.hold(eu2)

	w.edit("placement: {clusterNames: [eu-1, eu-2]}")
	status := w.awaitCondition(v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonMoving, "5 replicas on eu-1", "eu-2")
	s.must(equal(rowOf(status, eu1).LeavingReplicas, 5))
	w.awaitEvent(v1alpha1.ReasonMoving, "eu-2")
	s.restartHub()
	s.must(errors.Join(w.neverReordered(eu1, eu2), equal(len(w.pods(eu1)), 10)))

	for left := int32(9); left >= 8; left-- {
		_, err := s.fleet.Spoke(eu2).Gate.ReleaseOne(s.ctx, s.ns)
		s.must(err)
		w.awaitShares(shares{eu1: left, eu2: 5})
	}
	open()
	w.awaitReady(shares{eu1: 5, eu2: 5})
	check()
}

func TestADrainWithNowhereToGoRemovesNothing(t *testing.T) {
	s := begin(t)
	w := s.create("Runner", "w", "image: v1, replicas: 2, placement: {clusterSelector: {matchLabels: {region: us}}}")
	guest := s.create("Runner", "guest", "image: v1, replicas: 2, placement: {clusterNames: [eu-1, us-1], "+
		"tolerations: [{key: flotilla.dev/drain, operator: Exists, tolerationSeconds: 2}]}")
	w.awaitReady(shares{us1: 2})
	guest.awaitReady(shares{eu1: 1, us1: 1})
	check := w.noDip(2)

	s.drain(us1)
	w.awaitCondition(v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonUnplaced, "us-1: it is drained", "Those on us-1 stay")
	w.awaitEvent(v1alpha1.ReasonUnplaced, "drained")
	// Its toleration runs out only if the hub has stamped the taint.
	guest.awaitReady(shares{eu1: 2})
	s.must(errors.Join(w.neverReordered(us1), equal(len(w.pods(us1)), 2)))

	s.Cleanup(func() { s.patch(s.hub, s.cluster(eu2), "{metadata: {labels: {region: eu}}}") })
	s.patch(s.hub, s.cluster(eu2), "{metadata: {labels: {region: us}}}")
	w.awaitReady(shares{eu2: 2})
	check()
}

func TestACutClustersShareIsReplacedAndThenRestored(t *testing.T) {
	s := begin(t)
	w := s.create("Runner", "w", "image: v1, replicas: 6, placement: {failover: {afterSeconds: 2}}")
	patient := s.create("Runner", "patient", "image: v1, replicas: 6, placement: {failover: {afterSeconds: 3600}}")
	w.awaitReady(twoEach)
	patient.awaitReady(twoEach)
	pods := w.pods(eu1)

	s.cut(eu1)
	w.awaitReady(shares{eu1: 2, eu2: 3, us1: 3})
	w.awaitEvent(v1alpha1.ReasonFailedOver, "2 replicas on eu-1")
	check := w.noDip(6)
	s.heal(eu1)
	w.awaitReady(twoEach)
	check()
	s.must(equal(w.pods(eu1), pods))

	// To a workload with a longer delay, these two cuts are a link that flaps.
	s.cut(eu1)
	patient.awaitCondition(v1alpha1.ConditionPlaced, metav1.ConditionTrue, v1alpha1.ReasonPlaced, "eu-1 are replaced after 1h0m0s")
	s.heal(eu1)
	patient.awaitReady(twoEach)
	s.must(patient.neverReordered(eu1, eu2, us1))
}

func TestTheBrakeHoldsFailoverWhileMostClustersAreSilent(t *testing.T) {
	const delay = 12 * time.Second
	s := begin(t)
	w := s.create("Runner", "w", fmt.Sprintf("image: v1, replicas: 6, placement: {failover: {afterSeconds: %.0f}}", delay.Seconds()))
	w.awaitReady(twoEach)

	s.cut(eu1, eu2, us1)
	w.awaitCondition(v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonFailoverHeld, "eu-1, eu-2, us-1")
	s.outlast(delay)
	s.heal(eu1)
	w.awaitCondition(v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonFailoverHeld, "from eu-2, us-1 is held")
	s.must(s.fleet.Heal(eu2))
	s.awaitLive(eu2)
	s.heal(us1)
	w.awaitReady(twoEach)
	w.awaitEvent(v1alpha1.ReasonFailoverHeld)
	s.must(w.neverReordered(eu1, eu2, us1))
}

func TestAClusterDeselectedWhileSilentIsRemovingUntilItReturns(t *testing.T) {
	s := begin(t)
	w := s.create("Runner", "w", "image: v1, replicas: 2, placement: {clusterNames: [eu-1, eu-2]}")
	w.awaitReady(shares{eu1: 1, eu2: 1})
	s.cut(eu1)
	s.awaitSilent(eu1)

	w.edit("placement: {clusterNames: [eu-2]}")
	status := w.awaitReady(shares{eu1: 0, eu2: 2})
	s.must(errors.Join(equal(rowOf(status, eu1).State, v1alpha1.ShareRemoving), equal(len(w.pods(eu1)), 1)))
	s.heal(eu1)
	w.awaitReady(shares{eu2: 2})
	s.must(equal(len(w.pods(eu1)), 0))
}
