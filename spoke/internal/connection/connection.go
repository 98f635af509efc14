// Package connection dials an API server, notices when it stops answering, and reconnects. It knows
// nothing about Bundles: package provider builds the spoke's and the hub's connection on it.
package connection

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/version"
	clientdiscovery "k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
)

// Connection is one working connection to an API server. It never recovers: after a failure it
// ends, together with its cache, and KeepConnected dials a new one.
type Connection struct {
	// Cluster and Cache are set by StartCache.
	cluster.Cluster
	Cache *cache.Cache
	// Disconnect ends the connection.
	Disconnect context.CancelCauseFunc

	ctx      context.Context
	config   *rest.Config
	http     *http.Client
	rest     rest.Interface
	watchdog *watchdog
}

// Dial prepares a connection that lasts as long as ctx. disconnect must cancel ctx.
func Dial(ctx context.Context, disconnect context.CancelCauseFunc, cfg *rest.Config) (*Connection, error) {
	transport, err := newTransport(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return dialOver(ctx, disconnect, cfg, transport)
}

func dialOver(ctx context.Context, disconnect context.CancelCauseFunc, cfg *rest.Config, transport http.RoundTripper) (*Connection, error) {
	watchdog := newWatchdog(transport, disconnect)
	httpClient := &http.Client{Transport: newRetryAfterGate(watchdog)}
	discovery, err := clientdiscovery.NewDiscoveryClientForConfigAndClient(cfg, httpClient)
	if err != nil {
		return nil, err
	}
	return &Connection{Disconnect: disconnect, ctx: ctx, config: cfg, http: httpClient, rest: discovery.RESTClient(), watchdog: watchdog}, nil
}

// Throttled reports whether an essential watch is closed because the API server is too busy, and for how long. Its
// cache lags meanwhile.
func (c *Connection) Throttled() (time.Duration, bool) { return c.watchdog.throttledFor() }

// Context is cancelled when the connection ends.
func (c *Connection) Context() context.Context { return c.ctx }

// GetConfig returns the config that was dialled. It works before StartCache.
func (c *Connection) GetConfig() *rest.Config { return c.config }

// GetHTTPClient returns the connection's own HTTP client. It works before StartCache.
func (c *Connection) GetHTTPClient() *http.Client { return c.http }

// URL returns the address of a path on the API server.
func (c *Connection) URL(path ...string) *url.URL { return c.rest.Get().AbsPath(path...).URL() }

// GetJSON reads a path of the API server, with a timeout and no retry.
func (c *Connection) GetJSON(ctx context.Context, path string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, process.CallTimeout)
	defer cancel()
	result := c.rest.Get().AbsPath(path).MaxRetries(0).Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw()
	return json.Unmarshal(body, into)
}

// Probe checks that the API server answers, and returns its Kubernetes version.
func (c *Connection) Probe(ctx context.Context) (string, error) {
	var info version.Info
	err := c.GetJSON(ctx, "/version", &info)
	return info.GitVersion, err
}

// StartCache builds the connection's clients and cache. It returns once each watch has synced or failed.
func (c *Connection) StartCache(watches []cache.Watch, transform toolscache.TransformFunc) error {
	var err error
	c.Cluster, err = cluster.New(c.config, func(o *cluster.Options) {
		o.Scheme, o.HTTPClient = process.Scheme, c.http
		o.MapperProvider = func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return mapperFor(watches), nil }
		o.Client.Cache = &client.CacheOptions{Unstructured: true}
		o.Cache.DefaultTransform = transform
		o.NewCache = func(cfg *rest.Config, opts ctrlcache.Options) (_ ctrlcache.Cache, err error) {
			c.Cache, err = cache.New(cfg, opts, watches, c.Disconnect)
			return c.Cache, err
		}
	})
	if err != nil {
		return err
	}
	return c.Cache.StartAndSync(c.ctx)
}
