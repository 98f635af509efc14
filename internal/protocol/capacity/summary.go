package capacity

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

const (
	// maxNodes and maxTaintKey are the schema's bounds.
	maxNodes    = 100_000
	maxTaintKey = 128
)

// Tally builds a cluster's capacity report. Add all nodes first, then the pods.
type Tally struct {
	nodes       map[string]*shape
	allocatable Amounts
	largest     Amounts
	counted     map[string]int
	// keys are the node labels to report, and labelSets has them for every node, schedulable or not.
	keys      []string
	labelSets []v1alpha1.NodeLabelSet
	// orphans is by namespace.
	orphans map[string]Amounts
}

// NewTally returns an empty Tally. labelKeys are the RemoteCluster's spec.nodeLabelKeys.
func NewTally(labelKeys ...string) *Tally {
	keys := slices.Clone(standardKeys)
	for _, key := range labelKeys {
		if !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return &Tally{nodes: map[string]*shape{}, allocatable: Amounts{}, largest: Amounts{}, counted: map[string]int{}, keys: keys, orphans: map[string]Amounts{}}
}

// AddNode notes a node's labels, and counts its resources if it is ready and not cordoned.
func (t *Tally) AddNode(node *corev1.Node) {
	ready := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	set := v1alpha1.NodeLabelSet{Labels: labelsOf(node, t.keys), Schedulable: ready && !node.Spec.Unschedulable}
	if t.labelSets = append(t.labelSets, set); set.Schedulable {
		free := AmountsOf(node.Status.Allocatable)
		t.allocatable.add(free)
		for name, n := range free {
			t.largest[name] = max(t.largest[name], n)
		}
		t.nodes[node.Name] = &shape{1, free, taintsOf(node), set.Labels}
	}
}

// AddPod subtracts a pod's requests from its node. bundle names the Bundle that the pod belongs to, if any.
func (t *Tally) AddPod(pod *corev1.Pod, bundle string) {
	if pod.Spec.NodeName == "" || finished(pod) {
		return
	}
	// A terminating pod still uses its node, but isn't counted for its Bundle: its replacement will need capacity too.
	if bundle != "" && pod.DeletionTimestamp == nil {
		t.counted[bundle]++
	}
	if node := t.nodes[pod.Spec.NodeName]; node != nil {
		node.free.take(Requests(&pod.Spec), 1)
	}
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Report returns the capacity report. Equal clusters give equal reports.
func (t *Tally) Report() v1alpha1.Capacity {
	free := Amounts{}
	var open []shape
	for _, name := range slices.Sorted(maps.Keys(t.nodes)) {
		node := t.nodes[name]
		free.add(node.free)
		if node.free[corev1.ResourcePods] > 0 {
			open = append(open, *node)
		}
	}
	report := v1alpha1.Capacity{
		Allocatable: t.allocatable.encode(), Free: free.encode(), Counted: encodeCounted(t.counted),
		SchedulableNodes: int32(min(len(t.nodes), maxNodes)), MaxNodeAllocatable: t.largest.encode(),
		NodeLabels: labelReportOf(t.labelSets, t.keys), OrphanRequests: encodeOrphans(t.orphans),
	}
	for _, s := range condense(open, free, report.NodeLabels) {
		report.NodeShapes = append(report.NodeShapes, v1alpha1.NodeShape{Nodes: int32(min(s.nodes, maxNodes)), Free: s.free.encode(), Taints: s.taints, Labels: s.labels})
	}
	return report
}

func taintsOf(node *corev1.Node) []v1alpha1.NodeTaint {
	var taints []v1alpha1.NodeTaint
	for _, t := range node.Spec.Taints {
		if t.Effect != corev1.TaintEffectPreferNoSchedule && len(t.Key) <= maxTaintKey {
			taints = append(taints, v1alpha1.NodeTaint{Key: t.Key, Value: t.Value, Effect: string(t.Effect)})
		}
	}
	slices.SortFunc(taints, func(a, b v1alpha1.NodeTaint) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Effect, b.Effect))
	})
	return taints[:min(len(taints), v1alpha1.MaxShapeTaints)]
}
