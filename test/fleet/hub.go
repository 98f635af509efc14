package fleet

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/internal/install"
)

const (
	hubProgram   = "flotilla-hub"
	hubNamespace = "flotilla-system"
	// HubUser is who the hub's controllers are in the hub's audit log.
	HubUser = "system:serviceaccount:" + hubNamespace + ":" + hubProgram
)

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
	opts.Nodes = 1
	opts.Prepare = func(ctx context.Context, config *rest.Config) error {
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
	name := hubProgram
	if len(h.replicas) > 0 {
		name = fmt.Sprintf("%s-%d", hubProgram, len(h.replicas)+1)
	}
	replica, err := h.fleet.newProgram(name, hubProgram, h.plane, hubNamespace, h.fleet.opts.HubArgs)
	if err != nil {
		return nil, err
	}
	h.replicas = append(h.replicas, replica)
	return replica, nil
}

func (h *Hub) allReplicas() []*Program {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.replicas)
}
