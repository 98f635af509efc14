package simulator

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
)

// example is a history that is written out, with the exact result of each step. The promises are checked as in any history.
type example struct {
	*world
	t *testing.T
}

// newExample has three clusters, of which only a allows privileges and only c has large nodes. Nothing is placed yet.
func newExample(t *testing.T, count int32, statefulSet bool, placement, rollout string) example {
	t.Parallel()
	w := newWorld(engine.New(), "web", 3, count, statefulSet)
	w.cluster("a").Spec.PrivilegedNamespaces, w.cluster("c").nodeCPU = &metav1.LabelSelector{}, largeNode
	x := example{w, t}
	x.edit(func(m *manifest) { m.placement = parse[v1alpha1.Placement]("{" + placement + "}") })
	x.setRollout(rollout)
	return x
}

func (x example) setRollout(rollout string) {
	x.edit(func(m *manifest) { m.rollout = parse[v1alpha1.Rollout]("{" + rollout + "}") })
}

func (x example) scale(count int32) { x.edit(func(m *manifest) { m.count = count }) }

// after lets time pass, and expects those pods, and a status that says each of the parts.
func (x example) after(d time.Duration, pods string, parts ...string) {
	x.t.Helper()
	if x.pass(d); x.violated != nil {
		x.t.Fatalf("breaks %q: %s", x.violated.check, x.violated.detail)
	}
	if x.String() != pods {
		x.t.Fatalf("got %s, want %s\n%s", x, pods, x.says())
	}
	for _, part := range parts {
		if !strings.Contains(x.says(), part) {
			x.t.Fatalf("the status lacks %q: %s", part, x.says())
		}
	}
}

const (
	twoEach = "a=2/2×good-0 b=2/2×good-0 c=2/2×good-0"
	canaryA = "stages: [{name: canary, clusterNames: [a], soakSeconds: 3600}]"
)

func TestARevisionThatRunsNowhereMovesNothing(t *testing.T) {
	for strategy, count := range map[string]int32{"Duplicated": 2, "Weighted": 6} {
		t.Run(strategy, func(t *testing.T) {
			x := newExample(t, count, false, "strategy: "+strategy, "")
			x.after(0, twoEach)
			x.setRollout("paused: true")
			x.changeVersion(version{image: "crashing-1", privileged: true})
			x.after(time.Hour, twoEach, "Paused", "can't go to b, c", "hostPath")
			x.setRollout("onFailure: Rollback")
			x.after(time.Minute, "a=1/2×crashing-1 b=2/2×good-0 c=2/2×good-0")
			x.after(time.Hour, twoEach, "RolledBack")
		})
	}
}

func TestDroppingAPrivilegeWaitsLikeAnyEdit(t *testing.T) {
	x := newExample(t, 6, false, "", "")
	x.edit(func(m *manifest) { m.privileged = true })
	x.after(0, "a=6/6×good-0", "No new replicas go to b, c")
	x.setRollout("paused: true, stages: [{name: all, requireApproval: true}]")
	x.changeVersion(version{image: "good-1"})
	x.after(time.Hour, "a=6/6×good-0", "Paused")
	x.setRollout("stages: [{name: all, requireApproval: true}]")
	x.after(time.Hour, "a=6/6×good-0", "AwaitingApproval")
	x.edit(func(m *manifest) { m.approve = x.status.Revision + "/all" })
	x.after(0, "a=2/2×good-1 b=2/2×good-1 c=2/2×good-1", "Complete")
}

func TestAnIncompleteInstallStillProtectsItsPods(t *testing.T) {
	x := newExample(t, 6, false, "", "stages: [{name: canary, clusterNames: [a]}, {name: prod, requireApproval: true}]")
	for _, c := range x.clusters {
		c.sickness = quotaOfOne
	}
	x.edit(func(m *manifest) { m.placement = parse[v1alpha1.Placement]("spill: {enabled: false}") })
	x.after(time.Minute, "a=1/2×good-0 b=1/2×good-0 c=1/2×good-0")
	x.changeVersion(version{image: "crashing-1"})
	x.after(time.Hour, "a=0/2×crashing-1 b=1/2×good-0 c=1/2×good-0", "Halted")
}

