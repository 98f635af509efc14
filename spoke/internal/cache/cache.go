// Package cache holds the agent's informers, with their indexes and transforms.
//
// No controller ever reads a stale cache. When an essential watch fails, the whole connection ends.
// When an optional watch fails, reads of its kind return a *WatchError until the watch works again.
// A busy API server may keep an essential watch closed, which is no failure: see Connection.Throttled.
package cache

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/notify"
	"github.com/flotilla-fleet/flotilla/internal/kube/wire"
)

// syncTimeout bounds the first list of a large cluster.
const syncTimeout = 2 * time.Minute

// Cache is the informers of one connection.
type Cache struct {
	ctrlcache.Cache
	// HealthChanges is notified when an optional watch fails or recovers.
	HealthChanges notify.Listeners[struct{}]

	watches []Watch
	// optional has the optional watches by kind. It doesn't change after New.
	optional   map[string]*optionalWatch
	disconnect context.CancelCauseFunc
	// pods is set by StartAndSync, if the cache has pods.
	pods podInformer
	// appliedBundles is set likewise.
	appliedBundles toolscache.Indexer
	// Wire serves the watches of Bundles and AppliedBundles, and writes them.
	Wire *wire.Client
}

// New returns a cache of the given kinds, which calls disconnect when an essential watch fails.
func New(cfg *rest.Config, opts ctrlcache.Options, watches []Watch, disconnect context.CancelCauseFunc) (*Cache, error) {
	c := &Cache{watches: watches, optional: map[string]*optionalWatch{}, disconnect: disconnect}
	opts.ByObject = map[client.Object]ctrlcache.ByObject{}
	for _, w := range watches {
		opts.ByObject[w.Object] = w.Filter
		if kind := kindOf(w.Object); w.Optional {
			c.optional[kind] = &optionalWatch{kind: kind, changed: &c.HealthChanges}
		}
	}
	opts.ReaderFailOnMissingInformer, opts.DefaultWatchErrorHandler, opts.NewInformer = true, c.onWatchError, c.newInformer
	var err error
	if c.Wire, err = wire.NewClient(cfg, opts.HTTPClient); err != nil {
		return nil, err
	}
	c.Cache, err = ctrlcache.New(cfg, opts)
	return c, err
}

func (c *Cache) newInformer(lw toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	switch kind.(type) {
	case *v1alpha1.Bundle:
		lw = c.Wire.Watching(lw, c.onlyNamespace(kind), "bundles", wire.ReadAs[v1alpha1.Bundle])
	case *v1alpha1.AppliedBundle:
		lw = c.Wire.Watching(lw, c.onlyNamespace(kind), "appliedbundles", wire.ReadAs[v1alpha1.AppliedBundle])
		maps.Copy(indexers, appliedBundleIndexes)
	case *corev1.Pod:
		maps.Copy(indexers, podIndexes)
	}
	w := c.optional[kindOf(kind)]
	if w == nil {
		informer := toolscache.NewSharedIndexInformer(lw, kind, resync, indexers)
		if _, isApplied := kind.(*v1alpha1.AppliedBundle); isApplied {
			c.appliedBundles = informer.GetIndexer()
		}
		return essentialWatch{informer}
	}
	w.SharedIndexInformer = toolscache.NewSharedIndexInformer(w.detectRecovery(lw), kind, resync, indexers)
	if _, isPod := kind.(*corev1.Pod); isPod {
		c.pods = podInformer{w}
		return c.pods
	}
	return w
}

// onlyNamespace returns the one namespace in which a kind is watched.
func (c *Cache) onlyNamespace(kind runtime.Object) string {
	for _, w := range c.watches {
		for namespace := range w.Filter.Namespaces {
			if kindOf(w.Object) == kindOf(kind) {
				return namespace
			}
		}
	}
	return metav1.NamespaceAll
}

// essentialWatch is an informer whose failure ends the connection.
type essentialWatch struct{ toolscache.SharedIndexInformer }

