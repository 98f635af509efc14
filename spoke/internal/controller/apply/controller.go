// Package apply makes a spoke's objects match its AppliedBundles, and repairs drift. It works without the hub.
//
// A pass (pass.go) either converges (converge.go) or removes (remove.go). The steps that differ
// between rendered kinds and ManifestWorkloads are behind the kindSteps interface.
package apply

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/spoke/internal/builder"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
	"github.com/flotilla-fleet/flotilla/spoke/internal/provider"
)

// reconciler passes each request to the clusterReconciler of its cluster.
type reconciler struct {
	manager  mcmanager.Manager
	clusters provider.PerCluster[*provider.Spoke, clusterReconciler]
}

func newReconciler(mgr mcmanager.Manager, clk clock.PassiveClock) *reconciler {
	r := &reconciler{manager: mgr}
	r.clusters.New = func(spoke *provider.Spoke) *clusterReconciler {
		return &clusterReconciler{spoke: spoke, clock: clk, kinds: cache.RenderedKinds(spoke.PoolVersion)}
	}
	return r
}

// Setup adds the apply controller to mgr.
func Setup(mgr mcmanager.Manager, opts builder.Options) error {
	r := newReconciler(mgr, opts.Clock)
	return builder.Complete(mgr, "apply", opts, r, r.sources)
}

func (r *reconciler) sources(spoke *provider.Spoke) []builder.Source {
	cluster := r.clusters.For(spoke)
	sources := []builder.Source{
		builder.Kind(spoke, &v1alpha1.AppliedBundle{}, builder.ByName),
		builder.Kind(spoke, &corev1.Namespace{}, spoke.BundlesInNamespace),
		builder.Kind(spoke, &corev1.Pod{}, cluster.bundlesAwaitingPod, builder.SkipUpdates(builder.Unchanged[corev1.Pod])),
		builder.Func(spoke.Appliers.SpecChanges.Listen),
		builder.WatchHealth(spoke),
	}
	for _, kind := range cluster.kinds {
		sources = append(sources, builder.Kind(spoke, kind.New(), builder.ByBundleLabel, builder.SkipUpdates(onlyStatusChanged)))
	}
	return sources
}

func (r *reconciler) Reconcile(ctx context.Context, req mcreconcile.Request) (reconcile.Result, error) {
	spoke, err := provider.GetCluster[*provider.Spoke](ctx, r.manager, req.ClusterName)
	if err != nil {
		return reconcile.Result{}, err
	}
	if _, throttled := spoke.Throttled(); throttled {
		// The cache may not show that the spoke's owner has closed a namespace.
		return reconcile.Result{RequeueAfter: time.Second}, nil
	}
	return r.clusters.For(spoke).reconcile(ctx, req.Name)
}

func (r *clusterReconciler) bundlesAwaitingPod(ctx context.Context, pod client.Object) []string {
	var bundles []string
	for _, bundle := range r.spoke.BundlesObserving(ctx, pod) {
		if r.states.awaitsPods(bundle) {
			bundles = append(bundles, bundle)
		}
	}
	return bundles
}

// onlyStatusChanged is true for a Deployment's progress updates, which are most of its events.
func onlyStatusChanged(before, after client.Object) bool {
	_, isDeployment := after.(*appsv1.Deployment)
	return isDeployment && overQuota(before) == overQuota(after) && inspect.SameSpec(before, after)
}
