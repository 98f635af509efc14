package workload

import (
	"context"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilclock "k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/clustercache"
	"github.com/flotilla-fleet/flotilla/hub/internal/controller/ocm"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/bundles"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/inputs"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/revisions"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/kube/statuswriter"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// byNeed indexes workloads by the objects that their rendering reads, as "Kind/name".
const byNeed = "need"

// Setup adds a controller for each kind to mgr.
func Setup(ctx context.Context, mgr manager.Manager, store *bundles.Store, clusters *clustercache.Cache, clock *clustercache.FailoverClock, placements *ocm.OCM) error {
	revisions, err := revisions.NewStore(ctx, mgr)
	if err != nil {
		return err
	}
	common := &shared{
		client: mgr.GetClient(), events: mgr.GetEventRecorder(names.Hub), bundles: store, history: revisions,
		inputs: inputs.NewReader(mgr, revisions, placements), clock: clock, engine: engine.New(), ocm: placements,
	}
	for _, kind := range kinds.All() {
		r := &reconciler{shared: common, kind: kind, pace: statuswriter.NewThrottle(utilclock.RealClock{}, time.Second), falls: statuswriter.NewThrottle(utilclock.RealClock{}, time.Second), interests: newInterests()}
		if err := r.setup(ctx, mgr, clusters); err != nil {
			return err
		}
	}
	return nil
}

func (r *reconciler) setup(ctx context.Context, mgr manager.Manager, clusters *clustercache.Cache) error {
	if err := mgr.GetFieldIndexer().IndexField(ctx, newObject(r.kind), byNeed, r.needs); err != nil {
		return err
	}
	// At start-up every workload is queued anyway.
	later := predicate.Funcs{CreateFunc: func(e event.CreateEvent) bool { return !e.IsInInitialList }}
	return builder.ControllerManagedBy(mgr).
		Named(strings.ToLower(r.kind.Name)).
		For(newObject(r.kind)).
		Owns(&appsv1.ControllerRevision{}, builder.WithPredicates(later)).
		WithOptions(process.TenantOptions(utilclock.RealClock{}, 8, r.tenantOf)).
		WatchesRawSource(source.Kind(mgr.GetCache(), newObject(r.kind), handler.TypedFuncs[*unstructured.Unstructured, reconcile.Request]{CreateFunc: unsettledFirst})).
		WatchesRawSource(bundles.Changed(mgr, r.kind.Name)).
		WatchesRawSource(clusters.Changed(r.fleetChanged)).
		WatchesRawSource(source.Kind(mgr.GetCache(), &v1alpha1.Bundle{}, r.roomFreed())).
		Watches(&v1alpha1.RemoteYtsaurus{}, handler.EnqueueRequestsFromMapFunc(r.ytsaurusChanged),
			builder.WithPredicates(later, predicate.GenerationChangedPredicate{})).
		Watches(inputs.ConfigMapMetadata(), handler.EnqueueRequestsFromMapFunc(r.configMapChanged), builder.WithPredicates(later)).
		WatchesRawSource(r.ocm.Changed(r.following)).
		WatchesRawSource(inputs.NamespaceChanged(mgr, func(ctx context.Context, namespace string) []reconcile.Request {
			return find(ctx, r.client, r.kind, client.InNamespace(namespace))
		})).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(r.secretChanged)).
		Complete(r)
}

func (r *reconciler) needs(obj client.Object) []string {
	u, ok := obj.(*unstructured.Unstructured)
	if !ok {
		return nil
	}
	var keys []string
	if placement, _, _ := unstructured.NestedString(u.Object, "spec", "placement", "ocmPlacement"); placement != "" {
		keys = append(keys, "Placement/"+placement, "Placement/")
	}
	if !r.kind.HasNeeds() {
		return keys
	}
	// What decodes is enough to tell.
	w, _ := r.kind.Decode(u)
	needs := r.kind.Needs(w)
	for _, name := range needs.Ytsaurus {
		keys = append(keys, "RemoteYtsaurus/"+name)
	}
	for _, name := range needs.ConfigMaps {
		keys = append(keys, "ConfigMap/"+name)
	}
	return keys
}

// Naming lists the workloads of a kind that name a RemoteYtsaurus.
func Naming(ctx context.Context, c client.Reader, kind kinds.Kind, ytsaurus client.ObjectKey) ([]unstructured.Unstructured, error) {
	return list(ctx, c, kind, client.InNamespace(ytsaurus.Namespace), client.MatchingFields{byNeed: "RemoteYtsaurus/" + ytsaurus.Name})
}

// following lists the workloads that follow an OCM Placement, or with an empty key, any.
func (r *reconciler) following(ctx context.Context, placement client.ObjectKey) []reconcile.Request {
	return find(ctx, r.client, r.kind, client.InNamespace(placement.Namespace), client.MatchingFields{byNeed: "Placement/" + placement.Name})
}

func (r *reconciler) ytsaurusChanged(ctx context.Context, y client.Object) []reconcile.Request {
	return find(ctx, r.client, r.kind, client.InNamespace(y.GetNamespace()), client.MatchingFields{byNeed: "RemoteYtsaurus/" + y.GetName()})
}

func (r *reconciler) configMapChanged(ctx context.Context, m client.Object) []reconcile.Request {
	if _, labelled := m.GetLabels()[v1alpha1.LabelPropagate]; labelled {
		return find(ctx, r.client, r.kind, client.InNamespace(m.GetNamespace()))
	}
	return find(ctx, r.client, r.kind, client.InNamespace(m.GetNamespace()), client.MatchingFields{byNeed: "ConfigMap/" + m.GetName()})
}

func (r *reconciler) secretChanged(ctx context.Context, s client.Object) []reconcile.Request {
	if ref, isCopy := bundles.WorkloadOfCopy(s); isCopy {
		return bundles.Request(r.kind.Name, ref)
	}
	return find(ctx, r.client, r.kind, client.InNamespace(s.GetNamespace()))
}

func find(ctx context.Context, c client.Reader, kind kinds.Kind, opts ...client.ListOption) []reconcile.Request {
	items, err := list(ctx, c, kind, opts...)
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Can't list workloads", "kind", kind.Name)
	}
	requests := make([]reconcile.Request, len(items))
	for i := range items {
		requests[i].NamespacedName = client.ObjectKeyFromObject(&items[i])
	}
	return requests
}

func list(ctx context.Context, c client.Reader, kind kinds.Kind, opts ...client.ListOption) ([]unstructured.Unstructured, error) {
	var all unstructured.UnstructuredList
	all.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind.Name + "List"))
	err := c.List(ctx, &all, append(opts, client.UnsafeDisableDeepCopy)...)
	return all.Items, err
}
