package bundles

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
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

// Changed enqueues a changed Bundle's owner, if the owner is of that kind.
func Changed(mgr manager.Manager, kind string) source.Source {
	return source.Kind(mgr.GetCache(), &v1alpha1.Bundle{}, handler.TypedEnqueueRequestsFromMapFunc(
		func(_ context.Context, b *v1alpha1.Bundle) []reconcile.Request { return Request(kind, b.Spec.Workload) }))
}
