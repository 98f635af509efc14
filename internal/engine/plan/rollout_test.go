package plan

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// changed has a good revision everywhere, and then gets another.
func changed(t *testing.T, clusters int, revision, spec string) scene {
	t.Helper()
	s := newScene(t, clusters, int32(2*clusters), spec)
	s.pass(time.Hour)
	s.revision = revision
	return s
}

// expectOn lets that much time pass, and checks which clusters have the current revision.
func (s scene) expectOn(after time.Duration, clusters string, says ...string) {
	s.t.Helper()
	s.pass(after)
	var on []string
	for _, spoke := range s.spokes {
		if spoke.ordered.Revision == s.revision {
			on = append(on, spoke.Name)
		}
	}
	s.compare(strings.Join(on, " "), clusters, string(s.last.Rollout.Phase)+": "+s.last.Rollout.Message, says)
}

const canary = `stages: [{name: canary, clusterNames: [a]}]`

func TestFirstInstallGoesEverywhereAndStaysGoodThroughAFailover(t *testing.T) {
	s := newScene(t, 3, 6, `rollout: {stages: [{name: canary, clusterNames: [a], requireApproval: true}]}`)
	s.expectOn(0, "a b c", "Complete")

	s = newScene(t, 2, 1, `placement: {preferences: [{clusterNames: [a], weight: 9}]}`)
	s.expectOn(24*time.Hour, "a", "Complete")
	s.spoke("b").slow = true
	s.cut(s.spoke("a"))
	s.expectOn(silentAfter+3*time.Minute, "a b", "Progressing")
	s.compare(s.last.Rollout.LastGoodRevision, s.revision, "", nil)
}

func TestFailedFirstInstallTakesAFixEverywhere(t *testing.T) {
	s := newScene(t, 3, 6, `rollout: {onFailure: Rollback}`)
	s.revision = "crashing"
	s.expectOn(10*time.Minute, "a b c", "Halted", "CrashLoopBackOff", "no earlier revision")
	s.revision = "good"
	s.reconcile(noCrash)
	s.compare(s.describe(func(s *spoke) any { return s.ordered.Revision }), "a=good b=good c=good", "", nil)
}

func TestBadRevisionStopsAtOneClusterAndAFixGoesThrough(t *testing.T) {
	for revision, cause := range map[string]string{"crashing": "CrashLoopBackOff", "huge": "Unschedulable"} {
		s := changed(t, 3, revision, `rollout: {`+canary+`}`)
		s.expectOn(599*time.Second, "a", "Progressing")
		s.restart()
		s.expectOn(reportGrace, "a", "Halted", "on a within 10m0s: "+cause)
		s.expect(time.Hour, "a=2 b=2 c=2")
		s.revision = "good-fix"
		s.expectOn(0, "a b c", "Complete")
	}
}

func TestHaltEndsIfTheClusterTurnsReadyAfterAll(t *testing.T) {
	s := changed(t, 3, "good-1", `rollout: {`+canary+`}`)
	s.spoke("a").slow = true
	s.expectOn(time.Hour, "a", "Halted")
	s.spoke("a").slow = false
	s.expectOn(0, "a b c", "Complete")
}

func TestRollbackTriesAgainOnlyAfterAResume(t *testing.T) {
	s := changed(t, 3, "crashing", `rollout: {onFailure: Rollback, `+canary+`}`)
	s.expectOn(24*time.Hour, "", "RolledBack", "back on revision good-0")
	s.set(`rollout: {paused: true, onFailure: Rollback, ` + canary + `}`)
	s.expectOn(0, "", "RolledBack")
	s.set(`rollout: {onFailure: Rollback, ` + canary + `}`)
	s.expectOn(0, "a", "Progressing")
}

func TestPauseStopsTheDeadlineAndNotScaling(t *testing.T) {
	s := changed(t, 3, "crashing", `rollout: {`+canary+`}`)
	s.expectOn(599*time.Second, "a")
	s.set(`rollout: {paused: true, ` + canary + `}`)
	s.count = 3
	s.expectOn(time.Hour, "a", "Paused", "1 of 3 clusters")
	s.expect(0, "a=1 b=1 c=1")
	s.set(`rollout: {` + canary + `}`)
	s.expectOn(599*time.Second, "a", "Progressing")
}

func TestSoakCountsOnlyWhileTheNewRevisionIsReady(t *testing.T) {
	s := changed(t, 2, "good-1", `rollout: {stages: [{name: canary, clusterNames: [a], soakSeconds: 300}]}`)
	a := s.spoke("a")
	a.slow = true
	s.expectOn(400*time.Second, "a", "Progressing")
	a.slow = false
	s.expectOn(299*time.Second, "a", "Soaking")
	a.kill(1)
	a.tell()
	s.expectOn(200*time.Second, "a", "Soaking")
	s.restart()
	s.count = 8
	s.expectOn(99*time.Second, "a", "Soaking")

	want := []v1alpha1.StageStatus{
		{Name: "canary", Phase: v1alpha1.RolloutSoaking, Clusters: 1, Done: 1, SoakEnds: statusTime(s.now.Add(time.Second))},
		{Name: v1alpha1.LastStage, Phase: v1alpha1.RolloutPending, Clusters: 1},
	}
	if diff := cmp.Diff(want, s.last.Rollout.Stages); diff != "" {
		t.Error(diff)
	}
	s.expectOn(time.Second, "a b", "Complete")
}

