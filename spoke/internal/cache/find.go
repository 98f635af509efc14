package cache

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/cached"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// Finder queries a cache of SpokeWatches. Its results are shared with the cache, and must not be changed.
type Finder struct {
	cache *Cache
}

// NewFinder returns a Finder for a spoke's cache.
func NewFinder(cache *Cache) Finder { return Finder{cache: cache} }

// GetAppliedBundle returns an AppliedBundle, or nil.
func (f Finder) GetAppliedBundle(ctx context.Context, name string) (*v1alpha1.AppliedBundle, error) {
	return cached.Get(ctx, f.cache, client.ObjectKey{Namespace: names.AgentNamespace, Name: name}, &v1alpha1.AppliedBundle{})
}

// ListLabelled returns the objects of a kind, in one namespace, that carry a Bundle's label.
func (f Finder) ListLabelled(ctx context.Context, kind Kind, namespace, bundle string) ([]client.Object, error) {
	return List(ctx, f.cache, kind, client.InNamespace(namespace), client.MatchingFields{byBundle: bundle}, client.UnsafeDisableDeepCopy)
}

// List lists objects of a kind.
func List(ctx context.Context, from client.Reader, kind Kind, opts ...client.ListOption) ([]client.Object, error) {
	list := kind.NewList()
	if err := from.List(ctx, list, opts...); err != nil {
		return nil, err
	}
	var objects []client.Object
	err := meta.EachListItem(list, func(item runtime.Object) error {
		if obj, ok := item.(client.Object); ok {
			objects = append(objects, obj)
		}
		return nil
	})
	return objects, err
}

// SecretCopies returns the agent's own copies of a Bundle's Secrets.
func (f Finder) SecretCopies(ctx context.Context, bundle string) ([]corev1.Secret, error) {
	var list corev1.SecretList
	err := f.cache.List(ctx, &list, client.InNamespace(names.AgentNamespace), client.MatchingFields{byBundle: bundle})
	return list.Items, err
}

// Pods returns the pods that an AppliedBundle observes.
func (f Finder) Pods(applied *v1alpha1.AppliedBundle) ([]corev1.Pod, error) {
	spec := &applied.Spec.BundleSpec
	if protocol.CarriesManifests(spec) {
		return f.inventoryPods(applied, true)
	}
	selector, err := selectorOf(spec)
	if err != nil || spec.Observe.Selector == nil {
		return nil, err
	}
	key := selectorKey(spec.Observe.Selector)
	if target := spec.ScaleTarget; key != "" && target != nil && target.Kind == "StatefulSet" {
		return f.statefulSetPods(spec.Workload.Namespace, selector, key)
	}
	if key != "" {
		return f.cache.podsBy(byWorkload, spec.Workload.Namespace, key, func(pod *corev1.Pod) bool { return selector.Matches(labels.Set(pod.Labels)) })
	}
	var pods []corev1.Pod
	err = f.cache.EachPod(spec.Workload.Namespace, selector, func(pod *corev1.Pod) { pods = append(pods, *pod) })
	return pods, err
}

// statefulSetPods includes the pods of a StatefulSet that is being replaced, although it may have had another selector.
func (f Finder) statefulSetPods(namespace string, selector labels.Selector, key string) ([]corev1.Pod, error) {
	return f.cache.podsBy(byWorkload, namespace, key, func(pod *corev1.Pod) bool {
		owner := metav1.GetControllerOfNoCopy(pod)
		return selector.Matches(labels.Set(pod.Labels)) || owner != nil && owner.Kind == "StatefulSet"
	})
}

