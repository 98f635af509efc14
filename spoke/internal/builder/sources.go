package builder

import (
	"context"
	"reflect"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	mchandler "sigs.k8s.io/multicluster-runtime/pkg/handler"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"
	mcsource "sigs.k8s.io/multicluster-runtime/pkg/source"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
	"github.com/flotilla-fleet/flotilla/spoke/internal/provider"
)

// Source returns an event source whose requests carry the given cluster name.
type Source func(multicluster.ClusterName) (source.TypedSource[mcreconcile.Request], error)

// MapFunc returns the names of the Bundles that an object concerns.
type MapFunc func(context.Context, client.Object) []string

// Kind watches a kind in a cluster's cache. A controller of a Hub may watch that Hub's Spoke too.
func Kind(watched cluster.Cluster, kind client.Object, toBundles MapFunc, predicates ...predicate.Predicate) Source {
	handler := mchandler.EnqueueRequestsFromMapFunc(func(ctx context.Context, obj client.Object) []reconcile.Request {
		var requests []reconcile.Request
		for _, bundle := range toBundles(ctx, obj) {
			requests = append(requests, requestFor(bundle))
		}
		return requests
	})
	return func(name multicluster.ClusterName) (source.TypedSource[mcreconcile.Request], error) {
		src, _, err := mcsource.Kind(kind, handler, predicates...).ForCluster(name, watched)
		return src, err
	}
}

// Func is a source of events from within this process. listen must return at once, and have enqueue
// called for each event until ctx ends.
func Func(listen func(ctx context.Context, enqueue func(bundle string))) Source {
	return func(name multicluster.ClusterName) (source.TypedSource[mcreconcile.Request], error) {
		return source.TypedFunc[mcreconcile.Request](func(ctx context.Context, queue requestQueue) error {
			listen(ctx, func(bundle string) { queue.Add(mcreconcile.Request{ClusterName: name, Request: requestFor(bundle)}) })
			return nil
		}), nil
	}
}

// WatchHealth enqueues every AppliedBundle when one of the spoke's optional watches fails or recovers.
func WatchHealth(spoke *provider.Spoke) Source {
	return Func(func(ctx context.Context, enqueue func(string)) {
		spoke.Cache.HealthChanges.Listen(ctx, func(struct{}) {
			var list v1alpha1.AppliedBundleList
			// The list fails only when the connection is ending.
			_ = spoke.Cache.List(ctx, &list, client.UnsafeDisableDeepCopy)
			for i := range list.Items {
				enqueue(list.Items[i].Name)
			}
		})
	})
}

func requestFor(bundle string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: bundle}}
}

// ByName maps a Bundle or an AppliedBundle to its own name.
func ByName(_ context.Context, obj client.Object) []string { return []string{obj.GetName()} }

// ByBundleLabel maps an object to the Bundle that it is labelled with.
func ByBundleLabel(_ context.Context, obj client.Object) []string {
	if bundle := inspect.BundleOf(obj); bundle != "" {
		return []string{bundle}
	}
	return nil
}

// SkipUpdates is a predicate that drops the updates for which skip is true.
func SkipUpdates(skip func(before, after client.Object) bool) predicate.Predicate {
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool { return !skip(e.ObjectOld, e.ObjectNew) }}
}

// Unchanged reports whether two cached versions of an object differ only in their resource version.
// That is so when an update changed only fields that the cache trims.
func Unchanged[T any, P interface {
	*T
	client.Object
}](before, after client.Object) bool {
	old, ok := before.(P)
	if !ok {
		return false
	}
	renumbered := P(new(*old))
	renumbered.SetResourceVersion(after.GetResourceVersion())
	return reflect.DeepEqual(renumbered, after)
}
