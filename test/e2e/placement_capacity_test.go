package e2e

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// gpu is a resource that only this test asks for, so that tests of capacity can share the fleet.
func (e *testEnv) gpu() string { return "example.com/gpu-" + e.ns }

func (e *testEnv) withGPU() string {
	return fmt.Sprintf("image: v1, resources: {limits: {%s: 1}}", e.gpu())
}

func (e *testEnv) nodes(spoke string) []corev1.Node {
	e.Helper()
	var list corev1.NodeList
	e.Must(e.spoke(spoke).List(e.ctx, &list))
	return list.Items
}

// addGPUs gives one node of each spoke that many GPUs, and waits until the hub knows.
func (e *testEnv) addGPUs(gpus shares) {
	e.Helper()
	for spoke, n := range gpus {
		set := func(amount string) {
			patch := fmt.Appendf(nil, `{"status":{"capacity":{%q:%s},"allocatable":{%[1]q:%s}}}`, e.gpu(), amount)
			e.Must(e.spoke(spoke).Status().Patch(e.ctx, &e.nodes(spoke)[0], client.RawPatch(types.MergePatchType, patch)))
		}
		e.Cleanup(func() { set("null") })
		set(fmt.Sprintf(`"%d"`, n))
	}
	for spoke, n := range gpus {
		e.Eventually(spoke+" reports its GPUs", func() error {
			return check.Equal(slices.Contains(e.cluster(spoke).Status.Allocatable.Other, v1alpha1.ResourceAmount{Name: e.gpu(), Amount: int64(n)}), true)
		})
	}
}

func TestTwentyWorkloadsAtOnceShareFourSlots(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.addGPUs(shares{eu1: 2, eu2: 2})
	var manifests string
	for i := range 20 {
		manifests += fmt.Sprintf("---\n{kind: Runner, metadata: {name: w%d}, spec: {%s, placement: {strategy: Capacity}}}\n", i, e.withGPU())
	}
	bundles := record[*v1alpha1.Bundle](e, e.hub, &v1alpha1.BundleList{}, client.MatchingLabels{v1alpha1.LabelNamespace: e.ns})
	e.apply(manifests)

	awaitFour := func(waiting int) (running []string) {
		e.Helper()
		e.Eventually("four run and the others say why not", func() error {
			var list v1alpha1.RunnerList
			e.Must(e.hub.List(e.ctx, &list, client.InNamespace(e.ns)))
			var unplaced int
			running = nil
			for _, r := range list.Items {
				if r.Status.ReadyReplicas == 1 {
					running = append(running, r.Name)
				} else if hasCondition(r.Status.Conditions, v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonUnplaced, "no node has capacity") == nil {
					unplaced += int(r.Status.UnplacedReplicas)
				}
			}
			return errors.Join(check.Equal(len(running), 4), check.Equal(unplaced, waiting))
		})
		// The next reports mustn't let any more in.
		e.awaitHeartbeats(eu1, 1)
		e.awaitHeartbeats(eu2, 1)
		return running
	}
	e.workload("Runner", awaitFour(16)[0]).delete()
	awaitFour(15)

	ever := map[types.UID]bool{}
	for _, b := range bundles() {
		ever[b.UID] = true
	}
	e.Must(check.Equal(len(ever), 5))
}

func TestFitIsJudgedByNodeAndNotByCluster(t *testing.T) {
	e := newExclusiveEnv(t, sharedQueue)
	e.openNamespace(eu1)
	e.Cleanup(func() { e.Must(e.spoke(eu1).DeleteAllOf(e.ctx, &corev1.Pod{}, client.InNamespace(e.ns))) })
	for _, node := range e.nodes(eu1) {
		e.applyOn(eu1, fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s}, "+
			"spec: {nodeName: %[1]s, containers: [{name: c, image: v1, resources: {requests: {cpu: 28}}}]}}", node.Name))
	}
	e.Eventually("the nodes have up to 4 CPUs free each, and more than 8 together", func() error {
		free := e.cluster(eu1).Status.Free.MilliCPU
		return check.Equal(free, max(8001, min(free, 12_000)))
	})

	w := e.create("Runner", "w", "image: v1, resources: {requests: {cpu: 8}}, placement: {strategy: Packed, preferences: [{clusterNames: [eu-1]}], clusterNames: [eu-1]}")
	w.awaitCondition(v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonUnplaced, "eu-1: no node has capacity")
	w.edit("placement: {clusterNames: [eu-1, eu-2]}")
	w.awaitReady(shares{eu2: 1})
}

