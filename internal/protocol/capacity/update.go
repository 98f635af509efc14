package capacity

import (
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// FitsInPlaceOf reports whether p fits wherever old does, as far as requests and taints go. NodeSelector.Covers tells the rest.
func (p Pod) FitsInPlaceOf(old Pod) bool {
	return old.Requests.podsThatFit(p.Requests) > 0 && !slices.ContainsFunc(old.Tolerations, func(t corev1.Toleration) bool {
		return !slices.ContainsFunc(p.Tolerations, func(u corev1.Toleration) bool { return u.MatchToleration(&t) })
	})
}

// FitInPlaceOf returns at most how many such pods fit once that many old pods have gone. A report doesn't say
// which nodes the old pods are on, so this assumes the best. Where it finds no room, an update would fail.
func (r *Free) FitInPlaceOf(pod, old Pod, oldPods int64) int64 {
	if pod.Nodes.Match(r.labels) == MatchNone {
		return 0
	}
	released := Amounts{}
	for name, n := range old.Requests {
		released[name] = min(n, maxAmount/max(1, oldPods)) * oldPods
	}
	total := Decode(r.report.Free)
	total.add(released)
	inTotal := total.podsThatFit(pod.Requests)

	// Release 1's agents report neither the number of nodes nor their size.
	largest, unlisted := Decode(r.report.MaxNodeAllocatable), int64(r.report.SchedulableNodes)
	if unlisted == 0 {
		if largest = total; len(r.shapes) == 0 {
			return inTotal
		}
	}
	var byNode int64
	for _, s := range r.shapes {
		if old.Nodes.matches(r.labels.Keys, s.labels) {
			s.free = maps.Clone(s.free)
			s.free.add(released)
		}
		byNode += s.nodes * min(r.podsThatFit(s, pod), largest.podsThatFit(pod.Requests))
		unlisted -= s.nodes
	}
	// A node that is at its limit of pods is in no shape.
	return min(inTotal, byNode+max(0, unlisted)*largest.podsThatFit(pod.Requests))
}

// FitIfEmpty returns at most how many such pods would fit if the cluster ran no other pod.
func (r *Free) FitIfEmpty(pod Pod) int64 {
	if pod.Nodes.Match(r.labels) == MatchNone {
		return 0
	}
	nodes := int64(r.report.SchedulableNodes)
	if nodes == 0 {
		// The agent is release 1's, or can't watch the nodes.
		return math.MaxInt32
	}
	return min(Decode(r.report.Allocatable).podsThatFit(pod.Requests), nodes*Decode(r.report.MaxNodeAllocatable).podsThatFit(pod.Requests))
}
