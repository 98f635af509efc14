// Package provider is the multicluster-runtime provider of the agent's controllers. For each spoke it
// offers two clusters: a Spoke, and that spoke's own connection to the Hub. A cluster is offered only
// while its connection works, and the state that the controllers keep for a cluster ends with it.
package provider

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"

	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/spoke/internal/connection"
)

// CredentialsFunc returns the credentials for one connection, which lasts as long as ctx. It may
// call disconnect later, when the credentials are replaced.
type CredentialsFunc func(ctx context.Context, disconnect context.CancelCauseFunc) (credentials.ClientConfig, error)

// StaticCredentials returns a CredentialsFunc whose credentials never change.
func StaticCredentials(creds credentials.ClientConfig) CredentialsFunc {
	return func(context.Context, context.CancelCauseFunc) (credentials.ClientConfig, error) { return creds, nil }
}

// Config says how to serve one spoke.
type Config struct {
	// Name identifies the spoke within this process.
	Name multicluster.ClusterName
	// Program identifies this process to API servers.
	Program string
	// Spoke and Hub give the credentials for each side. Hub also gives the name of the spoke's RemoteCluster.
	Spoke, Hub CredentialsFunc
	// AllowNamespaces lists existing namespaces that workloads may use without a label, or "*".
	AllowNamespaces []string
	// LeaseHolder, if set, is the identity under which to hold the agent's leader Lease on the spoke.
	LeaseHolder string
	// WhileConnected runs for as long as both connections work. When it returns, the connection to the hub ends.
	WhileConnected func(context.Context, *Hub) error
	// OnSpokeError, if set, is called each time that the connection to the spoke ends or can't be made.
	OnSpokeError func(error)
}

func (c Config) hubName() multicluster.ClusterName { return c.Name + "@hub" }

// Provider offers working connections to multicluster-runtime.
type Provider struct {
	clock clock.PassiveClock

	mu       sync.RWMutex
	clusters map[multicluster.ClusterName]Cluster
}

var _ multicluster.Provider = (*Provider)(nil)

// New returns a Provider with no clusters. Serve adds them.
func New(clk clock.PassiveClock) *Provider {
	return &Provider{clock: clk, clusters: map[multicluster.ClusterName]Cluster{}}
}

// Get returns a *Spoke or a *Hub whose connection works now.
func (p *Provider) Get(_ context.Context, name multicluster.ClusterName) (cluster.Cluster, error) {
	if c := p.connected(name); c != nil {
		return c, nil
	}
	return nil, multicluster.ErrClusterNotFound
}

// Connected reports which of a spoke's two connections work now.
func (p *Provider) Connected(cfg Config) (toSpoke, toHub bool) {
	return p.connected(cfg.Name) != nil, p.connected(cfg.hubName()) != nil
}

func (p *Provider) connected(name multicluster.ClusterName) Cluster {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if c, ok := p.clusters[name]; ok && c.Context().Err() == nil {
		return c
	}
	return nil
}

// IndexField always fails. A cluster is engaged only after its cache has synced, so its indexes must be known earlier.
func (p *Provider) IndexField(context.Context, client.Object, string, client.IndexerFunc) error {
	return errors.New("a spoke's indexes are declared in package cache")
}

// Serve keeps one spoke connected and engaged until ctx ends. Each spoke has its own call, and its
// own sockets, so a spoke that hangs delays no other.
func (p *Provider) Serve(ctx context.Context, controllers multicluster.Aware, cfg Config) {
	connection.KeepConnected(ctx, connection.ToSpoke, cfg.OnSpokeError, func(ctx context.Context, disconnect context.CancelCauseFunc) error {
		return p.serveSpoke(ctx, disconnect, controllers, cfg)
	})
}

// serveSpoke runs one connection to the spoke, and within that, one connection to the hub after another.
func (p *Provider) serveSpoke(ctx context.Context, disconnect context.CancelCauseFunc, controllers multicluster.Aware, cfg Config) error {
	creds, err := cfg.Spoke(ctx, disconnect)
	if err != nil {
		return err
	}
	spoke, err := dialSpoke(ctx, disconnect, process.Config(creds.Config, cfg.Program), p.clock)
	if err != nil {
		return err
	}
	if cfg.LeaseHolder != "" {
		release, err := spoke.AcquireLease(cfg.LeaseHolder, cfg.OnSpokeError)
		defer release()
		if err != nil {
			return err
		}
	}
	spoke.AllowNamespaces = cfg.AllowNamespaces
	return p.engageWhile(ctx, controllers, cfg.Name, spoke, func() error {
		connection.KeepConnected(ctx, connection.ToHub, nil, func(ctx context.Context, disconnect context.CancelCauseFunc) error {
			return p.serveHub(ctx, disconnect, controllers, cfg, spoke)
		})
		return nil
	})
}

// serveHub runs one connection to the hub.
func (p *Provider) serveHub(ctx context.Context, disconnect context.CancelCauseFunc, controllers multicluster.Aware, cfg Config, spoke *Spoke) error {
	creds, err := cfg.Hub(ctx, disconnect)
	if err != nil {
		return err
	}
	hub, err := dialHub(ctx, disconnect, spoke, creds.Cluster, process.Config(creds.Config, cfg.Program))
	if err != nil {
		return explainUnauthorized(creds.Cluster, err)
	}
	return p.engageWhile(ctx, controllers, cfg.hubName(), hub, func() error {
		log.FromContext(ctx).Info("Connected to the hub", "server", creds.Config.Host, "cluster", creds.Cluster)
		return cfg.WhileConnected(ctx, hub)
	})
}

// engageWhile offers a cluster to the controllers until run returns.
func (p *Provider) engageWhile(ctx context.Context, controllers multicluster.Aware, name multicluster.ClusterName, c Cluster, run func() error) error {
	p.mu.Lock()
	p.clusters[name] = c
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		// A later Serve for the same name may have replaced the entry.
		if p.clusters[name] == c {
			delete(p.clusters, name)
		}
	}()
	if err := controllers.Engage(ctx, name, c); err != nil {
		return fmt.Errorf("starting the controllers: %w", err)
	}
	return run()
}
