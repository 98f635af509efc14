// Package query answers PodQueries, with the pods, events and logs of a Bundle's own objects.
package query

import (
	"context"
	"errors"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/cached"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/kube/statuswriter"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/podquery"
	"github.com/flotilla-fleet/flotilla/spoke/internal/builder"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
	"github.com/flotilla-fleet/flotilla/spoke/internal/provider"
)

const (
	// pollInterval is how often a waiting query looks for new lines.
	pollInterval = time.Second
	// busyRetry is how soon a query tries again to get a worker.
	busyRetry = 50 * time.Millisecond
)

// reconciler passes each request to the clusterReconciler of its cluster.
type reconciler struct {
	manager  mcmanager.Manager
	clusters provider.PerCluster[*provider.Hub, clusterReconciler]
	proofs   provider.PerCluster[*provider.Spoke, proofs]
}

// clusterReconciler answers the queries of one connection to the hub.
type clusterReconciler struct {
	hub     *provider.Hub
	clock   clock.PassiveClock
	proofs  *proofs
	workers *tenantWorkers

	mu sync.Mutex
	// queries has each query that is still in the cache.
	queries map[string]*progress
}

type progress struct {
	firstSeen time.Time
	answered  bool
}

// Setup adds the query controller to mgr.
func Setup(mgr mcmanager.Manager, opts builder.Options) error {
	r, workers := &reconciler{manager: mgr}, &tenantWorkers{busy: map[string][]string{}}
	r.proofs.New = func(*provider.Spoke) *proofs {
		known, _ := lru.New[types.UID, string](maxProofs) // Only a size below 1 fails.
		return known
	}
	r.clusters.New = func(hub *provider.Hub) *clusterReconciler {
		return &clusterReconciler{hub: hub, clock: opts.Clock, proofs: r.proofs.For(hub.Spoke), workers: workers, queries: map[string]*progress{}}
	}
	return builder.Complete(mgr, "query", opts, r, func(hub *provider.Hub) []builder.Source {
		return []builder.Source{builder.Kind(hub, &v1alpha1.PodQuery{}, builder.ByName)}
	})
}

func (r *reconciler) Reconcile(ctx context.Context, req mcreconcile.Request) (reconcile.Result, error) {
	hub, err := provider.GetCluster[*provider.Hub](ctx, r.manager, req.ClusterName)
	if err != nil {
		return reconcile.Result{}, err
	}
	wait, err := r.clusters.For(hub).reconcile(ctx, req.Name)
	return reconcile.Result{RequeueAfter: wait}, err
}

func (r *clusterReconciler) reconcile(ctx context.Context, name string) (time.Duration, error) {
	q, err := r.hub.PodQuery(ctx, name)
	switch {
	case cache.IsWatchError(err):
		return pollInterval, nil
	case err != nil:
		return 0, err
	case q == nil || q.Status.Reason != "":
		r.forget(name)
		return 0, nil
	}
	p, release := r.progressOf(name), r.workers.acquire(q.Spec.Workload.Namespace, r.hub.Name)
	if release == nil {
		return busyRetry, nil
	}
	defer release()
	if p.answered {
		return 0, nil
	}

	answer, err := r.answer(ctx, &q.Spec)
	if wait := time.Duration(q.Spec.Logs.WaitSeconds) * time.Second; err == nil && len(answer.Log.Lines) == 0 && !answer.Log.Ended && r.clock.Since(p.firstSeen) < wait {
		return pollInterval, nil
	}
	// The hub may have deleted the query, and a write that fails otherwise is tried again.
	err = client.IgnoreNotFound(statuswriter.Replace(ctx, r.hub.GetClient(), q.DeepCopy(), statusOf(q, answer, err)))
	p.answered = err == nil
	return 0, err
}

func (r *clusterReconciler) progressOf(name string) *progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.queries[name] == nil {
		r.queries[name] = &progress{firstSeen: r.clock.Now()}
	}
	return r.queries[name]
}

func (r *clusterReconciler) forget(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.queries, name)
}

func (r *clusterReconciler) answer(ctx context.Context, q *v1alpha1.PodQuerySpec) (none podquery.Answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, process.CallTimeout)
	defer cancel()
	w, err := r.workloadOf(ctx, q)
	if err != nil {
		return none, err
	}
	switch q.Type {
	case v1alpha1.QueryPods:
		return w.listPods(ctx)
	case v1alpha1.QueryEvents:
		return w.listEvents(ctx)
	case v1alpha1.QueryLogs:
		return w.readLog(ctx, q.Logs)
	default:
		return none, podquery.Failf(v1alpha1.QueryAgentTooOld, "The agent of %s doesn't know queries of type %s.", q.Cluster, q.Type)
	}
}

// workloadOf checks that the spoke's owner allows a query. The hub's word isn't enough for that.
func (r *clusterReconciler) workloadOf(ctx context.Context, q *v1alpha1.PodQuerySpec) (*workload, error) {
	spoke := r.hub.Spoke
	if enabled, err := spoke.AnswersQueries(ctx); err != nil {
		return nil, err
	} else if !enabled {
		return nil, podquery.Failf(v1alpha1.QueryNotEnabled, "%s no longer shares logs, events or pods.", q.Cluster)
	}
	applied, err := spoke.GetAppliedBundle(ctx, names.Bundle(q.Workload))
	if err != nil {
		return nil, err
	}
	ns, err := cached.Get(ctx, spoke.Cache, client.ObjectKey{Name: q.Workload.Namespace}, &corev1.Namespace{})
	switch {
	case err != nil:
		return nil, err
	case applied == nil || applied.Spec.Observe.Only || ns == nil:
		return nil, podquery.Failf(v1alpha1.QueryPodNotFound, "%s runs nothing on %s.", q.Workload, q.Cluster)
	case names.Reserved(ns.Name) || !inspect.NamespaceAllowed(ns, spoke.AllowNamespaces):
		return nil, podquery.Failf(v1alpha1.QueryNotEnabled, "Namespace %s on %s isn't open to Flotilla.", ns.Name, q.Cluster)
	}
	w := &workload{spoke: spoke, cluster: q.Cluster, namespace: ns.Name, applied: applied, proofs: r.proofs, now: r.clock.Now()}
	if w.core, err = corev1client.NewForConfigAndClient(spoke.GetConfig(), spoke.GetHTTPClient()); err != nil {
		return nil, err
	}
	if w.metadata, err = metadata.NewForConfigAndClient(spoke.GetConfig(), spoke.GetHTTPClient()); err != nil {
		return nil, err
	}
	return w, w.findObjects(ctx)
}

func statusOf(q *v1alpha1.PodQuery, answer podquery.Answer, err error) v1alpha1.PodQueryStatus {
	var sealed string
	if err == nil {
		sealed, err = podquery.Seal(q.Spec.PublicKey, answer)
	}
	switch failure, isFailure := errors.AsType[*podquery.FailureError](err); {
	case err == nil:
		return v1alpha1.PodQueryStatus{Reason: v1alpha1.QueryAnswered, Answer: sealed}
	case isFailure:
		return failure.Status()
	case apierrors.IsForbidden(err):
		return podquery.Failf(v1alpha1.QueryNotEnabled, "A right is missing on %s. To grant it: kubectl flotilla join %[1]s --logs (%v)", q.Spec.Cluster, err).Status()
	default:
		return podquery.Failf(v1alpha1.QueryReadFailed, "On %s: %v", q.Spec.Cluster, err).Status()
	}
}
