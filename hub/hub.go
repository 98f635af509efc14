// Package hub runs the controllers that divide workloads among the clusters of a fleet.
package hub

import (
	"context"
	"fmt"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/flotilla-fleet/flotilla/hub/internal/clustercache"
	"github.com/flotilla-fleet/flotilla/hub/internal/controller/bundlestate"
	"github.com/flotilla-fleet/flotilla/hub/internal/controller/cluster"
	"github.com/flotilla-fleet/flotilla/hub/internal/controller/ocm"
	"github.com/flotilla-fleet/flotilla/hub/internal/controller/push"
	"github.com/flotilla-fleet/flotilla/hub/internal/controller/workload"
	"github.com/flotilla-fleet/flotilla/hub/internal/controller/ytsaurus"
	"github.com/flotilla-fleet/flotilla/hub/internal/metrics"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/bundles"
	"github.com/flotilla-fleet/flotilla/internal/kube/exporter"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// Options configure a hub. The zero value runs one that listens on no port.
type Options struct {
	// LeaderElection makes the hub act only while it holds its Lease in flotilla-system.
	LeaderElection bool
	// HealthAddress serves /healthz and /readyz. Empty or "0" serves nothing.
	HealthAddress string
	// MetricsAddress serves /metrics. Empty or "0" serves nothing.
	MetricsAddress string
	// ProfileAddress serves /debug/pprof, with no authentication. Empty or "0" serves nothing.
	ProfileAddress string
	// OCM makes the hub import the ManagedClusters of an Open Cluster Management hub in its cluster,
	// and lets workloads follow its Placements.
	OCM bool
}

// Run runs a hub in the cluster of cfg until ctx ends. It logs to the logger in ctx.
func Run(ctx context.Context, cfg *rest.Config, opts Options) error {
	cfg = process.Config(cfg, names.Hub)
	caches, err := cacheOptions(cfg)
	if err != nil {
		return err
	}
	mgr, err := process.NewManager(cfg, process.Identity{
		Name: names.Hub, Namespace: names.HubNamespace,
		LeaderElection: opts.LeaderElection, HealthAddress: opts.HealthAddress, ProfileAddress: opts.ProfileAddress, Logger: log.FromContext(ctx),
	}, manager.Options{
		Cache:  caches,
		Client: client.Options{Cache: &client.CacheOptions{Unstructured: true}},
	})
	if err != nil {
		return err
	}
	if err := addControllers(ctx, mgr, opts); err != nil {
		return fmt.Errorf("setting up the controllers (are Flotilla's CRDs installed?): %w", err)
	}
	if err := exporter.Serve(mgr, names.Hub, opts.MetricsAddress, metrics.Of(mgr.GetCache())); err != nil {
		return err
	}
	if err := warmUp(ctx, mgr); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func addControllers(ctx context.Context, mgr manager.Manager, opts Options) error {
	clusters, err := clustercache.New(ctx, mgr.GetCache())
	if err != nil {
		return err
	}
	store, err := bundles.NewStore(ctx, mgr, clusters)
	if err != nil {
		return err
	}
	clock := &clustercache.FailoverClock{}
	if err := cluster.Setup(mgr, clock); err != nil {
		return err
	}
	if err := push.Setup(mgr); err != nil {
		return err
	}
	placements, err := ocm.Setup(mgr, opts.OCM)
	if err != nil {
		return err
	}
	if err := workload.Setup(ctx, mgr, store, clusters, clock, placements); err != nil {
		return err
	}
	if err := bundlestate.Setup(mgr, store, clusters); err != nil {
		return err
	}
	return ytsaurus.Setup(mgr)
}
