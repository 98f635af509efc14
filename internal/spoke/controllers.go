// Package spoke assembles the controllers that serve spokes. An agent runs them for its own
// cluster, and the hub for every cluster in push mode.
package spoke

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"

	"github.com/flotilla-fleet/flotilla/internal/spoke/apply"
	"github.com/flotilla-fleet/flotilla/internal/spoke/connect"
	"github.com/flotilla-fleet/flotilla/internal/spoke/heartbeat"
	"github.com/flotilla-fleet/flotilla/internal/spoke/link"
	"github.com/flotilla-fleet/flotilla/internal/spoke/report"
)

// Controllers are link, apply and report.
type Controllers struct {
	provider connect.Provider
	manager  mcmanager.Manager
}

// Setup adds them to mgr, with workers for that many spokes to be busy at once.
func Setup(mgr manager.Manager, spokes int) (*Controllers, error) {
	c := &Controllers{}
	var err error
	if c.manager, err = mcmanager.WithMultiCluster(mgr, &c.provider); err != nil {
		return nil, err
	}
	workers := spokes * connect.WorkersPerSpoke
	return c, errors.Join(
		connect.AddController(c.manager, "link", workers, link.NewWorker),
		connect.AddController(c.manager, "apply", workers, apply.NewWorker),
		connect.AddController(c.manager, "report", workers, report.NewWorker),
	)
}

// Serve runs them for one spoke until ctx ends.
func (c *Controllers) Serve(ctx context.Context, member connect.Member) {
	c.provider.Serve(ctx, c.manager, member)
}

// Connected reports which of a member's two connections work now.
func (c *Controllers) Connected(member connect.Member) (toSpoke, toHub bool) {
	return c.provider.Connected(member)
}

// Linked returns a Member's Linked: the heartbeat, and beside it what renews that member's token.
func Linked(now func() time.Time, renew func(context.Context, *connect.Hub) error) func(context.Context, *connect.Hub) error {
	return func(ctx context.Context, hub *connect.Hub) error {
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return heartbeat.Run(ctx, hub, now) })
		group.Go(func() error { return renew(ctx, hub) })
		return group.Wait()
	}
}
