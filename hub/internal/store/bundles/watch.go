package bundles

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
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
