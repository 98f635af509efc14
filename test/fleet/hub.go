package fleet

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/internal/cli/install"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
)

// HubUser is who the hub's controllers are in the hub's audit log.
const HubUser = serviceAccountPrefix + names.HubNamespace + ":" + names.Hub

// Hub is the hub cluster and the flotilla-hub that runs against it.
type Hub struct {
	Cluster
	// Controller is the flotilla-hub that Start started.
	Controller *Program

	fleet    *Fleet
	mu       sync.Mutex
	replicas []*Program
}

func (h *Hub) start(ctx context.Context) (err error) {
	opts := h.fleet.clusterOptions(HubName)
	// The node is for the hub's own Deployment, whose pod is simulated like any other.
	opts.Nodes, opts.Bare = 1, h.fleet.opts.BareHub
	opts.Prepare = func(ctx context.Context, config *rest.Config) error {
		if h.fleet.opts.Release != nil {
			return h.installRelease(ctx, config)
		}
		if err := install.Hub(ctx, config, install.HubOptions{Image: image}); err != nil {
			return fmt.Errorf("installing Flotilla: %w", err)
		}
		return nil
	}
	if err := h.boot(ctx, opts); err != nil {
		return err
	}
	if h.Controller, err = h.NewReplica(); err != nil {
		return err
	}
	return h.Controller.Start(ctx)
}

// NewReplica returns one more flotilla-hub, not yet started. It ends with the fleet.
func (h *Hub) NewReplica() (*Program, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	name := names.Hub
	if len(h.replicas) > 0 {
		name = fmt.Sprintf("%s-%d", names.Hub, len(h.replicas)+1)
	}
	replica, err := h.fleet.newProgram(name, names.Hub, &h.Cluster, names.HubNamespace, h.fleet.opts.HubArgs)
	if err != nil {
		return nil, err
	}
	h.replicas = append(h.replicas, replica)
	return replica, nil
}

// Restore takes the hub cluster back to a snapshot, and restarts each flotilla-hub that was running.
// To look at the restored state before Flotilla does, stop Controller first.
func (h *Hub) Restore(ctx context.Context, snapshot controlplane.Snapshot) error {
	return h.restartAround(ctx, func() error { return h.RestoreStore(ctx, snapshot) })
}

// Rebuild replaces the hub cluster with a new one at the same address, installs Flotilla and restarts each
// flotilla-hub that was running. The agents run on, with credentials that are void until Spoke.Join.
func (h *Hub) Rebuild(ctx context.Context) error {
	return h.restartAround(ctx, func() error { return h.rebuild(ctx) })
}

func (h *Hub) restartAround(ctx context.Context, change func() error) error {
	running := slices.DeleteFunc(h.allReplicas(), func(p *Program) bool { return p.PID() == 0 })
	for _, replica := range running {
		replica.Kill()
	}
	if err := change(); err != nil {
		return err
	}
	if err := h.Controller.DropLease(ctx); err != nil {
		return err
	}
	for _, replica := range running {
		if err := replica.Start(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (h *Hub) allReplicas() []*Program {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.replicas)
}
