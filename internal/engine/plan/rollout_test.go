package plan

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// afterRevisionChange rolls out a good revision, and then changes the workload to another revision.
func afterRevisionChange(t *testing.T, clusters int, revision, spec string) testEnv {
	t.Helper()
	env := newTestEnv(t, clusters, int32(2*clusters), spec)
	env.pass(time.Hour)
	env.revision = revision
	return env
}

// expectOn advances the time, and checks which clusters have the current revision.
func (env testEnv) expectOn(after time.Duration, clusters string, says ...string) {
	env.t.Helper()
	env.pass(after)
	var on []string
	for _, spoke := range env.spokes {
		if spoke.assigned.Revision == env.revision {
			on = append(on, spoke.Name)
		}
	}
	env.compare(strings.Join(on, " "), clusters, string(env.last.Rollout.Phase)+": "+env.last.Rollout.Message, says)
}

const canary = `stages: [{name: canary, clusterNames: [a]}]`

func TestFirstInstallGoesEverywhereAndStaysGoodThroughAFailover(t *testing.T) {
	env := newTestEnv(t, 3, 6, `rollout: {stages: [{name: canary, clusterNames: [a], requireApproval: true}]}`)
	env.expectOn(0, "a b c", "Complete")

	env = newTestEnv(t, 2, 1, `placement: {preferences: [{clusterNames: [a], weight: 9}]}`)
	env.expectOn(24*time.Hour, "a", "Complete")
	env.spoke("b").slow = true
	env.cut(env.spoke("a"))
	env.expectOn(silentAfter+3*time.Minute, "a b", "Progressing")
	env.compare(env.last.Rollout.LastGoodRevision, env.revision, "", nil)
}

func TestFailedFirstInstallTakesAFixEverywhere(t *testing.T) {
	env := newTestEnv(t, 3, 6, `rollout: {onFailure: Rollback}`)
	env.revision = "crashing"
	env.expectOn(10*time.Minute, "a b c", "Halted", "CrashLoopBackOff", "no earlier revision")
	env.revision = "good"
	env.reconcile(noCrash)
	env.compare(env.describe(func(env *spoke) any { return env.assigned.Revision }), "a=good b=good c=good", "", nil)
}

func TestBadRevisionStopsAtOneClusterAndAFixGoesThrough(t *testing.T) {
	for revision, cause := range map[string]string{"crashing": "CrashLoopBackOff", "huge": "Unschedulable"} {
		env := afterRevisionChange(t, 3, revision, `rollout: {`+canary+`}`)
		env.expectOn(599*time.Second, "a", "Progressing")
		env.restart()
		env.expectOn(reportGrace, "a", "Halted", "on a within 10m0s: "+cause)
		env.expect(time.Hour, "a=2 b=2 c=2")
		env.revision = "good-fix"
		env.expectOn(0, "a b c", "Complete")
	}
}

func TestHaltEndsIfTheClusterTurnsReadyAfterAll(t *testing.T) {
	env := afterRevisionChange(t, 3, "good-1", `rollout: {`+canary+`}`)
	env.spoke("a").slow = true
	env.expectOn(time.Hour, "a", "Halted")
	env.spoke("a").slow = false
	env.expectOn(0, "a b c", "Complete")
}

func TestRollbackTriesAgainOnlyAfterAResume(t *testing.T) {
	env := afterRevisionChange(t, 3, "crashing", `rollout: {onFailure: Rollback, `+canary+`}`)
	env.expectOn(24*time.Hour, "", "RolledBack", "back on revision good-0")
	env.setSpec(`rollout: {paused: true, onFailure: Rollback, ` + canary + `}`)
	env.expectOn(0, "", "RolledBack")
	env.setSpec(`rollout: {onFailure: Rollback, ` + canary + `}`)
	env.expectOn(0, "a", "Progressing")
}

func TestPauseStopsTheDeadlineAndNotScaling(t *testing.T) {
	env := afterRevisionChange(t, 3, "crashing", `rollout: {`+canary+`}`)
	env.expectOn(599*time.Second, "a")
	env.setSpec(`rollout: {paused: true, ` + canary + `}`)
	env.count = 5
	env.expectOn(time.Hour, "a", "Paused", "1 of 3 clusters")
	env.expect(0, "a=1 b=2 c=2")
	env.setSpec(`rollout: {` + canary + `}`)
	env.expectOn(599*time.Second, "a", "Progressing")
}

