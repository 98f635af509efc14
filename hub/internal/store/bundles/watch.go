package bundles

import (
	"cmp"
	"context"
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
	"github.com/flotilla-fleet/flotilla/internal/kube/fairqueue"
)

// Request returns the reconcile request for ref, or nil if ref is of another kind.
func Request(kind string, ref v1alpha1.WorkloadReference) []reconcile.Request {
	if ref.Kind != kind {
		return nil
	}
	return []reconcile.Request{requestFor(ref)}
}

func requestFor(ref v1alpha1.WorkloadReference) (req reconcile.Request) {
	req.Namespace, req.Name = ref.Namespace, ref.Name
	return req
}

// Change is one event of the cached Bundles. Before is nil for a creation, and After for a deletion.
type Change struct{ Before, After *v1alpha1.Bundle }

// Listen calls enqueue for each change after the controller has started. All listeners share one handler of the
// informer, since each handler would queue every event for a goroutine of its own.
func (s *Store) Listen(enqueue func(Change, clustercache.Queue)) source.Source {
	return source.Func(func(ctx context.Context, q clustercache.Queue) error {
		s.changes.Listen(ctx, func(c Change) { enqueue(c, q) })
		return nil
	})
}

// Changed enqueues an owner of that kind when its Bundles change. At the start it enqueues the owner of every Bundle, even if that is gone.
func (s *Store) Changed(kind string) source.Source {
	return source.Func(func(ctx context.Context, q clustercache.Queue) error {
		s.changes.Listen(ctx, func(c Change) {
			ref := cmp.Or(c.After, c.Before).Spec.Workload
			switch {
			case ref.Kind != kind:
			case c.Before != nil && c.After != nil && c.Before.ResourceVersion == c.After.ResourceVersion:
				// The informer has listed everything again.
				fairqueue.AddLowPriority(q, requestFor(ref))
			default:
				q.Add(requestFor(ref))
			}
			if was := cmp.Or(c.Before, c.After).Spec.Workload; was != ref && was.Kind == kind {
				q.Add(requestFor(was))
			}
		})
		all, err := s.byName.All()
		for _, b := range all {
			if b.Spec.Workload.Kind == kind {
				fairqueue.AddLowPriority(q, requestFor(b.Spec.Workload))
			}
		}
		return err
	})
}

// UsageRequestChanged enqueues a workload of that kind when the usage changes that its Bundles should ask for.
func UsageRequestChanged(mgr manager.Manager, kind string) source.Source {
	return source.Kind(mgr.GetCache(), &v1alpha1.FleetAutoscaler{}, handler.TypedEnqueueRequestsFromMapFunc(
		func(_ context.Context, a *v1alpha1.FleetAutoscaler) []reconcile.Request {
			return Request(kind, a.Target())
		}),
		predicate.TypedFuncs[*v1alpha1.FleetAutoscaler]{UpdateFunc: requestChanged})
}

func requestChanged(e event.TypedUpdateEvent[*v1alpha1.FleetAutoscaler]) bool {
	before, after := e.ObjectOld, e.ObjectNew
	return before.Target() != after.Target() || !slices.Equal(autoscale.RequestOf(&before.Spec).Containers, autoscale.RequestOf(&after.Spec).Containers)
}
