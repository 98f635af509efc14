package cache

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

const (
	byWorkload          = "workload"
	byOwner             = "owner"
	byWorkloadNamespace = "workloadNamespace"
	byLooseLabel        = "looseLabel"
)

// Pods and AppliedBundles are looked up for each event of any pod, so they have an informer's own indexes.
// controller-runtime's store each key twice, and copy what they find. Each key starts with a workload's namespace.
var (
	podIndexes = toolscache.Indexers{
		byWorkload: indexOf(func(pod *corev1.Pod) []string { return within(pod.Namespace, indexKeys(workloadKey(pod.Labels))) }),
		byOwner:    indexOf(func(pod *corev1.Pod) []string { return within(pod.Namespace, podOwners(pod)) }),
	}
	appliedBundleIndexes = toolscache.Indexers{
		byWorkloadNamespace: indexOf(func(a *v1alpha1.AppliedBundle) []string { return within(a.Spec.Workload.Namespace, []string{""}) }),
		byLooseLabel:        indexOf(func(a *v1alpha1.AppliedBundle) []string { return within(a.Spec.Workload.Namespace, looseLabel(a)) }),
		byOwner: indexOf(func(a *v1alpha1.AppliedBundle) []string {
			return within(a.Spec.Workload.Namespace, inventoryPodOwners(a))
		}),
	}
)

func indexOf[T any](keysOf func(*T) []string) toolscache.IndexFunc {
	return func(item any) ([]string, error) {
		if obj, ok := unpacked(item).(*T); ok {
			return keysOf(obj), nil
		}
		return nil, nil
	}
}

// within changes keys.
func within(namespace string, keys []string) []string {
	for i, key := range keys {
		keys[i] = namespace + "/" + key
	}
	return keys
}

// workloadKey is empty for labels that name no workload.
func workloadKey(set map[string]string) string {
	kind, name := set[v1alpha1.LabelKind], set[v1alpha1.LabelName]
	if kind == "" || name == "" {
		return ""
	}
	return kind + "/" + name
}

// selectorKey is empty for a loose selector: one that may match pods of any workload, or of none.
func selectorKey(s *metav1.LabelSelector) string {
	if s == nil {
		return ""
	}
	return workloadKey(s.MatchLabels)
}

// looseLabel returns one of the labelKeys of all that an AppliedBundle selects, unless it selects by its own workload's name.
func looseLabel(a *v1alpha1.AppliedBundle) []string {
	switch s := a.Spec.Observe.Selector; {
	case s == nil || selectorKey(s) == workloadKey(names.PodLabels(a.Spec.Workload)):
		return nil
	case len(s.MatchLabels) == 0:
		return []string{""}
	default:
		key := slices.Min(slices.Collect(maps.Keys(s.MatchLabels)))
		return []string{key + "=" + s.MatchLabels[key]}
	}
}

// labelKeys has a key for each label, and "" for selectors that require none.
func labelKeys(set map[string]string) []string {
	keys := append(make([]string, 0, len(set)+1), "")
	for key, value := range set {
		keys = append(keys, key+"="+value)
	}
	return keys
}
