// Package controller assembles the controllers that serve spokes. An agent runs them for its own
// cluster, and the hub for every cluster in push mode.
package controller

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"

	"github.com/flotilla-fleet/flotilla/spoke/internal/connection"
	"github.com/flotilla-fleet/flotilla/spoke/internal/controller/apply"
	"github.com/flotilla-fleet/flotilla/spoke/internal/controller/heartbeat"
	"github.com/flotilla-fleet/flotilla/spoke/internal/controller/report"
	"github.com/flotilla-fleet/flotilla/spoke/internal/controller/sync"
)

// Controllers are link, apply and report.
type Controllers struct {
	provider connection.Provider
	manager  mcmanager.Manager
}

// Setup adds them to mgr, with workers for that many spokes to be busy at once.
func Setup(mgr manager.Manager, spokes int) (*Controllers, error) {
	c := &Controllers{}
	var err error
	if c.manager, err = mcmanager.WithMultiCluster(mgr, &c.provider); err != nil {
		return nil, err
	}
	workers := spokes * connection.WorkersPerSpoke
	return c, errors.Join(
		connection.AddController(c.manager, "link", workers, sync.NewWorker),
		connection.AddController(c.manager, "apply", workers, apply.NewWorker),
		connection.AddController(c.manager, "report", workers, report.NewWorker),
	)
}

// Serve runs them for one spoke until ctx ends.
func (c *Controllers) Serve(ctx context.Context, member connection.Member) {
	c.provider.Serve(ctx, c.manager, member)
}

// Connected reports which of a member's two connections work now.
func (c *Controllers) Connected(member connection.Member) (toSpoke, toHub bool) {
	return c.provider.Connected(member)
}

// HeartbeatAndRenew returns a Member's Linked: the heartbeat, and beside it what renews that member's token.
func HeartbeatAndRenew(now func() time.Time, renew func(context.Context, *connection.Hub) error) func(context.Context, *connection.Hub) error {
	return func(ctx context.Context, hub *connection.Hub) error {
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return heartbeat.Run(ctx, hub, now) })
		group.Go(func() error { return renew(ctx, hub) })
		return group.Wait()
	}
}