// Services returns an AppliedBundle's own Services or, if it only observes, the Services that it selects.
func (f Finder) Services(ctx context.Context, applied *v1alpha1.AppliedBundle) ([]corev1.Service, error) {
	selector, err := selectorOf(&applied.Spec.BundleSpec)
	if err != nil {
		return nil, err
	}
	var match client.ListOption = client.MatchingFields{byBundle: applied.Name}
	if applied.Spec.Observe.Only {
		match = client.MatchingLabelsSelector{Selector: selector}
	}
	var list corev1.ServiceList
	err = f.cache.List(ctx, &list, client.InNamespace(applied.Spec.Workload.Namespace), match, client.UnsafeDisableDeepCopy)
	return list.Items, err
}

// selectorOf doesn't validate plain labels again for every event. The hub has validated them, and a bad label matches nothing.
func selectorOf(spec *v1alpha1.BundleSpec) (labels.Selector, error) {
	if s := spec.Observe.Selector; s != nil && len(s.MatchExpressions) == 0 {
		return labels.SelectorFromValidatedSet(s.MatchLabels), nil
	}
	return metav1.LabelSelectorAsSelector(spec.Observe.Selector)
}

// Warnings returns the Warning events about one object. They only add detail, so there are none while they can't be watched.
func (f Finder) Warnings(ctx context.Context, uid types.UID) ([]corev1.Event, error) {
	var list corev1.EventList
	err := f.cache.List(ctx, &list, client.MatchingFields{byInvolvedObject: string(uid)}, client.UnsafeDisableDeepCopy)
	return list.Items, IgnoreWatchError(err)
}

// EarlierWarnings returns the Warning events about earlier pods that had a pod's name.
func (f Finder) EarlierWarnings(ctx context.Context, pod *corev1.Pod) ([]corev1.Event, error) {
	var list corev1.EventList
	err := f.cache.List(ctx, &list, client.InNamespace(pod.Namespace), client.MatchingFields{byInvolvedPod: pod.Name}, client.UnsafeDisableDeepCopy)
	return slices.DeleteFunc(list.Items, func(e corev1.Event) bool { return e.InvolvedObject.UID == pod.UID }), IgnoreWatchError(err)
}

// BundlesObserving names the Bundles whose state a pod or Service may be part of.
func (f Finder) BundlesObserving(_ context.Context, obj client.Object) []string {
	set := obj.GetLabels()
	bundles := indexKeys(inspect.BundleOf(obj))
	if workloadKey(set) != "" {
		bundles = append(bundles, names.Bundle(v1alpha1.WorkloadReference{
			Kind: set[v1alpha1.LabelKind], Namespace: obj.GetNamespace(), Name: set[v1alpha1.LabelName],
		}))
	}
	if _, isPod := obj.(*corev1.Pod); isPod {
		for _, owner := range podOwners(obj) {
			bundles = append(bundles, f.BundlesContaining(obj.GetNamespace(), owner)...)
		}
	}
	selects := func(applied *v1alpha1.AppliedBundle) bool {
		selector, err := selectorOf(&applied.Spec.BundleSpec)
		return err == nil && selector.Matches(labels.Set(set))
	}
	for _, label := range labelKeys(set) {
		bundles = append(bundles, f.bundleNames(byLooseLabel, obj.GetNamespace(), label, selects)...)
	}
	return bundles
}

// BundlesInNamespace names the Bundles that use a namespace.
func (f Finder) BundlesInNamespace(_ context.Context, namespace client.Object) []string {
	return f.bundleNames(byWorkloadNamespace, namespace.GetName(), "", nil)
}

// bundleNames names the AppliedBundles that have a key in one of appliedBundleIndexes, and that keep accepts.
func (f Finder) bundleNames(index, namespace, key string, keep func(*v1alpha1.AppliedBundle) bool) (bundles []string) {
	// This fails only for an unknown index.
	items, _ := f.cache.appliedBundles.ByIndex(index, namespace+"/"+key)
	for _, item := range items {
		if applied, ok := item.(*v1alpha1.AppliedBundle); ok && (keep == nil || keep(applied)) {
			bundles = append(bundles, applied.Name)
		}
	}
	return bundles
}
