package bundles

import (
	"context"
	"errors"
	"maps"

	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/lag"
	"github.com/flotilla-fleet/flotilla/internal/plan"
	"github.com/flotilla-fleet/flotilla/internal/status"
)

// Request is the key of ref in its kind's queue, if ref is of that kind.
func Request(kind string, ref v1alpha1.WorkloadReference) []reconcile.Request {
	if ref.Kind != kind {
		return nil
	}
	var req reconcile.Request
	req.Namespace, req.Name = ref.Namespace, ref.Name
	return []reconcile.Request{req}
}

// Changed wakes the object of that kind that a Bundle belongs to.
func Changed(mgr manager.Manager, kind string) source.Source {
	return source.Kind(mgr.GetCache(), &v1alpha1.Bundle{}, handler.TypedEnqueueRequestsFromMapFunc(
		func(_ context.Context, b *v1alpha1.Bundle) []reconcile.Request { return Request(kind, b.Spec.Workload) }))
}

// FleetChanged wakes the objects that all returns when a cluster changes in a way that plans depend on.
func FleetChanged(mgr manager.Manager, all func(context.Context) []reconcile.Request) source.Source {
	return source.Kind(mgr.GetCache(), &v1alpha1.RemoteCluster{},
		handler.TypedEnqueueRequestsFromMapFunc(func(ctx context.Context, _ *v1alpha1.RemoteCluster) []reconcile.Request { return all(ctx) }),
		predicate.TypedFuncs[*v1alpha1.RemoteCluster]{
			// At start-up every object is queued anyway.
			CreateFunc: func(e event.TypedCreateEvent[*v1alpha1.RemoteCluster]) bool { return !e.IsInInitialList },
			UpdateFunc: func(e event.TypedUpdateEvent[*v1alpha1.RemoteCluster]) bool {
				return StateChanged(e.ObjectOld, e.ObjectNew) || !maps.Equal(e.ObjectOld.Labels, e.ObjectNew.Labels)
			},
		})
}

// StateChanged reports whether a cluster's health, spec or way of rendering differs.
func StateChanged(before, after *v1alpha1.RemoteCluster) bool {
	was, is := plan.ClusterOf(before), plan.ClusterOf(after)
	return was.Live != is.Live || was.Joined != is.Joined || !was.Since.Equal(is.Since) || before.Generation != after.Generation ||
		before.Status.NativeWorkerPools != after.Status.NativeWorkerPools
}

// Settle turns an error that only means "the cache is behind" into a later try, in case the event
// that would end the wait never comes.
func Settle(res reconcile.Result, err error) (reconcile.Result, error) {
	if errors.Is(err, ErrBehind) || status.Outdated(err) {
		return reconcile.Result{RequeueAfter: lag.Patience}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return res, nil
}
