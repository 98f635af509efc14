package capacity

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// maxPods is more than any workload has. Counts stop there, so that no report can overflow them.
const maxPods = 1_000_000

// Pod is what fit depends on. Node selectors and affinity aren't part of it, since a report has no
// node labels.
type Pod struct {
	Requests    Amounts
	Tolerations []corev1.Toleration
}

// PodOf reads a pod's spec or template.
func PodOf(spec *corev1.PodSpec) Pod {
	return Pod{Requests: Requests(spec), Tolerations: spec.Tolerations}
}

// Free is a report, less what has been set aside since.
type Free struct {
	shapes []shape
}

type shape struct {
	nodes  int64
	free   Amounts
	taints []v1alpha1.NodeTaint
}

// FreeOf reads a report.
func FreeOf(report *v1alpha1.Capacity) *Free {
	r := &Free{}
	for _, s := range report.NodeShapes {
		r.shapes = append(r.shapes, shape{int64(s.Nodes), decode(s.Free), s.Taints})
	}
	return r
}

// Fit returns how many such pods fit, node by node.
func (r *Free) Fit(pod Pod) int64 {
	var pods int64
	for _, s := range r.shapes {
		pods += s.nodes * s.holds(pod)
	}
	return min(pods, maxPods)
}

// Reserve sets room aside for pods, as far as they fit. Like the scheduler, it starts with the
// roomiest nodes, and spreads the pods over a shape's nodes.
func (r *Free) Reserve(pod Pod, pods int64) {
	slices.SortStableFunc(r.shapes, func(a, b shape) int { return int(b.holds(pod) - a.holds(pod)) })
	for i := range len(r.shapes) {
		s := &r.shapes[i]
		taken := min(pods, s.nodes*s.holds(pod))
		if taken <= 0 {
			continue
		}
		pods -= taken
		s.free.take(pod.Requests, taken/s.nodes)
		if fuller := taken % s.nodes; fuller > 0 {
			s.nodes -= fuller
			free := maps.Clone(s.free)
			free.take(pod.Requests, 1)
			r.shapes = append(r.shapes, shape{fuller, free, s.taints})
		}
	}
}

func (s shape) holds(pod Pod) int64 {
	for _, taint := range s.taints {
		if !slices.ContainsFunc(pod.Tolerations, func(t corev1.Toleration) bool { return tolerates(t, taint) }) {
			return 0
		}
	}
	return s.free.holds(pod.Requests)
}

// tolerates leaves the comparisons Lt and Gt to the spoke's scheduler, and lets them pass.
func tolerates(t corev1.Toleration, taint v1alpha1.NodeTaint) bool {
	byValue := t.Operator == "" || t.Operator == corev1.TolerationOpEqual
	return (t.Effect == "" || string(t.Effect) == taint.Effect) && (t.Key == "" || t.Key == taint.Key) && (!byValue || t.Value == taint.Value)
}
