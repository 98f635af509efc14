// Package sync copies each Bundle that a spoke accepts from the hub to an AppliedBundle on the spoke, together with its
// Secrets. A missing Bundle is not a removal: the AppliedBundle then stays, and so do its pods.
package sync

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
	"github.com/flotilla-fleet/flotilla/spoke/internal/builder"
	"github.com/flotilla-fleet/flotilla/spoke/internal/provider"
)

// reconciler passes each request to the clusterReconciler of its cluster.
type reconciler struct {
	manager  mcmanager.Manager
	clusters provider.PerCluster[*provider.Hub, clusterReconciler]
}

// Setup adds the sync controller to mgr. In metrics and logs its name is "link".
func Setup(mgr mcmanager.Manager, opts builder.Options) error {
	r := &reconciler{manager: mgr}
	r.clusters.New = func(hub *provider.Hub) *clusterReconciler {
		return &clusterReconciler{hub: hub, spoke: hub.Spoke, writes: expectations.NewTracker[string](opts.Clock), retries: expectations.NewRetries[string](opts.Clock)}
	}
	return builder.Complete(mgr, "link", opts, r, r.sources)
}

func (*reconciler) sources(hub *provider.Hub) []builder.Source {
	spoke := hub.Spoke
	return []builder.Source{
		builder.Kind(hub, &v1alpha1.Bundle{}, builder.ByName, builder.SkipUpdates(sameGeneration)),
		builder.Kind(hub, &corev1.Secret{}, builder.ByBundleLabel),
		builder.Kind(spoke, &v1alpha1.AppliedBundle{}, builder.ByName),
		builder.Kind(spoke, &corev1.Secret{}, builder.ByBundleLabel),
		builder.Func(spoke.Outcomes.Listen),
		builder.WatchHealth(spoke),
	}
}

// sameGeneration compares UIDs too, because a relist shows a recreated Bundle as an update.
func sameGeneration(before, after client.Object) bool {
	return before.GetUID() == after.GetUID() && before.GetGeneration() == after.GetGeneration()
}

func (r *reconciler) Reconcile(ctx context.Context, req mcreconcile.Request) (reconcile.Result, error) {
	hub, err := provider.GetCluster[*provider.Hub](ctx, r.manager, req.ClusterName)
	if err != nil {
		return reconcile.Result{}, err
	}
	return r.clusters.For(hub).reconcile(ctx, req.Name)
}
