package load

import (
	"context"

	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// ClusterShares loads what a scope's workloads run on one cluster.
func ClusterShares(ctx context.Context, hub *read.Hub, scope view.Scope, cluster string) (*view.ClusterShares, error) {
	if scope.Kinds == nil {
		// A ResourceBundleState runs nothing, and would count pods a second time.
		scope.Kinds = view.WorkloadKinds()
	}
	o, err := Overview(ctx, hub, scope)
	if err != nil {
		return nil, err
	}
	shares := view.NewClusterShares(o, cluster)
	if len(shares.Workloads) == 0 {
		err = checkRegistered(ctx, hub, cluster)
	}
	return shares, err
}

// DetailOn is Detail, for one cluster.
func DetailOn(ctx context.Context, hub *read.Hub, scope view.Scope, cluster string) (*view.Detail, error) {
	d, err := Detail(ctx, hub, scope)
	if err != nil {
		return nil, err
	}
	if d.Narrow(cluster); len(d.Clusters) == 0 {
		err = checkRegistered(ctx, hub, cluster)
	}
	return d, err
}

// checkRegistered tells a misspelt cluster from an empty one, for a user who may list clusters.
func checkRegistered(ctx context.Context, hub *read.Hub, cluster string) error {
	if found, err := read.Objects(ctx, hub, read.Query{Resource: read.RemoteClusters.Resource, Name: cluster}); err == nil && len(found) == 0 {
		return view.NoSuchCluster(cluster)
	}
	return nil
}
