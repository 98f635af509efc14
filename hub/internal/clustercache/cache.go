// Package clustercache keeps the one view of the fleet that all plans share, and tells how clusters change.
package clustercache

import (
	"context"
	"slices"
	"sync"

	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/kube/cached"
)

// Queue is a controller's.
type Queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Cache follows the RemoteClusters in a cache.
type Cache struct {
	cache client.Reader

	mu sync.Mutex
	// fleet is nil after a change, until it is next asked for.
	fleet     *engine.Fleet
	listeners []func(*Change)
}

// New follows them from the start of the cache.
func New(ctx context.Context, from cache.Cache) (*Cache, error) {
	informer, err := from.GetInformer(ctx, &v1alpha1.RemoteCluster{})
	if err != nil {
		return nil, err
	}
	r := &Cache{cache: from}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(added any, atStart bool) {
			// No view is made before the cache is full.
			if !atStart {
				r.note(nil, recordOf(added))
			}
		},
		UpdateFunc: func(before, after any) { r.note(recordOf(before), recordOf(after)) },
		DeleteFunc: func(deleted any) { r.note(recordOf(deleted), nil) },
	})
	return r, err
}

func recordOf(in any) *v1alpha1.RemoteCluster {
	rc, _ := cached.FromEvent[*v1alpha1.RemoteCluster](in)
	return rc
}

// note drops the view before anyone is told, so that whoever is woken sees the change.
func (r *Cache) note(before, after *v1alpha1.RemoteCluster) {
	change := ChangeOf(before, after)
	r.mu.Lock()
	if change.outdates {
		r.fleet = nil
	}
	listeners := slices.Clone(r.listeners)
	r.mu.Unlock()
	for _, listen := range listeners {
		listen(change)
	}
}

// Fleet returns the view. Capacity reports are too frequent to renew it for, so in it they are current
// only for clusters that have orphans.
func (r *Cache) Fleet(ctx context.Context) (*engine.Fleet, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fleet != nil {
		return r.fleet, nil
	}
	var list v1alpha1.RemoteClusterList
	if err := r.cache.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	records := make(map[string]*v1alpha1.RemoteCluster, len(list.Items))
	for i := range list.Items {
		if rc := &list.Items[i]; rc.DeletionTimestamp == nil {
			records[rc.Name] = rc
		}
	}
	r.fleet = engine.NewFleet(records)
	return r.fleet, nil
}

// Changed calls wake for each change after a controller has started. At its start, it queues everything anyway.
func (r *Cache) Changed(wake func(context.Context, *Change, Queue)) source.Source {
	return source.Func(func(ctx context.Context, q Queue) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.listeners = append(r.listeners, func(c *Change) { wake(ctx, c, q) })
		return nil
	})
}
