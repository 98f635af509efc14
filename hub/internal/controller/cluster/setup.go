package cluster

import (
	"context"
	"reflect"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/util/workqueue"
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
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// ProvisionedKinds lists the kinds that the hub creates for each cluster, besides its Lease.
func ProvisionedKinds() []client.Object {
	return []client.Object{
		&corev1.Namespace{}, &corev1.ServiceAccount{}, &rbacv1.RoleBinding{}, &rbacv1.ClusterRole{}, &rbacv1.ClusterRoleBinding{},
	}
}

// Setup adds the controller to mgr.
func Setup(mgr manager.Manager, clk clock.WithDelayedExecution, failoverClock *clustercache.FailoverClock) error {
	r := &reconciler{
		client: mgr.GetClient(), uncached: mgr.GetAPIReader(), events: mgr.GetEventRecorder(names.Hub),
		heartbeats: heartbeatTracker{clusters: map[string]observedLease{}}, clock: clk, failoverClock: failoverClock, writes: expectations.NewTracker[string](clk),
		retries: expectations.NewRetries[string](clk), setupRetries: expectations.NewRetries[string](clk),
	}
	b := builder.ControllerManagedBy(mgr).
		For(&v1alpha1.RemoteCluster{}, builder.WithPredicates(predicate.Funcs{UpdateFunc: changedBeyondCapacity})).
		WithOptions(process.FIFOOptions(clk, 4)).
		WatchesRawSource(source.Kind(mgr.GetCache(), &coordinationv1.Lease{}, r.leaseHandler())).
		WatchesRawSource(source.Kind(mgr.GetCache(), &v1alpha1.Bundle{}, handler.TypedEnqueueRequestsFromMapFunc(r.bundleChanged)))
	for _, obj := range ProvisionedKinds() {
		b = b.Watches(obj, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, o client.Object) []reconcile.Request {
			return []reconcile.Request{request(o.GetLabels()[v1alpha1.LabelCluster])}
		}))
	}
	return b.Complete(r)
}

// changedBeyondCapacity skips capacity reports, which in a busy fleet come with every heartbeat.
func changedBeyondCapacity(e event.UpdateEvent) bool {
	before, wasCluster := e.ObjectOld.(*v1alpha1.RemoteCluster)
	after, isCluster := e.ObjectNew.(*v1alpha1.RemoteCluster)
	if !wasCluster || !isCluster {
		return true
	}
	reported := *before
	reported.ResourceVersion, reported.Status.Capacity = after.ResourceVersion, after.Status.Capacity
	return !reflect.DeepEqual(&reported, after)
}

func request(cluster string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: cluster}}
}

// leaseHandler records each heartbeat. A live cluster's heartbeat triggers no reconcile, because a requeue
// is already set for the cluster's timeout.
func (r *reconciler) leaseHandler() handler.TypedFuncs[*coordinationv1.Lease, reconcile.Request] {
	onLease := func(ctx context.Context, lease *coordinationv1.Lease, q queue) {
		cluster, ok := names.ClusterOf(lease.Namespace)
		if !ok || lease.Name != names.Agent || !r.heartbeats.observe(cluster, lease, r.clock.Now()) {
			return
		}
		if r.markAPIServerReachable(); !r.cached(ctx, cluster).Live {
			q.Add(request(cluster))
		}
	}
	return handler.TypedFuncs[*coordinationv1.Lease, reconcile.Request]{
		CreateFunc: func(ctx context.Context, e event.TypedCreateEvent[*coordinationv1.Lease], q queue) {
			onLease(ctx, e.Object, q)
		},
		UpdateFunc: func(ctx context.Context, e event.TypedUpdateEvent[*coordinationv1.Lease], q queue) {
			onLease(ctx, e.ObjectNew, q)
		},
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[*coordinationv1.Lease], q queue) {
			q.Add(request(e.Object.Labels[v1alpha1.LabelCluster]))
		},
	}
}

// bundleChanged enqueues a cluster that isn't live when one of its pending removals changes, and a cluster
// with the drain taint when any of its Bundles does.
func (r *reconciler) bundleChanged(ctx context.Context, b *v1alpha1.Bundle) []reconcile.Request {
	name, ok := names.ClusterOf(b.Namespace)
	if !ok {
		return nil
	}
	if cluster := r.cached(ctx, name); b.Spec.Remove && !cluster.Live || cluster.Drained() {
		return []reconcile.Request{request(name)}
	}
	return nil
}

// cached returns the zero Cluster for an unknown name.
func (r *reconciler) cached(ctx context.Context, cluster string) plan.Cluster {
	var rc v1alpha1.RemoteCluster
	if r.client.Get(ctx, client.ObjectKey{Name: cluster}, &rc, client.UnsafeDisableDeepCopy) != nil {
		return plan.Cluster{}
	}
	return plan.ClusterOf(&rc)
}
