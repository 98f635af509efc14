package simulated

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
	"github.com/flotilla-fleet/flotilla/test/fleet/kubelet"
)

const (
	nodes = 3
	// Every pod requests these.
	podMilliCPUs, podMemoryBytes = 10, 64 << 20
)

func nodeName(cluster string, i int) string { return fmt.Sprintf("%s-node-%d", cluster, i%nodes) }

// stateOf is the report on a Bundle that has been applied.
func stateOf(cluster string, b *v1alpha1.Bundle) v1alpha1.BundleStatus {
	n, revision := b.Spec.Replicas, b.Spec.Revision
	if b.Spec.Remove {
		return v1alpha1.BundleStatus{ObservedGeneration: b.Generation, Revision: revision, Removed: true}
	}
	state := v1alpha1.BundleStatus{
		ObservedGeneration: b.Generation, Revision: revision, ProvenRevision: revision, Ready: true,
		ResourceCount: n, Replicas: n, ReadyReplicas: n, UpdatedReplicas: n, ScheduledReplicas: n,
		Resources: []v1alpha1.AppliedResource{{APIVersion: "apps/v1", Kind: "Deployment", Name: b.Spec.Workload.Name, UID: b.UID}},
	}
	for i := range int(min(n, 20)) {
		state.PodStatuses = append(state.PodStatuses, v1alpha1.PodSummary{
			Name: fmt.Sprintf("%s-%s-%05d", b.Spec.Workload.Name, revision, i), Ready: true, Phase: string(corev1.PodRunning), Node: nodeName(cluster, i),
		})
	}
	return state
}

// capacity goes through the real agent's tally, with every pod the same size.
func (a *Agent) capacity() v1alpha1.Capacity {
	tally := capacity.NewTally()
	for i := range nodes {
		node := kubelet.Node(nodeName(a.Name, i))
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		tally.AddNode(node)
	}
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
		corev1.ResourceCPU: *resource.NewMilliQuantity(podMilliCPUs, resource.DecimalSI), corev1.ResourceMemory: *resource.NewQuantity(podMemoryBytes, resource.BinarySI),
	}}}}}}
	a.mu.Lock()
	defer a.mu.Unlock()
	var placed int
	for bundle, pods := range a.pods {
		for range pods {
			pod.Spec.NodeName = nodeName(a.Name, placed)
			tally.AddPod(pod, bundle)
			placed++
		}
	}
	if a.occupied > 0 {
		pod.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = *resource.NewQuantity(a.occupied, resource.DecimalSI)
		pod.Spec.NodeName = nodeName(a.Name, 0)
		tally.AddPod(pod, "")
	}
	return tally.Report()
}
