package provider

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/podquery"
	"github.com/flotilla-fleet/flotilla/spoke/internal/applier"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/connection"
	"github.com/flotilla-fleet/flotilla/spoke/internal/discovery"
)

// Spoke is a connection to a spoke, with the state that the controllers share about that spoke.
type Spoke struct {
	*connection.Connection
	*discovery.APIs
	cache.Finder
	clusterStates
	// ID is the spoke's identity: the UID of its kube-system namespace.
	ID string
	// AllowNamespaces lists existing namespaces that workloads may use without a label, or "*".
	AllowNamespaces []string
	// Appliers read and write the objects of ManifestWorkloads.
	Appliers *applier.Pool
	// Outcomes has the apply controller's latest result for each AppliedBundle.
	Outcomes OutcomeStore
}

func dialSpoke(ctx context.Context, disconnect context.CancelCauseFunc, cfg *rest.Config, clk clock.PassiveClock) (*Spoke, error) {
	conn, err := connection.Dial(ctx, disconnect, cfg)
	if err != nil {
		return nil, err
	}
	apis, err := discovery.Discover(ctx, conn)
	if err != nil {
		return nil, err
	}
	// At the hub, the agent's own heartbeats are that probe.
	if err := conn.ProbeWatches(); err != nil {
		return nil, err
	}
	if err := conn.StartCache(cache.SpokeWatches(apis.PoolVersion), cache.Trim); err != nil {
		return nil, err
	}
	var system corev1.Namespace
	if err := conn.Cache.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system); err != nil {
		return nil, fmt.Errorf("reading the spoke's identity: %w", err)
	}
	return &Spoke{
		Connection: conn, APIs: apis, Finder: cache.NewFinder(conn.Cache),
		ID: string(system.UID), Appliers: applier.NewPool(conn, clk),
	}, nil
}

// WorkloadNamespace implements Cluster.
func (s *Spoke) WorkloadNamespace(bundle string) string {
	if applied, _ := s.GetAppliedBundle(s.Context(), bundle); applied != nil {
		return applied.Spec.Workload.Namespace
	}
	return ""
}

// AnswersQueries reports whether the spoke's owner has opted in to PodQueries.
func (s *Spoke) AnswersQueries(ctx context.Context) (bool, error) {
	var optIn corev1.ConfigMap
	err := s.GetAPIReader().Get(ctx, client.ObjectKey{Namespace: names.AgentNamespace, Name: podquery.OptInName}, &optIn)
	return optIn.Data[podquery.OptInKey] == "true", client.IgnoreNotFound(err)
}

// Probe checks that the spoke answers and still serves the same APIs. It returns the spoke's Kubernetes version.
func (s *Spoke) Probe(ctx context.Context) (string, error) {
	if err := s.DisconnectIfChanged(ctx); err != nil {
		return "", err
	}
	return s.Connection.Probe(ctx)
}