func TestAScaleDownKeepsTheCanarysFailure(t *testing.T) {
	x := newExample(t, 6, false, "", canaryA)
	x.after(0, twoEach)
	x.changeVersion(version{image: "good-1"})
	x.after(time.Minute, "a=2/2×good-1 b=2/2×good-0 c=2/2×good-0", "Soaking")
	x.broken["good-1"] = true
	x.after(time.Minute, "a=0/2×good-1 b=2/2×good-0 c=2/2×good-0")
	x.scale(2)
	x.after(2*time.Hour, "b=1/1×good-0 c=1/1×good-0", "Halted", "was failing on a", "CrashLoopBackOff")
}

func TestACanaryThatKeepsCrashingFails(t *testing.T) {
	x := newExample(t, 6, false, "", "onFailure: Rollback, "+canaryA)
	x.after(0, twoEach)
	x.changeVersion(version{image: "flaky-1"})
	x.after(20*time.Minute, twoEach, "RolledBack", "kept failing on a")
}

func TestProgressRestartsTheDeadline(t *testing.T) {
	x := newExample(t, 12, false, "clusterNames: [a]", "onFailure: Rollback")
	x.after(0, "a=12/12×good-0")
	x.changeVersion(version{image: "slow-1"})
	x.after(12*slowStart, "a=12/12×slow-1", "Complete")
}

func TestAClusterWithNoReadyPodTakesTheNextRevisionAtOnce(t *testing.T) {
	x := newExample(t, 6, false, "", canaryA)
	x.after(0, twoEach)
	x.changeVersion(version{image: "good-1"})
	x.after(2*time.Hour, "a=2/2×good-1 b=2/2×good-1 c=2/2×good-1", "Complete")
	x.broken["good-1"] = true
	x.after(time.Minute, "a=0/2×good-1 b=0/2×good-1 c=0/2×good-1")
	x.changeVersion(version{image: "good-0"})
	x.after(0, twoEach)
}

func TestAScaleUpFromZeroStartsOnlyTheNewImage(t *testing.T) {
	for rollout, want := range map[string]string{
		canaryA: "a=2/2×good-1 b=2/2×good-1 c=2/2×good-1",
		"stages: [{name: canary, clusterNames: [a]}, {name: prod, requireApproval: true}]": "a=2/2×good-1 b=2/2×good-0 c=2/2×good-0",
	} {
		t.Run(rollout, func(t *testing.T) {
			x := newExample(t, 6, true, "", rollout)
			x.after(0, twoEach)
			x.scale(0)
			x.after(0, "")
			x.changeVersion(version{image: "good-1"})
			x.after(0, "")
			x.scale(6)
			x.after(0, want)
		})
	}
}

func TestLostHistorySpreadsNoFailedRevision(t *testing.T) {
	x := newExample(t, 4, false, "clusterNames: [a, b]", "onFailure: Rollback")
	x.after(0, "a=2/2×good-0 b=2/2×good-0")
	x.changeVersion(version{image: "crashing-1"})
	x.after(time.Hour, "a=2/2×good-0 b=2/2×good-0", "RolledBack")
	x.loseHistory(len(x.history))
	x.edit(func(m *manifest) { m.placement = nil })
	x.after(time.Hour, "a=2/2×good-0 b=2/2×good-0", "RolledBack", "No new replicas go to c")
	x.changeVersion(version{image: "good-2"})
	x.scale(6)
	x.after(time.Minute, "a=2/2×good-2 b=2/2×good-2 c=2/2×good-2", "Complete")
}

func TestAScaleDownTakesUnreadyReplicasFirst(t *testing.T) {
	for sick, want := range map[string]string{"a": "b=1/1×good-0", "b": "a=1/1×good-0"} {
		t.Run(sick, func(t *testing.T) {
			x := newExample(t, 8, false, "clusterNames: [a, b]", "")
			x.cluster(sick).sickness = noPulls
			x.pass(time.Hour)
			x.scale(1)
			x.after(time.Hour, want)
		})
	}
}

func TestAStalledWorkloadStillScalesMovesAndFailsOver(t *testing.T) {
	for _, mistake := range []mistake{badOverride, badPlacement} {
		t.Run(string(mistake), func(t *testing.T) {
			x := newExample(t, 6, false, "", "")
			x.after(0, twoEach)
			x.edit(func(m *manifest) { m.mistake, m.image = mistake, "good-1" })
			x.cut(x.cluster("b"))
			x.after(time.Hour, "a=3/3×good-0 b=2/2×good-0 c=3/3×good-0", "InvalidSpec", "FailedOver", "last valid revision")
			x.heal(x.cluster("b"))
			x.scale(8)
			x.cluster("a").edit(func(rc *v1alpha1.RemoteCluster) { rc.Spec.Taints = drain })
			x.after(time.Hour, "b=4/4×good-0 c=4/4×good-0", "InvalidSpec")
		})
	}
}

