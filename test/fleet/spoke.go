package fleet

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/flotilla-fleet/flotilla/internal/install"
	"github.com/flotilla-fleet/flotilla/test/fleet/loopback"
	"github.com/flotilla-fleet/flotilla/test/fleet/process"
)

const (
	agentProgram   = "flotilla-agent"
	agentNamespace = "flotilla-agent"
	// AgentUser is who an agent is in its own spoke's audit log.
	AgentUser = "system:serviceaccount:" + agentNamespace + ":" + agentProgram

	// image is what Flotilla's Deployments name. Nothing pulls it: the programs run beside the clusters.
	image = "example.com/flotilla:simulated"
)

// Spoke is a spoke cluster and its agent.
type Spoke struct {
	Cluster
	Agent *Program
	// HubURL reaches the hub over this spoke's own link, which Cut and Freeze break.
	HubURL string

	spec SpokeSpec
	link *loopback.Relay
}

// connect gives a spoke its link and its agent, and joins it unless the test wants to.
func (f *Fleet) connect(ctx context.Context, s *Spoke) (err error) {
	if s.link, err = loopback.NewRelay(strings.TrimPrefix(f.Hub.Config.Host, "https://")); err != nil {
		return err
	}
	s.HubURL = "https://" + s.link.Address()
	if s.Agent, err = f.newProgram(s.Name+"-"+agentProgram, agentProgram, s.plane, agentNamespace, f.opts.AgentArgs); err != nil {
		return err
	}
	if s.spec.Unjoined {
		return nil
	}

	err = install.Join(ctx, f.Hub.Config, s.Config, install.JoinOptions{
		Name:             s.Name,
		Labels:           s.spec.Labels,
		HeartbeatSeconds: HeartbeatSeconds,
		HubURL:           s.HubURL,
		Image:            image,
	})
	if err != nil {
		return withLog(ctx, fmt.Errorf("joining %s: %w", s.Name, err), f.Hub.Controller)
	}
	if err := s.Agent.Start(ctx); err != nil {
		return err
	}
	if err := install.WaitReady(ctx, f.Hub.Config, s.Name); err != nil {
		return withLog(ctx, fmt.Errorf("waiting for %s: %w", s.Name, err), s.Agent)
	}
	f.report.Printf("%s has joined", s.Name)
	return nil
}

// withLog quotes the program that was being waited for, since its log may be about to go with the fleet.
func withLog(ctx context.Context, err error, program *Program) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	return fmt.Errorf("%w; %s ends:\n%s", err, program.Log, process.Tail(program.Log))
}

// Cut drops a spoke's connections to the hub and refuses new ones.
func (f *Fleet) Cut(spoke string) error {
	return f.changeLink(spoke, func(link *loopback.Relay) error {
		link.Cut()
		return nil
	})
}

// Freeze makes a spoke's calls to the hub hang.
func (f *Fleet) Freeze(spoke string) error { return f.changeLink(spoke, (*loopback.Relay).Freeze) }

// Heal undoes Cut or Freeze.
func (f *Fleet) Heal(spoke string) error { return f.changeLink(spoke, (*loopback.Relay).Heal) }

func (f *Fleet) changeLink(name string, change func(*loopback.Relay) error) error {
	spoke := f.Spoke(name)
	if spoke == nil {
		return fmt.Errorf("no spoke is named %q; the spokes are %s", name, strings.Join(f.SpokeNames(), ", "))
	}
	return change(spoke.link)
}
