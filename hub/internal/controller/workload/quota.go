package workload

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/flotilla-fleet/flotilla/hub/internal/clustercache"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/quotas"
)

func (r *reconciler) quotaChanged(ctx context.Context, quota client.Object) []reconcile.Request {
	return r.inNamespace(ctx, quota.GetNamespace())
}

// chargesChanged enqueues the workloads that wait for room when another workload's charge changes.
func (r *reconciler) chargesChanged(store *quotas.Store) source.Source {
	return source.Func(func(ctx context.Context, q clustercache.Queue) error {
		store.Changes.Listen(ctx, func(namespace string) { r.enqueueForQuota(q, namespace) })
		return nil
	})
}

// enqueueForQuota enqueues a namespace's workloads that wait for room in a quota. An empty namespace stands for all.
func (r *reconciler) enqueueForQuota(q clustercache.Queue, namespace string) {
	for _, key := range r.dependencies.awaitingQuota(namespace) {
		q.AddAfter(reconcile.Request{NamespacedName: key}, capacityDebounce)
	}
}