func TestALongDomainLeavesOutOnlyItsCluster(t *testing.T) {
	x := newExample(t, 6, true, "", "")
	x.cluster("b").Spec.ClusterDomain = longDomain
	x.after(0, "a=3/3×good-0 c=3/3×good-0", "Ready", "No new replicas go to b")
}

func TestAShareSpillsFromAStoppedSchedulerButNotForFailedPulls(t *testing.T) {
	x := newExample(t, 6, false, "", "")
	x.cluster("a").sickness, x.cluster("b").sickness = noScheduler, noPulls
	x.after(time.Minute, "a=0/2×good-0 b=0/2×good-0 c=2/2×good-0", "Failing")
	x.after(3*time.Minute, "b=0/3×good-0 c=3/3×good-0", "Spilled")
}

func TestMaxClustersChoosesAClusterThatFits(t *testing.T) {
	x := newExample(t, 3, false, "maxClusters: 1, preferences: [{clusterNames: [a], weight: 3}, {clusterNames: [b], weight: 2}]", "")
	x.cluster("a").sickness = quotaOfOne
	x.after(time.Minute, "a=1/3×good-0")
	x.after(time.Hour, "b=3/3×good-0", "Ready")
}

func TestReplicasFollowNewRequestsUnderPacked(t *testing.T) {
	x := newExample(t, 4, false, "strategy: Packed, preferences: [{clusterNames: [a]}]", "")
	x.after(0, "a=4/4×good-0")
	x.changeVersion(version{image: "slow-1", big: true})
	x.after(time.Minute, "a=4/4×good-0 c=0/1×slow-1", "can't go to a", "One extra replica tries it on c")
	x.after(slowStart, "a=3/3×good-0 c=1/4×slow-1", "Moving")
	x.after(slowStart, "c=4/4×slow-1", "Complete")
}

func TestAClusterThatIsNotNeededIsNotCalledFull(t *testing.T) {
	x := newExample(t, 8, false, "strategy: Packed, preferences: [{clusterNames: [c]}]", "")
	x.after(0, "c=8/8×good-0")
	if _, d, _ := x.decide(x.request(), hubReader{x.world}, true); d.Plan.Reasons["a"] != "the other clusters take all the replicas" {
		t.Errorf("a gets no replica because %s", d.Plan.Reasons["a"])
	}
}

func TestANamedClusterThatRefusesIsMentioned(t *testing.T) {
	x := newExample(t, 2, false, "clusterNames: [a, b]", "")
	x.edit(func(m *manifest) { m.privileged = true })
	x.after(0, "a=2/2×good-0", "Ready", "No new replicas go to b", "spec.privilegedNamespaces")
}

const approveProd = "stages: [{name: canary, clusterNames: [a]}, {name: prod, requireApproval: true}]"

func TestARebuiltHubTakesNoCanaryForApproved(t *testing.T) {
	x := newExample(t, 6, false, "", approveProd)
	x.after(0, twoEach)
	x.changeVersion(version{image: "good-1"})
	x.after(time.Minute, "a=2/2×good-1 b=2/2×good-0 c=2/2×good-0")
	x.edit(func(m *manifest) { m.image = "good-0" })
	x.rebuild()
	x.after(time.Minute, twoEach)
	x.changeVersion(version{image: "good-1"})
	x.after(time.Hour, "a=2/2×good-1 b=2/2×good-0 c=2/2×good-0", "AwaitingApproval")
}

func TestHistoryThatIsLostDuringAStall(t *testing.T) {
	for image, want := range map[string]string{"good-1": "a=2/2×good-1 b=2/2×good-1 c=2/2×good-1", "crashing-1": twoEach} {
		t.Run(image, func(t *testing.T) {
			x := newExample(t, 6, false, "", "onFailure: Rollback")
			x.after(0, twoEach)
			x.changeVersion(version{image: image})
			x.after(time.Hour, want)
			x.edit(func(m *manifest) { m.mistake = badOverride })
			x.after(0, want, "InvalidSpec")
			x.loseHistory(1)
			x.after(time.Minute, want)
			x.edit(func(m *manifest) { m.mistake = noMistake })
			x.after(0, want)
		})
	}
}

