// Package embedded runs the agent's controllers inside the hub, for clusters in push mode. It is
// the only part of the agent that the hub imports. Other programs should call spoke.Run.
package embedded

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"

	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/auth/token"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/spoke/internal/agent"
	"github.com/flotilla-fleet/flotilla/spoke/internal/connection"
	"github.com/flotilla-fleet/flotilla/spoke/internal/provider"
)

// Agent is one set of the agent's controllers, which serves any number of spokes.
type Agent struct {
	controllers *agent.Agent
	hub         *rest.Config
}

// Spoke says how to serve one cluster.
type Spoke struct {
	// Name is the name of the RemoteCluster.
	Name string
	// LeaseHolder is the identity under which the hub holds the agent's leader Lease on the spoke.
	LeaseHolder string
	// Credentials follows and renews the kubeconfig for the spoke.
	Credentials *token.Renewer
	// OnStatus gets the error each time that the connection to the spoke fails, and nil once it works.
	OnStatus func(context.Context, error)
}

// Setup adds the controllers to mgr, with enough workers for busySpokes clusters to be busy at once.
func Setup(mgr manager.Manager, busySpokes int) (*Agent, error) {
	controllers, err := agent.Setup(mgr, busySpokes, clock.RealClock{})
	if err != nil {
		return nil, err
	}
	return &Agent{controllers: controllers, hub: mgr.GetConfig()}, nil
}

// Serve runs the controllers for one spoke until ctx ends.
func (a *Agent) Serve(ctx context.Context, s Spoke) {
	a.controllers.Serve(ctx, provider.Config{
		Name: multicluster.ClusterName(s.Name), Program: names.Hub, LeaseHolder: s.LeaseHolder, AllowNamespaces: []string{metav1.NamespaceDefault},
		Spoke: s.Credentials.Follow, Hub: provider.StaticCredentials(credentials.ClientConfig{Cluster: s.Name, Config: a.hub}),
		OnSpokeError: func(err error) { s.OnStatus(ctx, err) },
		WhileConnected: func(ctx context.Context, hub *provider.Hub) error {
			s.OnStatus(ctx, nil)
			account := client.ObjectKey{Namespace: names.AgentNamespace, Name: names.Hub}
			return a.controllers.HeartbeatAndRenew(ctx, hub, s.Credentials, agent.Issuer{Connection: hub.Spoke.Connection, Account: account})
		},
	})
}

// ErrLeaseHeld means that an agent or another hub already serves the spoke.
var ErrLeaseHeld = connection.ErrLeaseHeld
