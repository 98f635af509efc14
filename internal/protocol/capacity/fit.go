package capacity

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// maxPods is more than any workload has. Counts are capped at it, so that no report can overflow them.
const maxPods = 1_000_000

// Pod is the part of a pod that decides where it fits.
type Pod struct {
	Requests    Amounts
	Tolerations []corev1.Toleration
	Nodes       NodeSelector
}

// PodOf reads a pod's spec or template.
func PodOf(spec *corev1.PodSpec) Pod {
	return Pod{Requests: Requests(spec), Tolerations: slices.Concat(spec.Tolerations, admittedTolerations(spec)), Nodes: NodeSelectorOf(spec)}
}

// admittedTolerations are those that the admission plugin ExtendedResourceToleration adds, as on GKE and EKS: one for
// each extended resource that the pod names. No API says whether a cluster has the plugin. Without it, the replicas spill.
func admittedTolerations(spec *corev1.PodSpec) (tolerations []corev1.Toleration) {
	named := corev1.ResourceList{}
	for _, c := range withRequests(slices.Concat(spec.InitContainers, spec.Containers)) {
		maps.Copy(named, c.Resources.Requests)
	}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		if key := string(name); strings.Contains(key, "/") && !strings.Contains(key, corev1.ResourceDefaultNamespacePrefix) {
			tolerations = append(tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
		}
	}
	return tolerations
}

// Free is the free capacity in a report, less what has been reserved since.
type Free struct {
	report *v1alpha1.Capacity
	shapes []shape
	labels v1alpha1.NodeLabelReport
}

// shape is a number of nodes that each have the same free resources, taints and labels.
type shape struct {
	nodes  int64
	free   Amounts
	taints []v1alpha1.NodeTaint
	labels []v1alpha1.NodeLabel
}

// FreeOf reads a report.
func FreeOf(report *v1alpha1.Capacity) *Free {
	r := &Free{report: report, labels: NodeLabelsOf(report)}
	for _, s := range report.NodeShapes {
		r.shapes = append(r.shapes, shape{int64(s.Nodes), Decode(s.Free), s.Taints, s.Labels})
	}
	return r
}

// Fit returns how many such pods fit, node by node.
func (r *Free) Fit(pod Pod) int64 {
	if pod.Nodes.Match(r.labels) != MatchSchedulable {
		// A shape with mixed labels would seem to match.
		return 0
	}
	var pods int64
	for _, s := range r.shapes {
		pods += s.nodes * r.podsThatFit(s, pod)
	}
	return min(pods, maxPods)
}

// Reserve subtracts the requests of that many pods, as far as they fit. Like the scheduler, it starts with the
// nodes that have the most free capacity, and spreads the pods over the nodes of a shape.
func (r *Free) Reserve(pod Pod, pods int64) {
	slices.SortStableFunc(r.shapes, func(a, b shape) int { return int(r.podsThatFit(b, pod) - r.podsThatFit(a, pod)) })
	for i := range len(r.shapes) {
		s := &r.shapes[i]
		taken := min(pods, s.nodes*r.podsThatFit(*s, pod))
		if taken <= 0 {
			continue
		}
		pods -= taken
		s.free.take(pod.Requests, taken/s.nodes)
		if fuller := taken % s.nodes; fuller > 0 {
			s.nodes -= fuller
			free := maps.Clone(s.free)
			free.take(pod.Requests, 1)
			r.shapes = append(r.shapes, shape{fuller, free, s.taints, s.labels})
		}
	}
}

// podsThatFit returns how many such pods fit on each node of a shape.
func (r *Free) podsThatFit(s shape, pod Pod) int64 {
	if !pod.Nodes.matches(r.labels.Keys, s.labels) {
		return 0
	}
	for _, taint := range s.taints {
		if !slices.ContainsFunc(pod.Tolerations, func(t corev1.Toleration) bool { return tolerates(t, taint) }) {
			return 0
		}
	}
	return s.free.podsThatFit(pod.Requests)
}

// tolerates treats the operators Lt and Gt as matching, and leaves the comparison to the spoke's scheduler.
func tolerates(t corev1.Toleration, taint v1alpha1.NodeTaint) bool {
	byValue := t.Operator == "" || t.Operator == corev1.TolerationOpEqual
	return (t.Effect == "" || string(t.Effect) == taint.Effect) && (t.Key == "" || t.Key == taint.Key) && (!byValue || t.Value == taint.Value)
}
