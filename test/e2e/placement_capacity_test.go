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
)

// gpu is a resource that only this story asks for, so that tests of capacity can share the fleet.
func (s *story) gpu() string { return "example.com/gpu-" + s.ns }

func (s *story) withGPU() string {
	return fmt.Sprintf("image: v1, resources: {limits: {%s: 1}}", s.gpu())
}

func (s *story) nodes(spoke string) []corev1.Node {
	s.Helper()
	var list corev1.NodeList
	s.must(s.spoke(spoke).List(s.ctx, &list))
	return list.Items
}

// offer gives one node of each spoke that many GPUs, and waits until the hub knows.
func (s *story) offer(gpus shares) {
	s.Helper()
	for spoke, n := range gpus {
		set := func(amount string) {
			patch := fmt.Appendf(nil, `{"status":{"capacity":{%q:%s},"allocatable":{%[1]q:%s}}}`, s.gpu(), amount)
			s.must(s.spoke(spoke).Status().Patch(s.ctx, &s.nodes(spoke)[0], client.RawPatch(types.MergePatchType, patch)))
		}
		s.Cleanup(func() { set("null") })
		set(fmt.Sprintf(`"%d"`, n))
	}
	for spoke, n := range gpus {
		s.eventually(spoke+" reports its GPUs", func() error {
			return equal(slices.Contains(s.cluster(spoke).Status.Allocatable.Other, v1alpha1.ResourceAmount{Name: s.gpu(), Amount: int64(n)}), true)
		})
	}
}

func TestTwentyWorkloadsAtOnceShareFourSlots(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.offer(shares{eu1: 2, eu2: 2})
	var manifests string
	for i := range 20 {
		manifests += fmt.Sprintf("---\n{kind: Runner, metadata: {name: w%d}, spec: {%s, placement: {strategy: Capacity}}}\n", i, s.withGPU())
	}
	bundles := record[*v1alpha1.Bundle](s, s.hub, &v1alpha1.BundleList{}, client.MatchingLabels{v1alpha1.LabelNamespace: s.ns})
	s.apply(manifests)

	awaitFour := func(waiting int) (running []string) {
		s.Helper()
		s.eventually("four run and the others say why not", func() error {
			var list v1alpha1.RunnerList
			s.must(s.hub.List(s.ctx, &list, client.InNamespace(s.ns)))
			var unplaced int
			running = nil
			for _, r := range list.Items {
				if r.Status.ReadyReplicas == 1 {
					running = append(running, r.Name)
				} else if is(r.Status.Conditions, v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonUnplaced, "no node has room") == nil {
					unplaced += int(r.Status.UnplacedReplicas)
				}
			}
			return errors.Join(equal(len(running), 4), equal(unplaced, waiting))
		})
		// The next reports mustn't let any more in.
		s.awaitBeats(eu1, 1)
		s.awaitBeats(eu2, 1)
		return running
	}
	s.workload("Runner", awaitFour(16)[0]).delete()
	awaitFour(15)

	ever := map[types.UID]bool{}
	for _, b := range bundles() {
		ever[b.UID] = true
	}
	s.must(equal(len(ever), 5))
}

func TestFitIsJudgedByNodeAndNotByCluster(t *testing.T) {
	s := begin(t)
	s.openNamespace(eu1)
	s.Cleanup(func() { s.must(s.spoke(eu1).DeleteAllOf(s.ctx, &corev1.Pod{}, client.InNamespace(s.ns))) })
	for _, node := range s.nodes(eu1) {
		s.applyOn(eu1, fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s}, "+
			"spec: {nodeName: %[1]s, containers: [{name: c, image: v1, resources: {requests: {cpu: 28}}}]}}", node.Name))
	}
	s.eventually("the nodes have up to 4 CPUs free each, and more than 8 together", func() error {
		free := s.cluster(eu1).Status.Free.MilliCPU
		return equal(free, max(8001, min(free, 12_000)))
	})

	w := s.create("Runner", "w", "image: v1, resources: {requests: {cpu: 8}}, placement: {strategy: Packed, preferences: [{clusterNames: [eu-1]}], clusterNames: [eu-1]}")
	w.awaitCondition(v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonUnplaced, "eu-1: no node has room")
	w.edit("placement: {clusterNames: [eu-1, eu-2]}")
	w.awaitReady(shares{eu2: 1})
}

