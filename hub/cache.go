package hub

import (
	"context"
	"errors"
	"net/http"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/controller/cluster"
	"github.com/flotilla-fleet/flotilla/hub/internal/controller/podquery"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/autoscalers"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/bundles"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/inputs"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/workloads"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/kube/wire"
	"github.com/flotilla-fleet/flotilla/internal/protocol/selectors"
)

// cacheOptions keep the hub's memory independent of the other objects in its cluster.
func cacheOptions(watches *wire.Client) cache.Options {
	managedByHub := cache.ByObject{Label: labels.SelectorFromSet(labels.Set{v1alpha1.LabelManagedBy: v1alpha1.ManagedBy})}
	byObject := map[client.Object]cache.ByObject{
		&coordinationv1.Lease{}: managedByHub,
		&v1alpha1.PodQuery{}:    {Transform: podquery.Trim},
		&v1alpha1.Bundle{}:      {Transform: bundles.NewCompactor().Transform},
		// Other tools overwrite the label managed-by, and a revision that left the cache would count as deleted.
		&appsv1.ControllerRevision{}: {Label: selectors.HasLabel(v1alpha1.LabelRevision)},
		// The hub never reads a Secret that isn't labelled.
		&corev1.Secret{}: {Label: selectors.HasLabel(v1alpha1.LabelPropagate)},

		&v1alpha1.UsageReport{}:                  {Field: fields.OneTermEqualSelector("metadata.name", v1alpha1.UsageReportName), Transform: autoscalers.SortReport},
		&autoscalingv2.HorizontalPodAutoscaler{}: {Transform: autoscalers.TrimHPA},
	}
	for _, kind := range kinds.All() {
		byObject[workloads.NewObject(kind)] = cache.ByObject{Transform: workloads.Pack}
	}
	for _, obj := range cluster.ProvisionedKinds() {
		// Cache every namespace, since clusters admit workloads by namespace labels.
		if _, isNamespace := obj.(*corev1.Namespace); !isNamespace {
			byObject[obj] = managedByHub
		}
	}
	return cache.Options{ByObject: byObject, DefaultTransform: process.TrimMetadata, NewInformer: informersOf(watches)}
}

// informersOf decodes the kinds that a hub caches by the thousand with package wire. The cache must not filter those.
func informersOf(watches *wire.Client) func(toolscache.ListerWatcher, runtime.Object, time.Duration, toolscache.Indexers) toolscache.SharedIndexInformer {
	return func(lw toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
		switch kind := kind.(type) {
		case *v1alpha1.Bundle:
			lw = watches.Watching(lw, "", "bundles", wire.ReadAs[v1alpha1.Bundle])
		case *v1alpha1.RemoteCluster:
			lw = watches.Watching(lw, "", "remoteclusters", wire.ReadAs[v1alpha1.RemoteCluster])
		case *unstructured.Unstructured:
			if workload, ok := kinds.Named(kind.GetKind()); ok && workload.GVK() == kind.GroupVersionKind() {
				lw = watches.Watching(lw, "", workload.Plural, workloads.ReadPacked)
			}
		}
		return toolscache.NewSharedIndexInformer(lw, kind, resync, indexers)
	}
}

// warmUp makes a standby hub fill its caches, and report ready only once they have synced. An upgrade then
// keeps the old leader until the new leader can act at once. Kinds with an index have their informer already.
func warmUp(ctx context.Context, mgr manager.Manager) error {
	unindexed := append(cluster.ProvisionedKinds(), &coordinationv1.Lease{}, inputs.ConfigMapMetadata(), &v1alpha1.RemoteYtsaurus{}, &v1alpha1.ResourceBundleState{})
	for _, kind := range append(unindexed, &v1alpha1.FleetQuota{}) {
		if _, err := mgr.GetCache().GetInformer(ctx, kind); err != nil {
			return err
		}
	}
	return mgr.AddReadyzCheck("caches", func(r *http.Request) error {
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		if !mgr.GetCache().WaitForCacheSync(ctx) {
			return errors.New("still listing")
		}
		return nil
	})
}
