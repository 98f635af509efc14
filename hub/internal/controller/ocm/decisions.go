package ocm

import (
	"context"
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
)

// Decided returns the clusters that a Placement selects, a *revision.MissingError or bundles.ErrBehind.
func (o *OCM) Decided(ctx context.Context, key client.ObjectKey) (sets.Set[string], error) {
	lacking := o.lacking.Load()
	if lacking == nil {
		return nil, expectations.ErrCacheStale
	}
	if *lacking != "" {
		return nil, engine.UnusablePlacementError(key.Namespace, key.Name, *lacking)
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
	// A cluster that moves from one page to another is on neither for a moment.
	last, _ := o.doubts.last.Get(key)
	inconsistent := err != nil && placement != nil || err == nil && len(pages.Items) > 1 && !clusters.IsSuperset(last)
	if o.doubts.fresh(key, inconsistent, o.clock.Now()) {
		return nil, expectations.ErrCacheStale
	}
	if err == nil {
		o.doubts.last.Add(key, clusters)
	}
	return clusters, err
}

// doubts notes since when each Placement has disagreed with its decisions. OCM writes them one after
// another, so for a moment that is normal, and must not fail a pipeline as Stalled would.
type doubts struct {
	since *lru.Cache[client.ObjectKey, time.Time]
	// last holds each one's last decision that was followed.
	last *lru.Cache[client.ObjectKey, sets.Set[string]]
}

func newDoubts() doubts {
	since, err := lru.New[client.ObjectKey, time.Time](4096)
	utilruntime.Must(err)
	last, err := lru.New[client.ObjectKey, sets.Set[string]](4096)
	utilruntime.Must(err)
	return doubts{since, last}
}

func (d doubts) fresh(key client.ObjectKey, inconsistent bool, now time.Time) bool {
	if !inconsistent {
		d.since.Remove(key)
		return false
	}
	since, known, _ := d.since.PeekOrAdd(key, now)
	return !known || now.Sub(since) < expectations.CacheSyncTimeout
}

// Changed wakes the workloads that follow a Placement when it or its decisions change. With an empty
// key, following must list those that follow any.
func (o *OCM) Changed(following func(context.Context, client.ObjectKey) []reconcile.Request) source.Source {
	return source.Func(func(ctx context.Context, q workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		go func() {
			select {
			case <-ctx.Done():
				return
			case <-o.served:
			}
			// A Kind source only fails to start if it is incomplete.
			_ = source.Kind(o.mgr.GetCache(), &clusterv1beta1.Placement{}, handler.TypedEnqueueRequestsFromMapFunc(
				func(ctx context.Context, p *clusterv1beta1.Placement) []reconcile.Request {
					return following(ctx, client.ObjectKeyFromObject(p))
				})).Start(ctx, q)
			_ = source.Kind(o.mgr.GetCache(), &clusterv1beta1.PlacementDecision{}, handler.TypedEnqueueRequestsFromMapFunc(
				func(ctx context.Context, page *clusterv1beta1.PlacementDecision) []reconcile.Request {
					return following(ctx, client.ObjectKey{Namespace: page.Namespace, Name: page.Labels[clusterv1beta1.PlacementLabel]})
				})).Start(ctx, q)
			for _, req := range following(ctx, client.ObjectKey{}) {
				q.Add(req)
			}
		}()
		return nil
	})
}
