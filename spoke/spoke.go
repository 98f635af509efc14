// Package spoke runs the agent: it applies one cluster's shares, and reports on them to the hub.
package spoke

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/auth/token"
	"github.com/flotilla-fleet/flotilla/internal/kube/exporter"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/spoke/internal/agent"
	"github.com/flotilla-fleet/flotilla/spoke/internal/provider"
)

// Options configure an agent. The zero value runs one that listens on no port.
type Options struct {
	// LeaderElection makes the agent act only while it holds its Lease in flotilla-agent.
	LeaderElection bool
	// HealthAddress serves /healthz and /readyz. Empty or "0" serves nothing.
	HealthAddress string
	// MetricsAddress serves /metrics. Empty or "0" serves nothing.
	MetricsAddress string
	// ProfileAddress serves /debug/pprof, with no authentication. Empty or "0" serves nothing.
	ProfileAddress string
	// AllowNamespaces lists existing namespaces that workloads may use, besides those labelled
	// flotilla.dev/allow=true. "*" allows all but kube-*, flotilla-* and those of OpenShift, Rancher, GKE and OCM.
	AllowNamespaces []string
	// Now is the clock that stamps heartbeats and times the token's renewal. Nil is time.Now.
	Now func() time.Time
}

// Run runs an agent in the cluster of cfg until ctx ends. It logs to the logger in ctx. It finds the
// hub through the Secret that "kubectl flotilla join" writes, and keeps the cluster's workloads
// repaired whether or not the hub answers.
func Run(ctx context.Context, cfg *rest.Config, opts Options) error {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	cfg = process.Config(cfg, names.Agent)
	mgr, err := process.NewManager(cfg, process.Identity{
		Name: names.Agent, Namespace: names.AgentNamespace,
		LeaderElection: opts.LeaderElection, HealthAddress: opts.HealthAddress, ProfileAddress: opts.ProfileAddress, Logger: log.FromContext(ctx),
	}, manager.Options{Cache: cache.Options{
		DefaultNamespaces:    map[string]cache.Config{names.AgentNamespace: {}},
		DefaultFieldSelector: fields.OneTermEqualSelector("metadata.name", credentials.SecretName),
	}})
	if err != nil {
		return err
	}
	secrets, err := token.Watch(ctx, mgr.GetCache(), mgr.GetClient())
	if err != nil {
		return err
	}
	controllers, err := agent.Setup(mgr, 1, clock.RealClock{})
	if err != nil {
		return err
	}
	renewer := &token.Renewer{
		Secrets: secrets, Key: client.ObjectKey{Namespace: names.AgentNamespace, Name: credentials.SecretName},
		Format: credentials.ToHub{}, Now: opts.Now,
	}
	self := provider.Config{
		Name: "self", Program: names.Agent, AllowNamespaces: opts.AllowNamespaces,
		Spoke: provider.StaticCredentials(credentials.ClientConfig{Config: cfg}), Hub: renewer.Follow,
		WhileConnected: func(ctx context.Context, hub *provider.Hub) error {
			account := client.ObjectKey{Namespace: hub.Namespace, Name: names.Agent}
			return controllers.HeartbeatAndRenew(ctx, hub, renewer, agent.Issuer{Connection: hub.Connection, Account: account})
		},
	}
	err = mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		controllers.Serve(log.IntoContext(ctx, mgr.GetLogger()), self)
		return nil
	}))
	if err != nil {
		return err
	}
	if err := exporter.Serve(mgr, names.Agent, opts.MetricsAddress, gauges(controllers, self, renewer)); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
