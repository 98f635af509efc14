package load

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// Dashboard loads as much of the workloads and the clusters as the user may see.
func Dashboard(ctx context.Context, hub *read.Hub, scope view.Scope) (*view.Dashboard, error) {
	var in view.FleetInput
	var clustersErr error
	var wg sync.WaitGroup
	wg.Go(func() { in.RemoteClusters, clustersErr = RemoteClusters[view.RemoteClusterObject](ctx, hub, "") })
	wg.Go(func() { in.Leases = heartbeats(ctx, hub) })
	var hubDown view.Warnings
	wg.Go(func() { hubDown = hubWarnings(ctx, hub) })
	overview, err := Workloads(ctx, hub, scope)
	wg.Wait()

	in.Limited = apierrors.IsForbidden(clustersErr)
	switch {
	case clustersErr != nil && !in.Limited:
		return nil, clustersErr
	case errors.Is(err, errWorkloadsForbidden) && !in.Limited:
		overview = &view.Overview{Scope: scope, Warnings: view.Warnings{"Only clusters are shown, because " + err.Error() + "."}}
	case err != nil:
		return nil, err
	}
	overview.Warnings = append(overview.Warnings, hubDown...)
	if overview.Quotas, err = quotas(ctx, hub, overview.Scope); err != nil {
		return nil, err
	}
	d, err := view.NewDashboard(overview, in)
	if err != nil {
		return nil, err
	}
	d.HubDown = len(hubDown) > 0
	return d, nil
}

// ClusterDrain is Drain for one cluster, for a caller that already has the workloads.
func ClusterDrain(ctx context.Context, hub *read.Hub, cluster string, workloads *view.Overview) (*view.Drain, error) {
	found, err := read.List[v1alpha1.RemoteCluster](ctx, hub, read.Query{Resource: read.RemoteClusters.Resource, Name: cluster})
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, view.NoSuchCluster(cluster)
	}
	bundles, err := bundleSpecs(ctx, hub, cluster)
	if err != nil {
		return nil, err
	}
	return view.NewDrain([]view.DrainingCluster{{RemoteCluster: &found[0], Bundles: bundles}}, workloads, time.Now()), nil
}
