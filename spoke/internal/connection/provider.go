package connection

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"

	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
)

const (
	firstRetry = 200 * time.Millisecond
	lastRetry  = 4 * time.Second
	// lastRelist is for a spoke that answers and refuses one kind. Each try lists all the others.
	lastRelist = 30 * time.Second
)

// CredentialsFunc returns the credentials for one connection. That lasts as long as ctx, and drop ends it.
type CredentialsFunc func(ctx context.Context, disconnect context.CancelCauseFunc) (credentials.ClientConfig, error)

// StaticCredentials is a Way that never changes.
func StaticCredentials(access credentials.ClientConfig) CredentialsFunc {
	return func(context.Context, context.CancelCauseFunc) (credentials.ClientConfig, error) { return access, nil }
}

// Member says how to serve one spoke.
type Member struct {
	// Name identifies the spoke within this process, and Program the process to API servers.
	Name    multicluster.ClusterName
	Program string
	// Spoke leads to it, and Hub to the hub. The latter also gives the spoke's name there.
	Spoke, Hub CredentialsFunc
	// AllowNamespaces lists existing namespaces that workloads may use without a label, or "*".
	AllowNamespaces []string
	// LeaseHolder, if set, is the identity under which to hold the agent's leader Lease on the spoke.
	LeaseHolder string
	// WhileConnected runs for as long as both connections work. Its error ends the one to the hub.
	WhileConnected func(context.Context, *Hub) error
	// OnSpokeError, if set, is told each time that the connection to the spoke ends or can't be made.
	OnSpokeError func(error)
}

func (m Member) hubName() multicluster.ClusterName { return m.Name + "@hub" }

// Provider publishes working connections to multicluster-runtime. Its zero value is ready to use.
type Provider struct {
	mu       sync.RWMutex
	clusters map[multicluster.ClusterName]cluster.Cluster
}

var _ multicluster.Provider = (*Provider)(nil)

// Get returns a connection that works now.
func (p *Provider) Get(_ context.Context, name multicluster.ClusterName) (cluster.Cluster, error) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if c, ok := p.clusters[name]; ok {
		return c, nil
	}
	return nil, multicluster.ErrClusterNotFound
}

// Connected reports which of a member's two connections work now.
func (p *Provider) Connected(m Member) (toSpoke, toHub bool) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.clusters[m.Name] != nil, p.clusters[m.hubName()] != nil
}

// IndexField refuses: a connection is engaged only once its caches are full, so it takes its
// indexes from package inventory beforehand.
func (p *Provider) IndexField(context.Context, client.Object, string, client.IndexerFunc) error {
	return errors.New("a spoke's indexes are declared in package inventory")
}

// Serve keeps one spoke connected until ctx ends. It shares nothing with any other spoke's Serve,
// so one that hangs holds up no other.
func (p *Provider) Serve(ctx context.Context, aware multicluster.Aware, m Member) {
	retry(ctx, "spoke", m.OnSpokeError, func(ctx context.Context, disconnect context.CancelCauseFunc) error {
		access, err := m.Spoke(ctx, disconnect)
		if err != nil {
			return err
		}
		spoke, err := dialSpoke(ctx, disconnect, process.Config(access.Config, m.Program))
		if err != nil {
			return err
		}
		if m.LeaseHolder != "" {
			unlock, err := spoke.lock(ctx, m.LeaseHolder, m.OnSpokeError)
			defer unlock()
			if err != nil {
				return err
			}
		}
		spoke.AllowNamespaces = m.AllowNamespaces
		return p.engage(ctx, aware, m.Name, spoke, func() error {
			retry(ctx, "hub", nil, func(ctx context.Context, disconnect context.CancelCauseFunc) error {
				return p.link(ctx, disconnect, aware, m, spoke)
			})
			return nil
		})
	})
}

func (p *Provider) link(ctx context.Context, disconnect context.CancelCauseFunc, aware multicluster.Aware, m Member, spoke *Spoke) error {
	access, err := m.Hub(ctx, disconnect)
	if err != nil {
		return err
	}
	name, cfg := access.Cluster, process.Config(access.Config, m.Program)
	hub, err := dialHub(ctx, disconnect, spoke, name, cfg)
	if err != nil {
		return explainRefusal(name, err)
	}
	return p.engage(ctx, aware, m.hubName(), hub, func() error {
		log.FromContext(ctx).Info("Connected to the hub", "server", cfg.Host, "cluster", name)
		return m.WhileConnected(ctx, hub)
	})
}

// engage hands a connection to the controllers for as long as hold runs.
func (p *Provider) engage(ctx context.Context, aware multicluster.Aware, name multicluster.ClusterName, c cluster.Cluster, hold func() error) error {
	p.mu.Lock()
	if p.clusters == nil {
		p.clusters = map[multicluster.ClusterName]cluster.Cluster{}
	}
	p.clusters[name] = c
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.clusters, name)
	}()
	if err := aware.Engage(ctx, name, c); err != nil {
		return fmt.Errorf("starting the controllers: %w", err)
	}
	return hold()
}

// retry runs one connection after another, and logs each new reason why they end.
func retry(ctx context.Context, side string, failed func(error), run func(context.Context, context.CancelCauseFunc) error) {
	pause, logged := firstRetry, ""
	for {
		started := time.Now()
		life, disconnect := context.WithCancelCause(ctx)
		disconnect(run(life, disconnect))
		if ctx.Err() != nil {
			return
		}
		cause := context.Cause(life)
		if time.Since(started) > time.Minute {
			pause, logged = firstRetry, ""
		}
		if cause.Error() != logged {
			logged = cause.Error()
			log.FromContext(ctx).Error(cause, "No connection; pods are left running", "to", side)
		}
		if failed != nil {
			failed(cause)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait.Jitter(pause, 0.25)):
		}
		longest := lastRetry
		if reason := apierrors.ReasonForError(cause); side == "spoke" && reason != "" && reason != metav1.StatusReasonUnauthorized {
			longest = lastRelist
		}
		pause = min(2*pause, longest)
	}
}
