// Package connection keeps the connections that the spoke controllers work through: one to each spoke,
// and for each spoke one to the hub. It is their multicluster-runtime provider.
//
// No controller ever reads a cache that has gone stale. A connection ends, with its caches, when an
// essential watch fails. The cache of an optional one refuses to be read until that watch works again.
package connection

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
)

// syncTimeout bounds the first listing of a large cluster.
const syncTimeout = 2 * time.Minute

// connection is one working link to an API server.
type connection struct {
	cluster.Cluster
	config *rest.Config
	http   *http.Client
	raw    rest.Interface
	guard  *guardedCache
	// Disconnect ends the connection. A new one is made after it.
	Disconnect context.CancelCauseFunc
}

// open prepares a connection that lasts as long as ctx, which drop must end.
func open(ctx context.Context, disconnect context.CancelCauseFunc, cfg *rest.Config) (connection, error) {
	httpClient, err := newHTTPClient(ctx, cfg, disconnect)
	if err != nil {
		return connection{}, err
	}
	raw, err := discovery.NewDiscoveryClientForConfigAndClient(cfg, httpClient)
	if err != nil {
		return connection{}, err
	}
	return connection{config: cfg, http: httpClient, raw: raw.RESTClient(), Disconnect: disconnect}, nil
}

// get reads a path of the API server.
func (c *connection) get(ctx context.Context, path string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, process.CallTimeout)
	defer cancel()
	result := c.raw.Get().AbsPath(path).MaxRetries(0).Do(ctx)
	body, _ := result.Raw()
	return body, result.Error()
}

// watch starts the caches, and returns once each is full or has failed.
func (c *connection) watch(ctx context.Context, watches []cache.Watch, transform toolscache.TransformFunc) error {
	filters := map[client.Object]ctrlcache.ByObject{}
	c.guard = &guardedCache{optional: map[string]*optionalWatch{}}
	for _, w := range watches {
		if filters[w.Object] = w.Filter; w.Optional {
			c.guard.optional[kindOf(w.Object)] = &optionalWatch{kind: kindOf(w.Object), changed: &c.guard.changed}
		}
	}
	var err error
	c.Cluster, err = cluster.New(c.config, func(o *cluster.Options) {
		o.Scheme, o.HTTPClient = process.Scheme, c.http
		o.MapperProvider = func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return mapperFor(watches), nil }
		o.Client.Cache = &client.CacheOptions{Unstructured: true, Reader: c.guard}
		o.Cache = ctrlcache.Options{
			ByObject: filters, DefaultTransform: transform, ReaderFailOnMissingInformer: true, DefaultWatchErrorHandler: c.watchFailed,
			NewInformer: c.guard.informers(toolscache.NewSharedIndexInformer),
		}
	})
	if err != nil {
		return err
	}
	c.guard.Reader = c.GetCache()
	var essential []ctrlcache.Informer
	for _, w := range watches {
		informer, err := c.GetCache().GetInformer(ctx, w.Object)
		if err != nil {
			return err
		}
		if !w.Optional {
			essential = append(essential, informer)
		}
		for name, index := range w.Indexes {
			if err := c.GetFieldIndexer().IndexField(ctx, w.Object, name, index); err != nil {
				return err
			}
		}
	}
	go func() { c.Disconnect(c.GetCache().Start(ctx)) }()

	syncing, cancel := context.WithTimeoutCause(ctx, syncTimeout, errors.New("the API server takes too long to list"))
	defer cancel()
	for _, informer := range essential {
		if !toolscache.WaitForCacheSync(syncing.Done(), informer.HasSynced) {
			return context.Cause(syncing)
		}
	}
	// One that is slower still harms only what needs it.
	toolscache.WaitForCacheSync(syncing.Done(), c.guard.settled)
	return context.Cause(ctx)
}

// Unwatched returns a *inventory.WatchError if the watch of one of these kinds doesn't work.
func (c *connection) Unwatched(kinds ...client.Object) error {
	for _, kind := range kinds {
		if err := c.guard.check(kind); err != nil {
			return err
		}
	}
	return nil
}

func (c *connection) watchFailed(ctx context.Context, _ *toolscache.Reflector, err error) {
	switch onOwnFailure := cache.FailureHandler(ctx); {
	case cache.IsNormalWatchEnd(err):
	case onOwnFailure != nil:
		onOwnFailure(err)
	default:
		c.Disconnect(fmt.Errorf("a watch broke: %w", err))
	}
}

// mapperFor adds the watched kinds that have no Go type, whose version differs between spokes.
func mapperFor(watches []cache.Watch) meta.RESTMapper {
	untyped := meta.NewDefaultRESTMapper(nil)
	for _, w := range watches {
		if _, ok := w.Object.(runtime.Unstructured); ok {
			untyped.Add(w.Object.GetObjectKind().GroupVersionKind(), meta.RESTScopeNamespace)
		}
	}
	return meta.MultiRESTMapper{mapper, untyped}
}

// mapper is fixed, because discovery takes no context and can't be bounded.
var mapper = func() meta.RESTMapper {
	m := meta.NewDefaultRESTMapper(nil)
	clusterScoped := map[string]bool{"Namespace": true, "Node": true, "RemoteCluster": true}
	add := func(gvk schema.GroupVersionKind) {
		if clusterScoped[gvk.Kind] {
			m.Add(gvk, meta.RESTScopeRoot)
		} else {
			m.Add(gvk, meta.RESTScopeNamespace)
		}
	}
	for gvk := range process.Scheme.AllKnownTypes() {
		add(gvk)
	}
	return m
}()
