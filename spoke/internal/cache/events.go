package cache

import (
	"context"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// WaitForCacheSync doesn't wait, because StartAndSync already has. An event source calls it, and
// would wait for ever on an optional watch that is forbidden.
func (c *Cache) WaitForCacheSync(ctx context.Context) bool { return ctx.Err() == nil }

// GetInformer doesn't wait for the informer to sync, for the same reason as WaitForCacheSync.
func (c *Cache) GetInformer(ctx context.Context, kind client.Object, opts ...ctrlcache.InformerGetOption) (ctrlcache.Informer, error) {
	informer, err := c.Cache.GetInformer(ctx, kind, append(opts, ctrlcache.BlockUntilSynced(false))...)
	if err != nil {
		return nil, err
	}
	return resyncingInformer{informer}, nil
}

// resyncingInformer gives every handler the cache's periodic resync, as controller-runtime's sources
// get it. multicluster-runtime's Kind source turns the resync off, and has no option for it.
type resyncingInformer struct{ ctrlcache.Informer }

func (i resyncingInformer) AddEventHandlerWithResyncPeriod(handler toolscache.ResourceEventHandler, _ time.Duration) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandler(handler)
}

// Changes signals after any change to a kind, until ctx ends. It is for loops that have no work queue.
func (c *Cache) Changes(ctx context.Context, kind client.Object) (<-chan struct{}, error) {
	changed := make(chan struct{}, 1)
	signal := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	informer, err := c.GetInformer(ctx, kind)
	if err != nil {
		return nil, err
	}
	registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { signal() }, UpdateFunc: func(_, _ any) { signal() }, DeleteFunc: func(any) { signal() },
	})
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = informer.RemoveEventHandler(registration) })
	return changed, nil
}
