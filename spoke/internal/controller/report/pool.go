package report

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/health"
)

// gatherPool reads a Bundle's ate.dev WorkerPool and its Deployments. It finds the pool by its label,
// so the workers still count while an edit can't be applied.
func (w *worker) gatherPool(ctx context.Context, order *v1alpha1.AppliedBundle, in *health.Input) error {
	if w.spoke.PoolVersion == "" {
		return nil
	}
	workload := order.Spec.Workload
	labelled, err := w.spoke.Labelled(ctx, cache.PoolKind(w.spoke.PoolVersion), workload.Namespace, order.Name)
	if err != nil {
		return err
	}
	for _, object := range labelled {
		if pool, ok := object.(*unstructured.Unstructured); ok && pool.GetName() == workload.Name {
			in.Pool.Object = pool
			in.Pool.Deployments, err = w.spoke.DeploymentsOf(ctx, pool)
		}
	}
	return err
}
