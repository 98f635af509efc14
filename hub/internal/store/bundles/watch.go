package bundles

import (
	"context"
	"errors"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/clustercache"
	"github.com/flotilla-fleet/flotilla/internal/engine/autoscale"
)

// Request returns the reconcile request for ref, or nil if ref is of another kind.
func Request(kind string, ref v1alpha1.WorkloadReference) []reconcile.Request {
	if ref.Kind != kind {
		return nil
	}
	var req reconcile.Request
	req.Namespace, req.Name = ref.Namespace, ref.Name
	return []reconcile.Request{req}
}

// Changed enqueues an owner of that kind when its Bundles change, or the usage that they should ask for.
func Changed(mgr manager.Manager, kind string) source.Source {
	return both{
		source.Kind(mgr.GetCache(), &v1alpha1.Bundle{}, handler.TypedEnqueueRequestsFromMapFunc(
			func(_ context.Context, b *v1alpha1.Bundle) []reconcile.Request { return Request(kind, b.Spec.Workload) })),
		source.Kind(mgr.GetCache(), &v1alpha1.FleetAutoscaler{}, handler.TypedEnqueueRequestsFromMapFunc(
			func(_ context.Context, a *v1alpha1.FleetAutoscaler) []reconcile.Request {
				return Request(kind, a.Target())
			}),
			predicate.TypedFuncs[*v1alpha1.FleetAutoscaler]{UpdateFunc: requestChanged}),
	}
}

func requestChanged(e event.TypedUpdateEvent[*v1alpha1.FleetAutoscaler]) bool {
	before, after := e.ObjectOld, e.ObjectNew
	return before.Target() != after.Target() || !slices.Equal(autoscale.RequestOf(&before.Spec).Containers, autoscale.RequestOf(&after.Spec).Containers)
}

// both makes one source of two.
type both [2]source.SyncingSource

func (b both) Start(ctx context.Context, q clustercache.Queue) error {
	return errors.Join(b[0].Start(ctx, q), b[1].Start(ctx, q))
}

func (b both) WaitForSync(ctx context.Context) error {
	return errors.Join(b[0].WaitForSync(ctx), b[1].WaitForSync(ctx))
}
