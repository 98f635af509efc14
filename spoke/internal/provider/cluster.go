package provider

import (
	"context"
	"fmt"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/cluster"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
)

// Cluster is a *Spoke or a *Hub.
type Cluster interface {
	cluster.Cluster
	// Context is cancelled when the connection ends.
	Context() context.Context
	// WorkloadNamespace returns the namespace of a Bundle's workload, or "" for an unknown Bundle.
	WorkloadNamespace(bundle string) string
	// states holds the values of every PerCluster.
	states() *sync.Map
}

// GetCluster is the manager's GetCluster, for a controller that works on one type of Cluster. Its
// error is multicluster.ErrClusterNotFound while the cluster isn't connected.
func GetCluster[C Cluster](ctx context.Context, mgr mcmanager.Manager, name multicluster.ClusterName) (C, error) {
	found, err := mgr.GetCluster(ctx, name)
	typed, ok := found.(C)
	if err == nil && !ok {
		err = fmt.Errorf("cluster %s is a %T, not a %T", name, found, typed)
	}
	return typed, err
}

// PerCluster gives a controller one S for each connection. The S is stored in the Cluster, so nothing
// that the controller learned from an old connection's cache survives a reconnect.
type PerCluster[C Cluster, S any] struct {
	New func(C) *S
}

// For returns the cluster's S, and creates it on first use.
func (p *PerCluster[C, S]) For(c C) *S {
	stored, ok := c.states().Load(p)
	if !ok {
		stored, _ = c.states().LoadOrStore(p, p.New(c))
	}
	state, _ := stored.(*S)
	return state
}

// clusterStates implements Cluster's states.
type clusterStates struct{ values sync.Map }

func (s *clusterStates) states() *sync.Map { return &s.values }