func TestSoakCountsOnlyWhileTheNewRevisionIsReady(t *testing.T) {
	env := afterRevisionChange(t, 2, "good-1", `rollout: {stages: [{name: canary, clusterNames: [a], soakSeconds: 300}]}`)
	a := env.spoke("a")
	a.slow = true
	env.expectOn(400*time.Second, "a", "Progressing")
	a.slow = false
	env.expectOn(299*time.Second, "a", "Soaking")
	a.kill(1)
	a.sendReport()
	env.expectOn(200*time.Second, "a", "Soaking")
	env.restart()
	env.count = 8
	env.expectOn(99*time.Second, "a", "Soaking")

	want := []v1alpha1.StageStatus{
		{Name: "canary", Phase: v1alpha1.RolloutSoaking, Clusters: 1, Done: 1, SoakEnds: statusTime(env.now.Add(time.Second))},
		{Name: v1alpha1.LastStage, Phase: v1alpha1.RolloutPending, Clusters: 1},
	}
	if diff := cmp.Diff(want, env.last.Rollout.Stages); diff != "" {
		t.Error(diff)
	}
	env.expectOn(time.Second, "a b", "Complete")
}

func TestApprovalIsForOneRevisionAndStage(t *testing.T) {
	env := afterRevisionChange(t, 3, "good-1", `rollout: {stages: [{name: one, clusterNames: [a], requireApproval: true}, {name: two, clusterNames: [b], requireApproval: true}]}`)
	env.approve = "good-0/one"
	env.expectOn(time.Hour, "", "AwaitingApproval", "Stage one")
	env.approve = "good-1/two"
	env.expectOn(0, "", "Stage one")
	env.approve = "good-1/one"
	env.expectOn(0, "a b c", "Complete")
}

func TestSilentClusterIsSkippedAndCatchesUp(t *testing.T) {
	env := afterRevisionChange(t, 3, "good-0", `placement: {failover: {enabled: false}}`)
	env.cut(env.spoke("b"))
	env.pass(silentAfter)
	env.revision = "good-1"
	env.expectOn(0, "a c", "Complete")
	env.heal(env.spoke("b"))
	env.expectOn(0, "a b c", "Complete")
}

func TestSilentCanaryProvesNothing(t *testing.T) {
	env := afterRevisionChange(t, 3, "good-0", `rollout: {`+canary+`}`)
	env.cut(env.spoke("a"))
	env.pass(silentAfter)
	env.revision = "good-1"
	env.expectOn(time.Hour, "", "AwaitingApproval", "can prove nothing")
	env.approve = "good-1/canary"
	env.expectOn(0, "b c", "Complete")
}

func TestClusterThatFallsSilentStillCountsAsUpdating(t *testing.T) {
	env := afterRevisionChange(t, 3, "good-1", `rollout: {`+canary+`}`)
	env.cut(env.spoke("a"))
	env.expectOn(599*time.Second, "a", "Progressing")
	env.expectOn(time.Second, "a", "Halted", "it is silent")
}

func TestMovesDuringAHaltRunTheLastGoodRevision(t *testing.T) {
	env := afterRevisionChange(t, 3, "good-0", `placement: {clusterNames: [a, b]}, rollout: {`+canary+`}`)
	env.revision = "crashing"
	env.expectOn(time.Hour, "a", "Halted")
	env.setSpec(`rollout: {` + canary + `}`)
	env.spoke("b").Taints = drain
	env.count = 8
	env.expectOn(0, "a", "Halted")
	if a, c := env.spoke("a").assigned, env.spoke("c").assigned; a.Replicas != 3 || c != (Assignment{Replicas: 5, Revision: "good-0"}) {
		t.Errorf("a is assigned %v, and c %v", a, c)
	}
}

func TestDisallowedClusterGetsNoNewRevision(t *testing.T) {
	env := afterRevisionChange(t, 1, "good-1", ``)
	env.spoke("a").Disallowed = "it doesn't allow privileged pods"
	env.expectOn(time.Hour, "")
	env.expect(0, "a=2", "privileged")
}

