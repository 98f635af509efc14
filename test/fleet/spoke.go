package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/flotilla-fleet/flotilla/internal/cli/install"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/fleet/kind"
	"github.com/flotilla-fleet/flotilla/test/fleet/loopback"
	"github.com/flotilla-fleet/flotilla/test/fleet/process"
)

const (
	serviceAccountPrefix = "system:serviceaccount:"
	// AgentUser is who an agent is in its own spoke's audit log.
	AgentUser = serviceAccountPrefix + names.AgentNamespace + ":" + names.Agent

	// image is what Flotilla's Deployments name. Nothing pulls it: the programs run beside the clusters.
	image = "example.com/flotilla:simulated"
)

// Spoke is a spoke cluster and its agent.
type Spoke struct {
	Cluster
	Agent *Program
	// HubURL reaches the hub through this spoke's own relay, which Cut and Freeze break.
	HubURL string

	fleet *Fleet
	spec  SpokeSpec
	relay *loopback.Relay
}

// UserAtHub is who the spoke's agent is in the hub's audit log.
func (s *Spoke) UserAtHub() string {
	return serviceAccountPrefix + names.ClusterNamespace(s.Name) + ":" + names.Agent
}

// connect gives a spoke its relay and its agent, and joins it unless the test wants to.
func (s *Spoke) connect(ctx context.Context) (err error) {
	f := s.fleet
	if s.relay, err = loopback.NewRelay(strings.TrimPrefix(f.Hub.Config.Host, "https://")); err != nil {
		return err
	}
	s.HubURL = "https://" + s.relay.Address()
	if s.Agent, err = f.newProgram(s.Name+"-"+names.Agent, names.Agent, &s.Cluster, names.AgentNamespace, f.opts.AgentArgs); err != nil {
		return err
	}
	if s.spec.Unjoined {
		return nil
	}
	if f.opts.Release != nil {
		err = s.JoinWithRelease(ctx)
	} else {
		err = s.Join(ctx, s.JoinOptions())
	}
	if err != nil {
		return err
	}
	f.report.Printf("%s has joined", s.Name)
	return nil
}

// JoinOptions returns the options with which Start joins the spoke.
func (s *Spoke) JoinOptions() install.JoinOptions {
	return install.JoinOptions{
		Name:                 s.Name,
		Labels:               maps.Clone(s.spec.Labels),
		HeartbeatSeconds:     cmp.Or(s.fleet.opts.Beat, HeartbeatSeconds),
		PrivilegedNamespaces: "*",
		HubURL:               s.HubURL,
		Image:                image,
		Manifests:            new(true),
		Logs:                 new(true),
	}
}

// Join does what "kubectl flotilla join" does, starts the agent unless it is running, and waits for Ready.
func (s *Spoke) Join(ctx context.Context, options install.JoinOptions) error {
	hub := s.fleet.Hub
	if err := install.Join(ctx, hub.Config, s.Config, options); err != nil {
		return withLog(ctx, fmt.Errorf("joining %s: %w", s.Name, err), hub.Controller)
	}
	return s.startAgent(ctx, options.Name)
}

// startAgent starts the agent unless it is running, and waits until the RemoteCluster of that name is Ready.
func (s *Spoke) startAgent(ctx context.Context, name string) error {
	if s.Agent.PID() == 0 {
		if err := s.Agent.Start(ctx); err != nil {
			return err
		}
	}
	if err := install.WaitReady(ctx, s.fleet.Hub.Config, name); err != nil {
		return withLog(ctx, fmt.Errorf("waiting for %s: %w", s.Name, err), s.Agent)
	}
	return nil
}

// Rebuild kills the agent and replaces the spoke with an empty cluster of another identity, at the same
// address. The hub is not told.
func (s *Spoke) Rebuild(ctx context.Context) error {
	s.Agent.Kill()
	return s.rebuild(ctx)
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
	return f.changeConnection(spoke, kind.Refused, func(relay *loopback.Relay) error {
		relay.Cut()
		return nil
	})
}

// Freeze makes a spoke's calls to the hub hang.
func (f *Fleet) Freeze(spoke string) error {
	return f.changeConnection(spoke, kind.Hung, (*loopback.Relay).Freeze)
}

// Heal undoes Cut or Freeze.
func (f *Fleet) Heal(spoke string) error {
	return f.changeConnection(spoke, kind.Open, (*loopback.Relay).Heal)
}

func (f *Fleet) changeConnection(name string, onKind kind.Link, change func(*loopback.Relay) error) error {
	spoke := f.Spoke(name)
	if spoke == nil {
		return fmt.Errorf("no spoke is named %q; the spokes are %s", name, strings.Join(f.SpokeNames(), ", "))
	}
	if spoke.Node != nil {
		return spoke.setConnectionOnKind(onKind)
	}
	return change(spoke.relay)
}
