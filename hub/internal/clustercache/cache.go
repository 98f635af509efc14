// Package clustercache keeps the snapshot of the fleet that all plans share, and notifies controllers when a
// cluster changes. It also has the failover clock.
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

// Queue is a controller's work queue.
type Queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Cache builds the snapshot from the RemoteClusters in an informer cache.
type Cache struct {
	cache client.Reader

	mu sync.Mutex
	// fleet is nil after a change, until the next call of Fleet.
	fleet     *engine.Fleet
	listeners []func(*Change)
}

// New returns a Cache that watches the RemoteClusters in from.
func New(ctx context.Context, from cache.Cache) (*Cache, error) {
	informer, err := from.GetInformer(ctx, &v1alpha1.RemoteCluster{})
	if err != nil {
		return nil, err
	}
	c := &Cache{cache: from}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(added any, inInitialList bool) {
			// No snapshot is built before the informer has synced.
			if !inInitialList {
				c.onChange(nil, remoteClusterOf(added))
			}
		},
		UpdateFunc: func(before, after any) { c.onChange(remoteClusterOf(before), remoteClusterOf(after)) },
		DeleteFunc: func(deleted any) { c.onChange(remoteClusterOf(deleted), nil) },
	})
	return c, err
}

func remoteClusterOf(in any) *v1alpha1.RemoteCluster {
	rc, _ := cached.FromEvent[*v1alpha1.RemoteCluster](in)
	return rc
}

// onChange drops the snapshot before it calls the listeners, so that every reconcile they enqueue sees the change.
func (c *Cache) onChange(before, after *v1alpha1.RemoteCluster) {
	change := ChangeOf(before, after)
	c.mu.Lock()
	if change.invalidatesFleet {
		c.fleet = nil
	}
	listeners := slices.Clone(c.listeners)
	c.mu.Unlock()
	for _, listen := range listeners {
		listen(change)
	}
}

// Fleet returns the snapshot. Capacity reports are too frequent to rebuild it for, so its capacity figures
// are current only for clusters that have orphans. Its node labels and orphan requests are always current.
func (c *Cache) Fleet(ctx context.Context) (*engine.Fleet, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fleet != nil {
		return c.fleet, nil
	}
	var list v1alpha1.RemoteClusterList
	if err := c.cache.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	clusters := make(map[string]*v1alpha1.RemoteCluster, len(list.Items))
	for i := range list.Items {
		if rc := &list.Items[i]; rc.DeletionTimestamp == nil {
			clusters[rc.Name] = rc
		}
	}
	c.fleet = engine.NewFleet(clusters)
	return c.fleet, nil
}

// Changed calls enqueue for each change after the controller has started. Earlier changes need no call,
// because a controller queues every object at its start.
func (c *Cache) Changed(enqueue func(context.Context, *Change, Queue)) source.Source {
	return source.Func(func(ctx context.Context, q Queue) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.listeners = append(c.listeners, func(change *Change) { enqueue(ctx, change, q) })
		return nil
	})
}