func TestWhichUnhealthyObjectsRestartASoak(t *testing.T) {
	for incident, want := range map[string]string{"": "a b", v1alpha1.ProblemEvicted: "a", v1alpha1.ProblemNodeNotReady: "a"} {
		t.Run(incident, func(t *testing.T) {
			env := afterRevisionChange(t, 2, "good-1", `rollout: {stages: [{name: canary, clusterNames: [a], soakSeconds: 300}]}`)
			env.expectOn(299*time.Second, "a", "Soaking")
			// The divided object's pods stay ready. Without an incident, the other object is only starting.
			report := &env.spoke("a").report
			report.Done, report.Unhealthy, report.Incident = false, true, incident
			env.reconcile(noCrash)
			env.expectOn(time.Second, want)
		})
	}
}

func TestApprovalToStartDoesNotSkipTheSoak(t *testing.T) {
	env := afterRevisionChange(t, 3, "good-1", `placement: {failover: {enabled: false}}, rollout: {stages: [{name: canary, clusterNames: [a], requireApproval: true, soakSeconds: 3600}]}`)
	env.approve = "good-1/canary"
	env.expectOn(time.Minute, "a", "Soaking")
	env.cut(env.spoke("a"))
	env.expectOn(2*time.Hour, "a", "can prove nothing until a returns")
}

func TestASoakDoesNotEndOnAReportFromBeforeAnOutage(t *testing.T) {
	env := afterRevisionChange(t, 2, "good-1", `rollout: {stages: [{name: canary, clusterNames: [a], soakSeconds: 300}]}`)
	env.expectOn(299*time.Second, "a", "Soaking")
	env.restart()
	env.expectOn(reportGrace-time.Second, "a", "Soaking")
	env.expectOn(time.Second, "a b", "Complete")
}

// midway plans for a cluster a with the given report, and a cluster b that is ready on the last good revision.
func midway(t *testing.T, revision, spec string, a ObservedShare) Result {
	t.Helper()
	env := newTestEnv(t, 2, 20, `rollout: {stages: [{name: canary, clusterNames: [b]}]}`)
	env.pass(time.Hour)
	env.revision = revision
	env.setSpec(spec)
	in := env.input()
	in.StatefulSet, in.Observed["a"] = true, a
	return mustPlan(in)
}

func TestAClusterMidwayToABadRevisionHasNoFreeReplicas(t *testing.T) {
	res := midway(t, "crashing", `placement: {clusterNames: [b]}`, ObservedShare{
		Assignment: Assignment{Replicas: 10, Revision: "crashing"}, ProvenRevision: "good-0", Problem: "CrashLoopBackOff", Acknowledged: true, Ready: 9, ReadySpan: 9,
	})
	if got := res.Shares["a"].Replicas; got != 10 {
		t.Errorf("a is lowered to %d, so its StatefulSet would replace a ready pod", got)
	}
}

func TestAClusterThatIsRollingBackWaitsForItsTurn(t *testing.T) {
	res := midway(t, "good-3", `rollout: {stages: [{name: canary, clusterNames: [b]}]}`, ObservedShare{
		Assignment: Assignment{Replicas: 10, Revision: "good-0"}, ProvenRevision: "good-2", Acknowledged: true, Ready: 9, ReadySpan: 9,
	})
	if got := res.Shares["a"].Revision; got != "good-0" {
		t.Errorf("a jumps to %s ahead of the canary", got)
	}
}

func TestDuplicatedShrinksToItsMaximum(t *testing.T) {
	env := newTestEnv(t, 1, 10, `placement: {strategy: Duplicated}`)
	env.expect(time.Hour, "a=10")
	env.setSpec(`placement: {strategy: Duplicated, preferences: [{maxReplicas: 4}]}`)
	env.expect(0, "a=4", "Placed")
}

func TestTheDeadlineStandsStillWhileAPodStops(t *testing.T) {
	for name, env := range map[string]testEnv{
		"an update":       afterRevisionChange(t, 1, "good-1", `rollout: {}`),
		"a first install": newTestEnv(t, 1, 2, `rollout: {}`),
	} {
		t.Log(name)
		a := env.spoke("a")
		a.slow = true
		env.expectOn(400*time.Second, "a", "Progressing")
		a.stopping = true
		env.expectOn(time.Hour, "a", "Progressing")
		env.restart()
		a.stopping = false
		env.expectOn(199*time.Second, "a", "Progressing")
		env.expectOn(time.Second, "a", "Halted")
	}
}
