package hub

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

const (
	heartbeat = 10 * time.Second
	// silentAfter is four heartbeats.
	silentAfter = 40 * time.Second
)

func TestAClusterTurnsSilentFourHeartbeatsAfterItsLast(t *testing.T) {
	e := newEnv(t)
	a := e.join("a", heartbeat)

	e.clock.Step(3 * heartbeat)
	sent := e.clock.Now()
	a.sendHeartbeat()
	// Lease events arrive in order. Once b is live, the hub has seen a's heartbeat too.
	e.join("b", neverSilent)
	e.expectTimer(a, sent, silentAfter, "a is Silent", a.isSilent)

	a.sendHeartbeat()
	e.eventually("a is live again", a.isLive)
}

func TestFailoverWaitsForItsDelay(t *testing.T) {
	e := newEnv(t)
	a, b := e.join("a", heartbeat), e.join("b", neverSilent)
	w := e.deploy("image: v1, replicas: 4", a, b)

	e.clock.Step(silentAfter)
	w.awaitReason(v1alpha1.ConditionReady, v1alpha1.ReasonClusterSilent)
	silentSince := meta.FindStatusCondition(a.status().Conditions, v1alpha1.ConditionReady).LastTransitionTime.Time
	e.expectTimer(w, silentSince, 2*time.Minute, "b takes a's share", func() error { return equal(w.bundle(b).Spec.Replicas, 4) })
	// Silence stops no pod.
	must(t, equal(w.bundle(a).Spec.Replicas, 2))
}

func TestFailoverWaitsWhileMostClustersAreSilentAndThenStartsItsDelayAgain(t *testing.T) {
	e := newEnv(t)
	a, b, c := e.join("a", heartbeat), e.join("b", heartbeat), e.join("c", neverSilent)
	w := e.deploy("image: v1, replicas: 6, placement: {failover: {afterSeconds: 30}}", a, b, c)

	e.clock.Step(silentAfter)
	w.awaitReason(v1alpha1.ConditionPlaced, v1alpha1.ReasonFailoverHeld)
	e.clock.Step(5 * time.Minute)
	w.reconcileNow()
	must(t, equal(w.bundle(c).Spec.Replicas, 2))

	returned := e.clock.Now()
	b.sendHeartbeat()
	w.awaitReason(v1alpha1.ConditionPlaced, v1alpha1.ReasonPlaced)
	e.expectTimer(w, returned, 30*time.Second, "b and c take a's share", func() error {
		return equal(w.bundle(b).Spec.Replicas+w.bundle(c).Spec.Replicas, 6)
	})
}

func TestASlowAPIServerHoldsFailoverButNotSilence(t *testing.T) {
	for name, readsFail := range map[string]bool{"slow reads": false, "failing reads": true} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			a, b := e.join("a", heartbeat), e.join("b", neverSilent)
			w := e.deploy("image: v1, replicas: 4, placement: {failover: {afterSeconds: 30}}", a, b)
			e.failLeaseReads.Store(readsFail)
			if e.clock.Step(silentAfter - time.Second); !readsFail {
				e.leaseDelay.Store(int64(3 * time.Second))
				// The first slow read gives the cluster another timeout.
				e.clock.Step(time.Second)
				a.reconcileNow()
				must(t, a.isLive())
			}

			e.clock.Step(silentAfter + time.Second)
			e.retryUntil("a is Silent", func() error {
				return readyCondition(a.status().Conditions, v1alpha1.ReasonSilent, "API server is slow")
			})
			w.awaitReason(v1alpha1.ConditionReady, v1alpha1.ReasonClusterSilent)
			for range 6 {
				e.clock.Step(heartbeat)
				a.reconcileNow()
				b.sendHeartbeat()
				w.reconcileNow()
			}
			must(t, equal(w.bundle(b).Spec.Replicas, 2))

			e.leaseDelay.Store(0)
			e.failLeaseReads.Store(false)
			e.retryUntil("b takes a's share", func() error {
				e.clock.Step(time.Second / 2)
				return equal(w.bundle(b).Spec.Replicas, 4)
			})
		})
	}
}

func TestARolloutHaltsAtItsDeadline(t *testing.T) {
	e := newEnv(t)
	a, b := e.join("a", neverSilent), e.join("b", neverSilent)
	w := e.deploy(fmt.Sprintf("image: v1, replicas: 2, rollout: {stages: [{name: canary, clusterNames: [%s]}]}", a.name), a, b)
	good := w.status().Revision

	e.clock.Step(time.Minute)
	started := e.clock.Now()
	w.edit("image: v2")
	w.report(a, func(*v1alpha1.BundleStatus) {})
	e.expectTimer(w, started, 10*time.Minute, "the rollout halts", func() error {
		return hasReason(w.status().Conditions, v1alpha1.ConditionStalled, v1alpha1.ReasonRolloutHalted)
	})
	must(t, equal(w.bundle(b).Spec.Revision, good))
}

func TestAStageSoaksFromWhenItIsReady(t *testing.T) {
	e := newEnv(t)
	a, b := e.join("a", neverSilent), e.join("b", neverSilent)
	w := e.deploy(fmt.Sprintf("image: v1, replicas: 2, rollout: {stages: [{name: canary, clusterNames: [%s], soakSeconds: 300}]}", a.name), a, b)
	w.edit("image: v2")
	next := w.status().Revision

	// The time that the pods take to start doesn't count.
	e.clock.Step(time.Minute)
	readyAt := e.clock.Now()
	w.report(a, ready)
	e.eventually("the stage soaks", func() error { return equal(w.status().Rollout.Phase, v1alpha1.RolloutSoaking) })
	e.expectTimer(w, readyAt, 5*time.Minute, "b is updated", func() error { return equal(w.bundle(b).Spec.Revision, next) })
}

func TestUnschedulableReplicasSpillAfterTheirDelay(t *testing.T) {
	e := newEnv(t)
	a, b := e.join("a", neverSilent), e.join("b", neverSilent)
	w := e.deploy("image: v1, replicas: 4", a, b)

	e.clock.Step(time.Minute)
	stuckAt := e.clock.Now()
	w.report(a, func(s *v1alpha1.BundleStatus) {
		s.ProvenRevision, s.ReadyReplicas, s.ScheduledReplicas, s.UnschedulableReplicas = s.Revision, 1, 1, 1
	})
	w.awaitReason(v1alpha1.ConditionReady, v1alpha1.ReasonProgressing)
	e.expectTimer(w, stuckAt, 3*time.Minute, "b takes the replica", func() error { return equal(w.bundle(b).Spec.Replicas, 3) })
}

func TestAWaitThatAnAgentOfRelease1ReportsTurnsFailingAfterFiveMinutes(t *testing.T) {
	e := newEnv(t)
	a := e.join("a", neverSilent)
	w := e.deploy("image: v1, replicas: 1", a)

	w.report(a, func(s *v1alpha1.BundleStatus) {
		s.ProvenRevision, s.ScheduledReplicas, s.Problems = s.Revision, 1, []v1alpha1.Problem{{Reason: "FailedAttachVolume", Count: 1}}
	})
	w.awaitReason(v1alpha1.ConditionReady, v1alpha1.ReasonProgressing)
	e.expectTimer(w, w.bundle(a).Spec.IssuedAt.Time, 5*time.Minute, "w is Failing", func() error {
		return hasReason(w.status().Conditions, v1alpha1.ConditionReady, v1alpha1.ReasonFailing)
	})
}
