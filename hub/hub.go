// Package hub runs the controllers that divide workloads among the clusters of a fleet.
package hub

import (
	"context"
	"fmt"

	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/flotilla-fleet/flotilla/hub/internal/clustercache"
	"github.com/flotilla-fleet/flotilla/hub/internal/controller/autoscaler"
	"github.com/flotilla-fleet/flotilla/hub/internal/controller/bundlestate"
	"github.com/flotilla-fleet/flotilla/hub/internal/controller/cluster"
	"github.com/flotilla-fleet/flotilla/hub/internal/controller/ocm"
	"github.com/flotilla-fleet/flotilla/hub/internal/controller/podquery"
	"github.com/flotilla-fleet/flotilla/hub/internal/controller/push"
	"github.com/flotilla-fleet/flotilla/hub/internal/controller/quota"
	"github.com/flotilla-fleet/flotilla/hub/internal/controller/workload"
	"github.com/flotilla-fleet/flotilla/hub/internal/controller/ytsaurus"
	"github.com/flotilla-fleet/flotilla/hub/internal/metrics"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/autoscalers"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/bundles"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/quotas"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/workloads"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/kube/exporter"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/kube/wire"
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
	// SidecarImage is the image of exec nodes' sidecars, unless their RemoteYtsaurus names one. It should
	// be the hub's own. Empty means the image that deploy/ names.
	SidecarImage string
}

// Run runs a hub in the cluster of cfg until ctx ends. It logs to the logger in ctx.
func Run(ctx context.Context, cfg *rest.Config, opts Options) error {
	return run(ctx, cfg, opts, clock.RealClock{})
}

// run is Run with every controller and queue on clk.
func run(ctx context.Context, cfg *rest.Config, opts Options, clk clock.WithDelayedExecution) error {
	cfg = process.Config(cfg, names.Hub)
	httpClient, err := rest.HTTPClientFor(cfg)
	if err != nil {
		return err
	}
	direct, err := wire.NewClient(cfg, httpClient)
	if err != nil {
		return err
	}
	mgr, err := process.NewManager(cfg, process.Identity{
		Name: names.Hub, Namespace: names.HubNamespace,
		LeaderElection: opts.LeaderElection, HealthAddress: opts.HealthAddress, ProfileAddress: opts.ProfileAddress, Logger: log.FromContext(ctx),
	}, manager.Options{
		Cache:  cacheOptions(direct),
		Client: client.Options{Cache: &client.CacheOptions{Unstructured: true}},
	})
	if err != nil {
		return err
	}
	if err := addControllers(ctx, mgr, direct, opts, clk); err != nil {
		return fmt.Errorf("setting up the controllers (are Flotilla's CRDs installed?): %w", err)
	}
	if err := exporter.Serve(mgr, names.Hub, opts.MetricsAddress, metrics.FromCache(mgr.GetCache())); err != nil {
		return err
	}
	if err := warmUp(ctx, mgr); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func addControllers(ctx context.Context, mgr manager.Manager, direct *wire.Client, opts Options, clk clock.WithDelayedExecution) error {
	clusters, err := clustercache.New(ctx, mgr.GetCache())
	if err != nil {
		return err
	}
	bundleStore, err := bundles.NewStore(ctx, mgr, direct, clk, clusters)
	if err != nil {
		return err
	}
	if err := workloads.AddIndexes(ctx, mgr.GetFieldIndexer()); err != nil {
		return err
	}
	if err := autoscalers.AddIndexes(ctx, mgr.GetFieldIndexer()); err != nil {
		return err
	}
	failoverClock := &clustercache.FailoverClock{}
	if err := cluster.Setup(mgr, clk, failoverClock); err != nil {
		return err
	}
	if err := push.Setup(mgr, clk); err != nil {
		return err
	}
	placements, err := ocm.Setup(mgr, clk, opts.OCM)
	if err != nil {
		return err
	}
	quotaStore, planner := quotas.NewStore(mgr.GetCache(), bundleStore), engine.New()
	planner.SidecarImage, planner.OnQuotaChange = opts.SidecarImage, quotaStore.Changes.Notify
	if err := quota.Setup(mgr, clk, planner, quotaStore, clusters); err != nil {
		return err
	}
	err = workload.Setup(ctx, mgr, workload.Options{
		Clock: clk, Bundles: bundleStore, Clusters: clusters, FailoverClock: failoverClock, Placements: placements,
		Quotas: quotaStore, Engine: planner,
	})
	if err != nil {
		return err
	}
	if err := bundlestate.Setup(mgr, clk, bundleStore, clusters); err != nil {
		return err
	}
	if err := autoscaler.Setup(ctx, mgr, clk, bundleStore); err != nil {
		return err
	}
	if err := podquery.Setup(ctx, mgr, clk); err != nil {
		return err
	}
	return ytsaurus.Setup(mgr, clk)
}
