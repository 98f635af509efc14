package load

import (
	"context"
	"errors"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// Fleet loads as much of the fleet as the user may see.
func Fleet(ctx context.Context, hub *read.Hub, scope view.FleetScope) (*view.Fleet, error) {
	registered, err := RemoteClusters[view.RemoteClusterObject](ctx, hub, scope.Labels)
	in := view.FleetInput{RemoteClusters: registered, Limited: apierrors.IsForbidden(err)}
	switch {
	case in.Limited && scope.Labels != "":
		return nil, errors.New("you may not read the clusters' labels: leave out -l, or ask for the ClusterRole flotilla-view-clusters")
	case err != nil && !in.Limited:
		return nil, err
	}

	// A ResourceBundleState would count pods a second time.
	scope.Workloads.Kinds = view.WorkloadKinds()
	in.Workloads, err = Workloads(ctx, hub, scope.Workloads)
	// Either the RemoteClusters or the workloads are enough to show something.
	if err != nil && (in.Limited || !errors.Is(err, errWorkloadsForbidden)) {
		return nil, err
	}
	in.Leases = heartbeats(ctx, hub)

	f, err := view.NewFleet(scope, in)
	if err != nil {
		return nil, err
	}
	f.Warnings = append(f.Warnings, hubWarnings(ctx, hub)...)
	return f, nil
}

// heartbeats ignores errors: a user who may not list Leases just doesn't see when each cluster last reported.
func heartbeats(ctx context.Context, hub *read.Hub) []coordinationv1.Lease {
	leases, _ := read.List[coordinationv1.Lease](ctx, hub, read.Query{
		Resource: coordinationv1.SchemeGroupVersion.WithResource("leases"), Name: names.Agent, Quiet: true,
	})
	return leases
}

// RemoteClusters lists the RemoteClusters that match a label selector, decoded as T.
func RemoteClusters[T any](ctx context.Context, hub *read.Hub, selector string) ([]T, error) {
	clusters, err := read.List[T](ctx, hub, read.Query{Resource: read.RemoteClusters.Resource, Labels: selector})
	if apierrors.IsNotFound(err) {
		return nil, read.ErrNotInstalled
	}
	return clusters, err
}

// Drain loads what is left on the named clusters.
func Drain(ctx context.Context, hub *read.Hub, clusters []string) (*view.Drain, error) {
	draining, workloads, err := drainInputs(ctx, hub, clusters)
	if err != nil {
		return nil, err
	}
	d := view.NewDrain(draining, workloads, time.Now())
	d.Warnings = append(d.Warnings, hubWarnings(ctx, hub)...)
	return d, nil
}

// ClaimWarnings loads view.ClaimWarnings, for clusters that needn't be drained yet.
func ClaimWarnings(ctx context.Context, hub *read.Hub, clusters []string) ([]string, error) {
	draining, workloads, err := drainInputs(ctx, hub, clusters)
	if err != nil {
		return nil, err
	}
	return view.ClaimWarnings(draining, workloads, time.Now()), nil
}

func drainInputs(ctx context.Context, hub *read.Hub, clusters []string) ([]view.DrainingCluster, *view.Overview, error) {
	registered, err := RemoteClusters[v1alpha1.RemoteCluster](ctx, hub, "")
	if err != nil {
		return nil, nil, err
	}
	workloads, err := Workloads(ctx, hub, view.Scope{All: true, Namespace: metav1.NamespaceDefault, Kinds: view.WorkloadKinds()})
	if errors.Is(err, errWorkloadsForbidden) {
		workloads = &view.Overview{Warnings: view.Warnings{"You may not list workloads, so this can't say what holds them up."}}
	} else if err != nil {
		return nil, nil, err
	}
	draining := make([]view.DrainingCluster, len(clusters))
	for i, name := range clusters {
		index := slices.IndexFunc(registered, func(rc v1alpha1.RemoteCluster) bool { return rc.Name == name })
		if index < 0 {
			return nil, nil, view.NoSuchCluster(name)
		}
		draining[i].RemoteCluster = &registered[index]
		if draining[i].Bundles, err = bundleSpecs(ctx, hub, name); err != nil {
			return nil, nil, err
		}
	}
	return draining, workloads, nil
}

// bundleSpecs skips each Bundle's status, so that a status that doesn't decode can't hide the Bundle.
func bundleSpecs(ctx context.Context, hub *read.Hub, cluster string) ([]*v1alpha1.BundleSpec, error) {
	type specOnly struct {
		Spec v1alpha1.BundleSpec `json:"spec"`
	}
	bundles, err := read.List[specOnly](ctx, hub, read.Query{Resource: read.Bundles.Resource, Namespace: names.ClusterNamespace(cluster)})
	return lists.Map(bundles, func(b specOnly) *v1alpha1.BundleSpec { return &b.Spec }), err
}

// Orphans loads the orphans that the clusters report.
func Orphans(ctx context.Context, hub *read.Hub, scope view.OrphanScope) (*view.Orphans, error) {
	registered, err := RemoteClusters[v1alpha1.RemoteCluster](ctx, hub, "")
	if err != nil {
		return nil, err
	}
	o, err := view.NewOrphans(scope, registered)
	if err != nil {
		return nil, err
	}
	o.Warnings = append(hubWarnings(ctx, hub), o.Warnings...)
	return o, nil
}
