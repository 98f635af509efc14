package capacity

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// AddOrphanPod counts the pod of an orphan in that namespace. A pod that has no node yet counts too.
func (t *Tally) AddOrphanPod(pod *corev1.Pod, namespace string) {
	if finished(pod) || pod.DeletionTimestamp != nil {
		return
	}
	if t.orphans[namespace] == nil {
		t.orphans[namespace] = Amounts{}
	}
	t.orphans[namespace].add(Requests(&pod.Spec))
}

// encodeOrphans keeps the namespaces that have the largest fraction of any resource.
func encodeOrphans(byNamespace map[string]Amounts) (list []v1alpha1.NamespaceRequests) {
	total, fraction := Amounts{}, map[string]float64{}
	for _, requests := range byNamespace {
		total.add(requests)
	}
	for namespace, requests := range byNamespace {
		for name, n := range requests {
			fraction[namespace] = max(fraction[namespace], float64(n)/float64(total[name]))
		}
	}
	largest := slices.SortedFunc(maps.Keys(byNamespace), func(a, b string) int {
		return cmp.Or(cmp.Compare(fraction[b], fraction[a]), cmp.Compare(a, b))
	})
	largest = largest[:min(len(largest), v1alpha1.MaxOrphanRequests)]
	slices.Sort(largest)
	for _, namespace := range largest {
		list = append(list, v1alpha1.NamespaceRequests{Namespace: namespace, Requests: byNamespace[namespace].encode()})
	}
	return list
}
