// Package report writes each Bundle's status at the hub.
package report

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/cached"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
	"github.com/flotilla-fleet/flotilla/spoke/internal/builder"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/provider"
)

// reconciler passes each request to the clusterReconciler of its cluster.
type reconciler struct {
	manager  mcmanager.Manager
	clusters provider.PerCluster[*provider.Hub, clusterReconciler]
}

// Setup adds the report controller to mgr.
func Setup(mgr mcmanager.Manager, opts builder.Options) error {
	r := &reconciler{manager: mgr}
	r.clusters.New = func(hub *provider.Hub) *clusterReconciler {
		return &clusterReconciler{
			hub: hub, spoke: hub.Spoke, clock: opts.Clock,
			writes: expectations.NewTracker[string](opts.Clock), timers: map[string]*timers{}, nodes: map[string]sets.Set[string]{},
		}
	}
	return builder.Complete(mgr, "report", opts, r, r.sources)
}

func (r *reconciler) sources(hub *provider.Hub) []builder.Source {
	spoke := hub.Spoke
	bundlesOfDeployment := func(ctx context.Context, d client.Object) []string {
		return append(builder.ByBundleLabel(ctx, d), spoke.BundlesDelegating(ctx, d)...)
	}
	sources := []builder.Source{
		builder.Kind(hub, &v1alpha1.Bundle{}, builder.ByName),
		builder.Func(hub.SyncFailures.Listen),
		builder.Func(spoke.Outcomes.Listen),
		builder.Kind(spoke, &v1alpha1.AppliedBundle{}, builder.ByName),
		builder.Kind(spoke, &corev1.Pod{}, spoke.BundlesObserving, builder.SkipUpdates(builder.Unchanged[corev1.Pod])),
		builder.Kind(spoke, &corev1.Service{}, spoke.BundlesObserving),
		builder.Kind(spoke, &appsv1.StatefulSet{}, builder.ByBundleLabel),
		builder.Kind(spoke, &appsv1.Deployment{}, bundlesOfDeployment, builder.SkipUpdates(builder.Unchanged[appsv1.Deployment])),
		builder.Kind(spoke, &corev1.Event{}, r.clusters.For(hub).bundlesOfEvent),
		builder.Kind(spoke, &corev1.Node{}, r.clusters.For(hub).bundlesOfNode, builder.SkipUpdates(sameReadiness)),
		builder.Func(spoke.Appliers.Changes.Listen),
		builder.WatchHealth(spoke),
	}
	if spoke.PoolVersion != "" {
		sources = append(sources, builder.Kind(spoke, cache.PoolKind(spoke.PoolVersion).New(), builder.ByBundleLabel))
	}
	return sources
}

func (r *reconciler) Reconcile(ctx context.Context, req mcreconcile.Request) (reconcile.Result, error) {
	hub, err := provider.GetCluster[*provider.Hub](ctx, r.manager, req.ClusterName)
	if err != nil {
		return reconcile.Result{}, err
	}
	return r.clusters.For(hub).reconcile(ctx, req.Name)
}

// bundlesOfEvent names the Bundles that an event is about.
func (r *clusterReconciler) bundlesOfEvent(ctx context.Context, obj client.Object) []string {
	event, ok := obj.(*corev1.Event)
	if !ok {
		return nil
	}
	key := client.ObjectKey{Namespace: event.InvolvedObject.Namespace, Name: event.InvolvedObject.Name}
	switch event.InvolvedObject.Kind {
	case "Pod":
		if pod, _ := cached.Get(ctx, r.spoke.Cache, key, &corev1.Pod{}); pod != nil {
			return r.spoke.BundlesObserving(ctx, pod)
		}
	case "StatefulSet":
		if set, _ := cached.Get(ctx, r.spoke.Cache, key, &appsv1.StatefulSet{}); set != nil {
			return builder.ByBundleLabel(ctx, set)
		}
	default:
		return r.spoke.BundlesContaining(key.Namespace, event.InvolvedObject.Kind+" "+key.Name)
	}
	return nil
}