// RunWithContext marks the informer's requests, for IsInformer.
func (w essentialWatch) RunWithContext(ctx context.Context) {
	w.SharedIndexInformer.RunWithContext(context.WithValue(ctx, essentialKey{}, true))
}

func (c *Cache) onWatchError(ctx context.Context, _ *toolscache.Reflector, err error) {
	switch handler := FailureHandler(ctx); {
	case IsNormalWatchEnd(err):
	case handler != nil:
		handler(err)
	case apierrors.IsTooManyRequests(err):
		// The informer tries again. A new connection would list every other kind too.
	default:
		c.disconnect(fmt.Errorf("a watch broke: %w", err))
	}
}

// StartAndSync runs the informers until ctx ends. It returns once each has synced or failed.
func (c *Cache) StartAndSync(ctx context.Context) error {
	var essential []ctrlcache.Informer
	for _, w := range c.watches {
		informer, err := c.GetInformer(ctx, w.Object)
		if err != nil {
			return err
		}
		if !w.Optional {
			essential = append(essential, informer)
		}
		for name, index := range w.Indexes {
			if err := c.IndexField(ctx, w.Object, name, index); err != nil {
				return err
			}
		}
	}
	go func() { c.disconnect(c.Start(ctx)) }()

	syncing, cancel := context.WithTimeoutCause(ctx, syncTimeout, errors.New("the API server takes too long to list"))
	defer cancel()
	for _, informer := range essential {
		if !toolscache.WaitForCacheSync(syncing.Done(), informer.HasSynced) {
			return context.Cause(syncing)
		}
	}
	// A timeout is no error here: a slow optional watch affects only the readers of its kind.
	toolscache.WaitForCacheSync(syncing.Done(), c.optionalSyncedOrFailed)
	return context.Cause(ctx)
}

func (c *Cache) optionalSyncedOrFailed() bool {
	for _, w := range c.optional {
		if errors.Is(w.err(), ErrNotSynced) {
			return false
		}
	}
	return true
}

// CheckWatches returns a *WatchError if the watch of one of these kinds doesn't work.
func (c *Cache) CheckWatches(kinds ...runtime.Object) error {
	for _, kind := range kinds {
		if w := c.optional[kindOf(kind)]; w != nil {
			if err := w.err(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Get returns a *WatchError while the kind's watch doesn't work.
func (c *Cache) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	if err := c.CheckWatches(obj); err != nil {
		return err
	}
	return c.Cache.Get(ctx, key, obj, opts...)
}

// List returns a *WatchError while the kind's watch doesn't work.
func (c *Cache) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	if err := c.CheckWatches(list); err != nil {
		return err
	}
	return c.Cache.List(ctx, list, opts...)
}

// EachPod visits the matching pods of a namespace, or with "" of all. Unlike List, it never has them all in memory.
func (c *Cache) EachPod(namespace string, selector labels.Selector, visit func(*corev1.Pod)) error {
	if err := c.CheckWatches(&corev1.Pod{}); err != nil {
		return err
	}
	return c.pods.each(namespace, selector, visit)
}

// podsBy returns the pods that have a key in one of podIndexes, and that keep accepts.
func (c *Cache) podsBy(index, namespace, key string, keep func(*corev1.Pod) bool) (pods []corev1.Pod, err error) {
	if err := c.CheckWatches(&corev1.Pod{}); err != nil {
		return nil, err
	}
	items, err := c.pods.GetIndexer().ByIndex(index, namespace+"/"+key)
	for _, item := range items {
		if pod, ok := item.(*corev1.Pod); ok && (keep == nil || keep(pod)) {
			pods = append(pods, *pod)
		}
	}
	return pods, err
}

// kindOf returns the kind of an object, or of a list's items.
func kindOf(obj runtime.Object) string {
	if u, ok := obj.(runtime.Unstructured); ok {
		return strings.TrimSuffix(u.GetObjectKind().GroupVersionKind().Kind, "List")
	}
	return strings.TrimSuffix(reflect.TypeOf(obj).Elem().Name(), "List")
}
