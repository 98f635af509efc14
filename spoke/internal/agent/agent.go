// Package agent assembles the provider and the controllers. spoke.Run uses it for the agent's own
// cluster, and package embedded for every cluster in push mode.
package agent

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"

	"github.com/flotilla-fleet/flotilla/internal/auth/token"
	"github.com/flotilla-fleet/flotilla/spoke/internal/builder"
	"github.com/flotilla-fleet/flotilla/spoke/internal/connection"
	"github.com/flotilla-fleet/flotilla/spoke/internal/controller/apply"
	"github.com/flotilla-fleet/flotilla/spoke/internal/controller/heartbeat"
	"github.com/flotilla-fleet/flotilla/spoke/internal/controller/query"
	"github.com/flotilla-fleet/flotilla/spoke/internal/controller/report"
	"github.com/flotilla-fleet/flotilla/spoke/internal/controller/sync"
	"github.com/flotilla-fleet/flotilla/spoke/internal/controller/usage"
	"github.com/flotilla-fleet/flotilla/spoke/internal/provider"
)

// Agent runs the sync, apply, report and query controllers, and a heartbeat and a usage report for each spoke.
type Agent struct {
	provider *provider.Provider
	manager  mcmanager.Manager
	clock    clock.Clock
}

// Setup adds the controllers to mgr, with enough workers for busySpokes clusters to be busy at once.
func Setup(mgr manager.Manager, busySpokes int, clk clock.WithDelayedExecution) (*Agent, error) {
	a := &Agent{provider: provider.New(clk), clock: clk}
	var err error
	if a.manager, err = mcmanager.WithMultiCluster(mgr, a.provider); err != nil {
		return nil, err
	}
	opts := builder.Options{Workers: busySpokes * builder.WorkersPerSpoke, Clock: clk}
	return a, errors.Join(sync.Setup(a.manager, opts), apply.Setup(a.manager, opts), report.Setup(a.manager, opts), query.Setup(a.manager, opts))
}

// Serve runs the controllers for one spoke until ctx ends.
func (a *Agent) Serve(ctx context.Context, cfg provider.Config) {
	a.provider.Serve(ctx, a.manager, cfg)
}

// Connected reports which of a spoke's two connections work now.
func (a *Agent) Connected(cfg provider.Config) (toSpoke, toHub bool) {
	return a.provider.Connected(cfg)
}

// Issuer is the cluster that issues a Renewer's token, and the token's ServiceAccount there.
type Issuer struct {
	*connection.Connection
	Account client.ObjectKey
}

// HeartbeatAndRenew is the work of a Config's WhileConnected. It sends heartbeats and usage reports, and keeps the renewer's token and CA valid.
func (a *Agent) HeartbeatAndRenew(ctx context.Context, hub *provider.Hub, renewer *token.Renewer, issuer Issuer) error {
	published, err := issuer.WatchRootCA(ctx, issuer.Account.Namespace)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return heartbeat.Run(ctx, hub, heartbeat.Options{Clock: a.clock, Stamp: renewer.Now, Credentials: renewer.Report})
	})
	group.Go(func() error { return usage.Run(ctx, hub, a.clock) })
	group.Go(func() error { return renewer.Renew(ctx, issuer.GetClient(), issuer.Account) })
	group.Go(func() error { return renewer.FollowCA(ctx, published) })
	return group.Wait()
}
