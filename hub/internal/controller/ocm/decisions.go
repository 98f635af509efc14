package ocm

import (
	"context"
	"fmt"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
	"github.com/flotilla-fleet/flotilla/internal/sizedcache"
)

// Decided returns the clusters that a Placement selects. Its error may be a *revision.MissingError or
// expectations.ErrCacheStale.
func (o *OCM) Decided(ctx context.Context, key client.ObjectKey) (sets.Set[string], error) {
	unavailable := o.unavailable.Load()
	if unavailable == nil {
		return nil, fmt.Errorf("looking for the CRDs of Open Cluster Management: %w", expectations.ErrCacheStale)
	}
	if *unavailable != "" {
		return nil, engine.UnusablePlacementError(key.Namespace, key.Name, *unavailable)
	}
	var pages clusterv1beta1.PlacementDecisionList
	err := o.mgr.GetCache().List(ctx, &pages, client.InNamespace(key.Namespace),
		client.MatchingLabels{clusterv1beta1.PlacementLabel: key.Name}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil, err
	}
	placement := &clusterv1beta1.Placement{}
	if err := o.mgr.GetCache().Get(ctx, key, placement, client.UnsafeDisableDeepCopy); apierrors.IsNotFound(err) {
		placement = nil
	} else if err != nil {
		return nil, err
	}
	clusters, err := engine.PlacementClusters(key.Namespace, key.Name, placement, pages.Items)
	// A cluster that moves from one PlacementDecision to another is in neither for a moment.
	last, _ := o.gracePeriods.lastClusters.Get(key)
	inconsistent := err != nil && placement != nil || err == nil && len(pages.Items) > 1 && !clusters.IsSuperset(last)
	if o.gracePeriods.shouldWait(key, inconsistent, o.clock.Now()) {
		return nil, expectations.ErrCacheStale
	}
	if err == nil {
		o.gracePeriods.recordClusters(key, clusters)
	}
	return clusters, err
}

// gracePeriods records since when each Placement has disagreed with its decisions. OCM writes those objects
// one after another, so a brief disagreement is normal. Reporting it as Stalled would fail a user's pipeline.
type gracePeriods struct {
	inconsistentSince *lru.Cache[client.ObjectKey, time.Time]
	// lastClusters is each Placement's last decision that the hub followed.
	lastClusters *sizedcache.Cache[client.ObjectKey, sets.Set[string]]
}

func newGracePeriods() gracePeriods {
	since, err := lru.New[client.ObjectKey, time.Time](4096)
	utilruntime.Must(err)
	return gracePeriods{since, sizedcache.New[client.ObjectKey, sets.Set[string]](16 << 20)}
}

// recordClusters stores the decision that the hub follows for a Placement.
func (g gracePeriods) recordClusters(key client.ObjectKey, clusters sets.Set[string]) {
	const perCluster = 40
	size := len(key.Namespace) + len(key.Name)
	for name := range clusters {
		size += perCluster + len(name)
	}
	g.lastClusters.Add(key, clusters, size)
}

// shouldWait reports whether a Placement is inconsistent and still within its grace period.
func (g gracePeriods) shouldWait(key client.ObjectKey, inconsistent bool, now time.Time) bool {
	if !inconsistent {
		g.inconsistentSince.Remove(key)
		return false
	}
	since, known, _ := g.inconsistentSince.PeekOrAdd(key, now)
	return !known || now.Sub(since) < expectations.CacheSyncTimeout
}

// Changed enqueues the workloads that follow a Placement when the Placement or its decisions change.
// Given an empty key, workloadsOf must list the workloads that follow any Placement.
func (o *OCM) Changed(workloadsOf func(context.Context, client.ObjectKey) []reconcile.Request) source.Source {
	return source.Func(func(ctx context.Context, q workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		go func() {
			select {
			case <-ctx.Done():
				return
			case <-o.available:
			}
			// A Kind source only fails to start if it is incomplete.
			_ = source.Kind(o.mgr.GetCache(), &clusterv1beta1.Placement{}, handler.TypedEnqueueRequestsFromMapFunc(
				func(ctx context.Context, p *clusterv1beta1.Placement) []reconcile.Request {
					return workloadsOf(ctx, client.ObjectKeyFromObject(p))
				})).Start(ctx, q)
			_ = source.Kind(o.mgr.GetCache(), &clusterv1beta1.PlacementDecision{}, handler.TypedEnqueueRequestsFromMapFunc(
				func(ctx context.Context, page *clusterv1beta1.PlacementDecision) []reconcile.Request {
					return workloadsOf(ctx, client.ObjectKey{Namespace: page.Namespace, Name: page.Labels[clusterv1beta1.PlacementLabel]})
				})).Start(ctx, q)
			for _, req := range workloadsOf(ctx, client.ObjectKey{}) {
				q.Add(req)
			}
		}()
		return nil
	})
}