func TestPackedOverflowsAndGivesUpTheLastClusterFirst(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.addGPUs(shares{us1: 3, eu2: 5})
	w := e.create("Runner", "w", e.withGPU()+", replicas: 2, placement: {strategy: Packed, preferences: [{clusterNames: [us-1]}, {clusterNames: [eu-2]}]}")
	w.awaitReady(shares{us1: 2})
	for _, step := range []shares{{us1: 3, eu2: 2}, {us1: 3, eu2: 1}, {us1: 2}} {
		w.edit(fmt.Sprint("replicas: ", step[us1]+step[eu2]))
		w.awaitReady(step)
	}

	// What runs stays where it is, until a rebalance.
	w.edit("placement: {preferences: [{clusterNames: [eu-2]}]}")
	w.awaitReady(shares{us1: 2})
	w.annotate(v1alpha1.AnnotationRebalance, "now")
	e.Must(check.Equal(w.awaitReady(shares{eu2: 2}).ObservedRebalance, "now"))
}

func TestAWorkloadReturnsToTheClusterThatItsOwnPodsFill(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.addGPUs(shares{eu1: 2})
	w := e.create("Runner", "w", e.withGPU()+", replicas: 2, placement: {strategy: Capacity}")
	w.awaitReady(shares{eu1: 2})
	e.awaitHeartbeats(eu1, 2)
	pods, lost := w.requirePods(), w.bundle(eu1)
	e.Must(e.hub.Delete(e.ctx, lost))
	e.Eventually("a new Bundle has taken over", func() error {
		b := &v1alpha1.Bundle{}
		return errors.Join(e.hub.Get(e.ctx, client.ObjectKeyFromObject(lost), b), check.Equal(b.Spec.Supersedes != "", true))
	})
	w.awaitReady(shares{eu1: 2})
	e.Must(check.Equal(w.podUIDs(), pods))
}

func TestOnlyUnschedulablePodsSpill(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.addGPUs(shares{eu1: 1, eu2: 3})
	const placement = ", replicas: 4, placement: {clusterNames: [eu-1, eu-2], spill: {afterSeconds: 2}}"
	spills := e.create("Runner", "spills", e.withGPU()+placement)
	nowhere := e.create("Runner", "nowhere", "image: v1, resources: {requests: {cpu: 1000}}"+placement)
	crashes := e.create("Runner", "crashes", "image: crashing"+placement)

	spills.awaitReady(shares{eu1: 1, eu2: 3})
	spills.awaitEvent(v1alpha1.ReasonSpilled, "from eu-1")
	crashes.awaitProblem(eu1, "CrashLoopBackOff")
	nowhere.await("has no cluster left", func(status *v1alpha1.FleetStatus) error {
		return errors.Join(check.Equal(status.UnplacedReplicas, 4), check.Equal(status.Replicas, 4), check.Equal(sharesOf(status)[eu1]+sharesOf(status)[eu2], 4),
			hasCondition(status.Conditions, v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonUnplaced, "couldn't schedule"))
	})
	pods := nowhere.requirePods()
	e.awaitHeartbeats(eu1, 4)
	e.Must(check.Equal(nowhere.podUIDs(), pods), crashes.bundlesUnchanged(eu1, eu2))
}

func TestPodsThatAQuotaRefusesSpill(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.openNamespace(eu1)
	e.applyOn(eu1, "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {pods: 1}}}")
	e.Eventually("the quota counts", func() error { return check.Equal(len(get[corev1.ResourceQuota](e, e.spoke(eu1), "q").Status.Used), 1) })
	w := e.create("Runner", "w", "image: v1, replicas: 4, placement: {clusterNames: [eu-1, eu-2], spill: {afterSeconds: 1}}")
	w.awaitReady(shares{eu1: 1, eu2: 3})
}

// The fleet's API servers lack the admission plugin ExtendedResourceToleration.
func TestReplicasSpillFromTaintedGPUsThatNoAdmissionPluginOpens(t *testing.T) {
	e := newExclusiveEnv(t, sharedQueue)
	node := &e.nodes(eu1)[0]
	e.Cleanup(func() { e.patch(e.spoke(eu1), node, "{spec: {taints: null}}") })
	e.patch(e.spoke(eu1), node, fmt.Sprintf("{spec: {taints: [{key: %s, value: present, effect: NoSchedule}]}}", e.gpu()))
	e.addGPUs(shares{eu1: 2, eu2: 2})
	w := e.create("Runner", "w", e.withGPU()+", replicas: 2, placement: {strategy: Packed, preferences: [{clusterNames: [eu-1]}]}")
	w.awaitProblem(eu1, corev1.PodReasonUnschedulable, "untolerated taint")
	w.edit("placement: {spill: {afterSeconds: 1}}")
	w.awaitReady(shares{eu2: 2})
}
