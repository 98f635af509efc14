package workload

import (
	"context"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/clustercache"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/bundles"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/inputs"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/owners"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/quotas"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/revisions"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/workloads"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// Placements reads and watches OCM Placements.
type Placements interface {
	inputs.Placements
	// Changed enqueues the result of workloadsOf when a Placement or its decisions change.
	Changed(workloadsOf func(context.Context, client.ObjectKey) []reconcile.Request) source.Source
}

// Options are what the workload controllers share with the hub's other controllers.
type Options struct {
	Clock         clock.WithDelayedExecution
	Bundles       *bundles.Store
	Clusters      *clustercache.Cache
	FailoverClock *clustercache.FailoverClock
	Placements    Placements
	Quotas        *quotas.Store
	Engine        *engine.Engine
}

// Setup adds a controller for each kind to mgr. The cache must have the indexes of package workloads.
func Setup(ctx context.Context, mgr manager.Manager, opts Options) error {
	revisionStore, err := revisions.NewStore(ctx, mgr, opts.Clock)
	if err != nil {
		return err
	}
	common := &shared{
		client: mgr.GetClient(), events: mgr.GetEventRecorder(names.Hub), clock: opts.Clock, bundles: opts.Bundles, revisions: revisionStore,
		inputs: inputs.NewReader(mgr, revisionStore, opts.Placements, opts.Quotas), failoverClock: opts.FailoverClock, engine: opts.Engine,
	}
	for _, kind := range kinds.All() {
		r := &reconciler{
			shared: common, kind: kind, owners: owners.NewStore(mgr, opts.Clock, opts.Bundles, kind.Name, revisionStore),
			dependencies: newDependencyTracker(), retries: expectations.NewRetries[client.ObjectKey](opts.Clock),
		}
		if err := r.setup(mgr, opts); err != nil {
			return err
		}
	}
	return nil
}

func (r *reconciler) setup(mgr manager.Manager, opts Options) error {
	// At start-up every workload is queued anyway.
	skipInitialList := predicate.Funcs{CreateFunc: func(e event.CreateEvent) bool { return !e.IsInInitialList }}
	return builder.ControllerManagedBy(mgr).
		Named(strings.ToLower(r.kind.Name)).
		For(workloads.NewObject(r.kind), builder.WithPredicates(r.owners.NoteOrphaning())).
		Owns(&appsv1.ControllerRevision{}, builder.WithPredicates(skipInitialList)).
		WithOptions(process.TenantOptions(opts.Clock, 8, r.tenantOf)).
		WatchesRawSource(source.Kind(mgr.GetCache(), workloads.NewObject(r.kind),
			handler.TypedFuncs[*unstructured.Unstructured, reconcile.Request]{CreateFunc: unsettledFirst})).
		WatchesRawSource(opts.Bundles.Changed(r.kind.Name)).
		WatchesRawSource(bundles.UsageRequestChanged(mgr, r.kind.Name)).
		WatchesRawSource(opts.Clusters.Changed(r.clusterChanged)).
		WatchesRawSource(opts.Bundles.Listen(r.bundleFreedCapacity)).
		Watches(&v1alpha1.RemoteYtsaurus{}, handler.EnqueueRequestsFromMapFunc(r.ytsaurusChanged),
			builder.WithPredicates(skipInitialList, predicate.GenerationChangedPredicate{})).
		Watches(inputs.ConfigMapMetadata(), handler.EnqueueRequestsFromMapFunc(r.configMapChanged), builder.WithPredicates(skipInitialList)).
		WatchesRawSource(opts.Placements.Changed(r.placementChanged)).
		WatchesRawSource(inputs.NamespaceChanged(mgr, r.inNamespace)).
		Watches(&v1alpha1.FleetQuota{}, handler.EnqueueRequestsFromMapFunc(r.quotaChanged),
			builder.WithPredicates(skipInitialList, predicate.GenerationChangedPredicate{})).
		WatchesRawSource(r.chargesChanged(opts.Quotas)).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(r.secretChanged)).
		Complete(r)
}