func TestPackedOverflowsAndGivesUpTheLastClusterFirst(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.offer(shares{us1: 3, eu2: 5})
	w := s.create("Runner", "w", s.withGPU()+", replicas: 2, placement: {strategy: Packed, preferences: [{clusterNames: [us-1]}, {clusterNames: [eu-2]}]}")
	w.awaitReady(shares{us1: 2})
	for _, step := range []shares{{us1: 3, eu2: 2}, {us1: 3, eu2: 1}, {us1: 2}} {
		w.edit(fmt.Sprint("replicas: ", step[us1]+step[eu2]))
		w.awaitReady(step)
	}

	// What runs stays where it is, until a rebalance.
	w.edit("placement: {preferences: [{clusterNames: [eu-2]}]}")
	w.awaitReady(shares{us1: 2})
	w.annotate(v1alpha1.AnnotationRebalance, "now")
	s.must(equal(w.awaitReady(shares{eu2: 2}).ObservedRebalance, "now"))
}

func TestAWorkloadReturnsToTheClusterThatItsOwnPodsFill(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.offer(shares{eu1: 2})
	w := s.create("Runner", "w", s.withGPU()+", replicas: 2, placement: {strategy: Capacity}")
	w.awaitReady(shares{eu1: 2})
	s.awaitBeats(eu1, 2)
	pods, lost := w.podUIDs(), w.bundle(eu1)
	s.must(s.hub.Delete(s.ctx, lost))
	s.eventually("a new Bundle has taken over", func() error {
		b := &v1alpha1.Bundle{}
		return errors.Join(s.hub.Get(s.ctx, client.ObjectKeyFromObject(lost), b), equal(b.Spec.Supersedes != "", true))
	})
	w.awaitReady(shares{eu1: 2})
	s.must(equal(w.podUIDs(), pods))
}

func TestOnlyPodsWithNoRoomSpill(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.offer(shares{eu1: 1, eu2: 3})
	const placement = ", replicas: 4, placement: {clusterNames: [eu-1, eu-2], spill: {afterSeconds: 2}}"
	spills := s.create("Runner", "spills", s.withGPU()+placement)
	nowhere := s.create("Runner", "nowhere", "image: v1, resources: {requests: {cpu: 1000}}"+placement)
	crashes := s.create("Runner", "crashes", "image: crashing"+placement)

	spills.awaitReady(shares{eu1: 1, eu2: 3})
	spills.awaitEvent(v1alpha1.ReasonSpilled, "from eu-1")
	crashes.awaitProblem(eu1, "CrashLoopBackOff")
	nowhere.await("has no cluster left", func(status *v1alpha1.FleetStatus) error {
		return errors.Join(equal(status.UnplacedReplicas, 4), equal(status.Replicas, 4), equal(sharesOf(status)[eu1]+sharesOf(status)[eu2], 4),
			is(status.Conditions, v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonUnplaced, "couldn't schedule"))
	})
	pods := nowhere.podUIDs()
	s.awaitBeats(eu1, 4)
	s.must(errors.Join(equal(nowhere.podUIDs(), pods), crashes.neverReordered(eu1, eu2)))
}

func TestPodsThatAQuotaRefusesSpill(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.openNamespace(eu1)
	s.applyOn(eu1, "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {pods: 1}}}")
	s.eventually("the quota counts", func() error { return equal(len(get[corev1.ResourceQuota](s, s.spoke(eu1), "q").Status.Used), 1) })
	w := s.create("Runner", "w", "image: v1, replicas: 4, placement: {clusterNames: [eu-1, eu-2], spill: {afterSeconds: 1}}")
	w.awaitReady(shares{eu1: 1, eu2: 3})
}
