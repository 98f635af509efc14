package builder

import (
	"context"
	"errors"
	"sync"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
	"github.com/flotilla-fleet/flotilla/internal/kube/fairqueue"
	"github.com/flotilla-fleet/flotilla/spoke/internal/provider"
)

// WorkersPerSpoke is the most workers of one controller that a spoke can occupy.
const WorkersPerSpoke = 4

// clusterWorkerLimit limits one cluster to WorkersPerSpoke, so that a cluster that hangs leaves workers for the others.
type clusterWorkerLimit struct {
	mu      sync.Mutex
	busy    int
	waiting fairqueue.RoundRobin[mcreconcile.Request]
}

// acquire takes one of the cluster's workers. If all are busy, it keeps the request for a later release.
func (l *clusterWorkerLimit) acquire(tenant string, req mcreconcile.Request) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.busy == WorkersPerSpoke {
		l.waiting.Push(tenant, req)
		return false
	}
	l.busy++
	return true
}

// release frees a worker, and returns the next waiting request, if any.
func (l *clusterWorkerLimit) release() (next mcreconcile.Request, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.busy--
	return l.waiting.Pop()
}

// noForgetRateLimiter stops the controller from resetting a request's backoff; limitedReconciler does
// that instead. To the controller, a request that only waits for a worker looks like a success.
type noForgetRateLimiter struct {
	workqueue.TypedRateLimiter[mcreconcile.Request]
}

func (noForgetRateLimiter) Forget(mcreconcile.Request) {}

// limitedReconciler calls a reconciler within each cluster's clusterWorkerLimit.
type limitedReconciler struct {
	manager    mcmanager.Manager
	reconciler mcreconcile.Reconciler
	queue      *queueRef
	backoff    workqueue.TypedRateLimiter[mcreconcile.Request]
	retries    *expectations.Retries[mcreconcile.Request]
	limits     provider.PerCluster[provider.Cluster, clusterWorkerLimit]
}

func newLimitedReconciler(mgr mcmanager.Manager, r mcreconcile.Reconciler, queue *queueRef, backoff workqueue.TypedRateLimiter[mcreconcile.Request],
	clk clock.PassiveClock,
) *limitedReconciler {
	limited := &limitedReconciler{manager: mgr, reconciler: r, queue: queue, backoff: backoff, retries: expectations.NewRetries[mcreconcile.Request](clk)}
	limited.limits.New = func(provider.Cluster) *clusterWorkerLimit { return &clusterWorkerLimit{} }
	return limited
}

func (r *limitedReconciler) Reconcile(ctx context.Context, req mcreconcile.Request) (reconcile.Result, error) {
	c, err := provider.GetCluster[provider.Cluster](ctx, r.manager, req.ClusterName)
	if err != nil {
		// The builder drops a request whose cluster isn't found. The next connection enqueues every Bundle.
		r.backoff.Forget(req)
		r.retries.Forget(req)
		return reconcile.Result{}, err
	}
	limit := r.limits.For(c)
	if !limit.acquire(c.WorkloadNamespace(req.Name), req) {
		return reconcile.Result{}, nil
	}
	defer func() {
		if next, ok := limit.release(); ok {
			r.queue.queue.Add(next)
		}
	}()

	result, err := r.reconciler.Reconcile(ctx, req)
	if c.Context().Err() != nil || errors.Is(err, multicluster.ErrClusterNotFound) {
		// The connection ended meanwhile, and its failure is already logged.
		result, err = reconcile.Result{}, nil
	}
	if err == nil {
		r.backoff.Forget(req)
	}
	return r.retries.RequeueIfCacheStale(req, result, err)
}

// tenantOf makes each namespace on each spoke a tenant of the fair queue.
func (r *limitedReconciler) tenantOf(req mcreconcile.Request) string {
	c, err := provider.GetCluster[provider.Cluster](context.Background(), r.manager, req.ClusterName)
	if err != nil {
		return ""
	}
	return string(req.ClusterName) + "/" + c.WorkloadNamespace(req.Name)
}