func TestARejectedEditDoesNotResumeTheRevisionBeforeIt(t *testing.T) {
	x := newExample(t, 6, false, "", "")
	x.after(0, twoEach)
	x.setRollout("paused: true")
	x.changeVersion(version{image: "good-1"})
	x.after(0, twoEach, "Paused")
	x.edit(func(m *manifest) { m.image, m.rollout, m.mistake = "good-2", nil, badOverride })
	x.after(time.Hour, twoEach, "InvalidSpec", "Paused")
}

func TestACopyThatCannotBeUpdatedStays(t *testing.T) {
	x := newExample(t, 2, false, "strategy: Duplicated", "")
	x.after(0, twoEach)
	x.changeVersion(version{image: "good-1", privileged: true})
	x.after(time.Hour, "a=2/2×good-1 b=2/2×good-0 c=2/2×good-0", "RolloutHalted", "can't go to b, c", "out of spec.placement")
}

func TestAnEditDoesNotCancelASpill(t *testing.T) {
	x := newExample(t, 6, false, "", "")
	x.cluster("b").sickness = noScheduler
	x.after(time.Minute, "a=2/2×good-0 b=0/2×good-0 c=2/2×good-0")
	x.changeVersion(version{image: "good-1"})
	x.after(4*time.Minute, "a=3/3×good-1 c=3/3×good-1", "Complete")
}

func TestEvictionsRestartASoakAndFailNothing(t *testing.T) {
	x := newExample(t, 6, false, "", "onFailure: Rollback, "+canaryA)
	x.after(0, twoEach)
	x.changeVersion(version{image: "good-1"})
	for range 3 {
		x.after(40*time.Minute, "a=2/2×good-1 b=2/2×good-0 c=2/2×good-0", "Soaking")
		x.cluster("a").evict()
	}
	x.after(2*time.Hour, "a=2/2×good-1 b=2/2×good-1 c=2/2×good-1", "Complete")
}

func TestMaxClustersMovesNoShareThatRunsInFull(t *testing.T) {
	x := newExample(t, 2, false, "maxClusters: 1, preferences: [{clusterNames: [a], weight: 2, maxReplicas: 2}]", "")
	x.after(0, "a=2/2×good-0")
	x.scale(3)
	x.after(time.Hour, "a=2/2×good-0", "Unplaced")
}

func TestAScaleDownDoesNotFailASlowUpdate(t *testing.T) {
	x := newExample(t, 9, false, "clusterNames: [a, c]", "progressDeadlineSeconds: 300, onFailure: Rollback")
	x.after(0, "a=4/4×good-0 c=5/5×good-0")
	x.changeVersion(version{image: "slow-1"})
	x.pass(6 * time.Minute)
	x.scale(6)
	x.after(time.Hour, "a=3/3×slow-1 c=3/3×slow-1")
}

func TestARevisionIsTriedWhereAnEarlierOneDidNotFit(t *testing.T) {
	x := newExample(t, 3, false, "", "")
	x.changeVersion(version{image: "good-1", big: true})
	x.after(time.Hour, "c=3/3×good-1")
	x.changeVersion(version{image: "good-2", privileged: true})
	x.after(5*time.Minute, "a=3/3×good-2")
}

func TestARetryThatGetsNoReplicaHoldsNoRolloutUp(t *testing.T) {
	x := newExample(t, 3, false, "strategy: Capacity, maxClusters: 1", "")
	for _, c := range x.clusters {
		c.sickness = quotaOfOne
	}
	x.after(time.Hour, "a=1/1×good-0 b=1/1×good-0 c=1/1×good-0")
	x.changeVersion(version{image: "good-1"})
	x.after(time.Hour, "a=1/1×good-1 b=1/1×good-1 c=1/1×good-1")
}

func TestARollbackStopsNoCopyThatCannotReturn(t *testing.T) {
	x := newExample(t, 1, false, "strategy: Duplicated", "onFailure: Rollback, maxConcurrent: 3")
	x.after(0, "a=1/1×good-0 b=1/1×good-0 c=1/1×good-0")
	x.changeVersion(version{image: "good-1", privileged: true})
	x.after(time.Minute, "a=1/1×good-1 b=1/1×good-0 c=1/1×good-0")
	x.cluster("a").sickness = noPulls
	x.changeVersion(version{image: "good-2"})
	x.pass(time.Hour)
	x.cluster("a").sickness = healthy
	x.after(time.Hour, "a=1/1×good-1 b=1/1×good-2 c=1/1×good-2", "can't return to revision")
}