func TestApprovalIsForOneRevisionAndStage(t *testing.T) {
	s := changed(t, 3, "good-1", `rollout: {stages: [{name: one, clusterNames: [a], requireApproval: true}, {name: two, clusterNames: [b], requireApproval: true}]}`)
	s.approve = "good-0/one"
	s.expectOn(time.Hour, "", "AwaitingApproval", "Stage one")
	s.approve = "good-1/two"
	s.expectOn(0, "", "Stage one")
	s.approve = "good-1/one"
	s.expectOn(0, "a b c", "Complete")
}

func TestSilentClusterIsSkippedAndCatchesUp(t *testing.T) {
	s := changed(t, 3, "good-0", `placement: {failover: {enabled: false}}`)
	s.cut(s.spoke("b"))
	s.pass(silentAfter)
	s.revision = "good-1"
	s.expectOn(0, "a c", "Complete")
	s.heal(s.spoke("b"))
	s.expectOn(0, "a b c", "Complete")
}

func TestSilentCanaryProvesNothing(t *testing.T) {
	s := changed(t, 3, "good-0", `rollout: {`+canary+`}`)
	s.cut(s.spoke("a"))
	s.pass(silentAfter)
	s.revision = "good-1"
	s.expectOn(time.Hour, "", "AwaitingApproval", "can prove nothing")
	s.approve = "good-1/canary"
	s.expectOn(0, "b c", "Complete")
}

func TestClusterThatFallsSilentKeepsItsSlot(t *testing.T) {
	s := changed(t, 3, "good-1", `rollout: {`+canary+`}`)
	s.cut(s.spoke("a"))
	s.expectOn(599*time.Second, "a", "Progressing")
	s.expectOn(time.Second, "a", "Halted", "it is silent")
}

func TestMovesDuringAHaltRunTheLastGoodRevision(t *testing.T) {
	s := changed(t, 3, "good-0", `placement: {clusterNames: [a, b]}, rollout: {`+canary+`}`)
	s.revision = "crashing"
	s.expectOn(time.Hour, "a", "Halted")
	s.set(`rollout: {` + canary + `}`)
	s.spoke("b").Taints = drain
	s.count = 8
	s.expectOn(0, "a", "Halted")
	if a, c := s.spoke("a").ordered, s.spoke("c").ordered; a.Replicas != 3 || c != (Assignment{Replicas: 5, Revision: "good-0"}) {
		t.Errorf("a is ordered %v, and c %v", a, c)
	}
}

func TestBarredClusterGetsNoNewRevision(t *testing.T) {
	s := changed(t, 1, "good-1", ``)
	s.spoke("a").Barred = "it doesn't allow privileged pods"
	s.expectOn(time.Hour, "")
	s.expect(0, "a=2", "privileged")
}

func TestApprovalToStartIsNoLeaveToSkipTheSoak(t *testing.T) {
	s := changed(t, 3, "good-1", `placement: {failover: {enabled: false}}, rollout: {stages: [{name: canary, clusterNames: [a], requireApproval: true, soakSeconds: 3600}]}`)
	s.approve = "good-1/canary"
	s.expectOn(time.Minute, "a", "Soaking")
	s.cut(s.spoke("a"))
	s.expectOn(2*time.Hour, "a", "can prove nothing until a returns")
}

func TestASoakDoesNotEndOnAReportFromBeforeAnOutage(t *testing.T) {
	s := changed(t, 2, "good-1", `rollout: {stages: [{name: canary, clusterNames: [a], soakSeconds: 300}]}`)
	s.expectOn(299*time.Second, "a", "Soaking")
	s.restart()
	s.expectOn(reportGrace-time.Second, "a", "Soaking")
	s.expectOn(time.Second, "a b", "Complete")
}

// midway plans for a cluster a on revision, with that report, and a cluster b that is ready on the good one.
func midway(t *testing.T, revision, spec string, a ObservedShare) Result {
	t.Helper()
	s := newScene(t, 2, 20, `rollout: {stages: [{name: canary, clusterNames: [b]}]}`)
	s.pass(time.Hour)
	s.revision = revision
	s.set(spec)
	in := s.input()
	in.Ordered, in.Observed["a"] = true, a
	return mustPlan(in)
}

func TestAClusterMidwayToABadRevisionHasNoFreeReplicas(t *testing.T) {
	res := midway(t, "crashing", `placement: {clusterNames: [b]}`, ObservedShare{
		Assignment: Assignment{Replicas: 10, Revision: "crashing"}, Proven: "good-0", Problem: "CrashLoopBackOff", Acknowledged: true, Ready: 9, ReadySpan: 9,
	})
	if got := res.Shares["a"].Replicas; got != 10 {
		t.Errorf("a is lowered to %d, so its StatefulSet would replace a ready pod", got)
	}
}

func TestAClusterThatIsRollingBackWaitsForItsTurn(t *testing.T) {
	res := midway(t, "good-3", `rollout: {stages: [{name: canary, clusterNames: [b]}]}`, ObservedShare{
		Assignment: Assignment{Replicas: 10, Revision: "good-0"}, Proven: "good-2", Acknowledged: true, Ready: 9, ReadySpan: 9,
	})
	if got := res.Shares["a"].Revision; got != "good-0" {
		t.Errorf("a jumps to %s ahead of the canary", got)
	}
}

func TestDuplicatedShrinksToItsMaximum(t *testing.T) {
	s := newScene(t, 1, 10, `placement: {strategy: Duplicated}`)
	s.expect(time.Hour, "a=10")
	s.set(`placement: {strategy: Duplicated, preferences: [{maxReplicas: 4}]}`)
	s.expect(0, "a=4", "Placed")
}
