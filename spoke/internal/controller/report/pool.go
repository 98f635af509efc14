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
func (r *clusterReconciler) gatherPool(ctx context.Context, applied *v1alpha1.AppliedBundle, in *health.Input) error {
	if r.spoke.PoolVersion == "" {
		return nil
	}
	workload := applied.Spec.Workload
	labelled, err := r.spoke.ListLabelled(ctx, cache.PoolKind(r.spoke.PoolVersion), workload.Namespace, applied.Name)
	if err != nil {
		return err
	}
	for _, object := range labelled {
		if pool, ok := object.(*unstructured.Unstructured); ok && pool.GetName() == workload.Name {
			in.Pool.Object = pool
			in.Pool.Deployments, err = r.spoke.DeploymentsOf(ctx, pool)
		}
	}
	return err
}
