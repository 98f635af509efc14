package workload

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/clustercache"
	"github.com/flotilla-fleet/flotilla/hub/internal/metrics"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/bundles"
	"github.com/flotilla-fleet/flotilla/internal/kube/fairqueue"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// roomDelay gathers the capacity reports of a busy fleet into one plan.
const roomDelay = time.Second

// fleetChanged wakes only the workloads that a cluster's change can affect. Those that run there come first.
func (r *reconciler) fleetChanged(ctx context.Context, c *clustercache.Change, q clustercache.Queue) {
	for _, ref := range c.Orphaned {
		for _, req := range bundles.Request(r.kind.Name, ref) {
			q.Add(req)
		}
	}
	if c.Room {
		r.wakeForRoom(q, func(i interest) bool { return i.selects(c) })
	}
	if !c.State && !c.Labels {
		return
	}
	for _, req := range r.residents(ctx, c.After.Name) {
		if i := r.interests.of(req.NamespacedName); c.State || i.shifting || i.affectedBy(c) {
			q.Add(req)
		}
	}
	for _, key := range r.interests.affectedBy(c) {
		if req := (reconcile.Request{NamespacedName: key}); r.interests.of(key).brake {
			// Its failover may have been waiting for this.
			q.Add(req)
		} else {
			fairqueue.AddLowPriority(q, req)
		}
	}
}

// tenantOf gives a namespace's new workloads a turn of their own, so that a burst of them doesn't
// delay the status or the failover of its others.
func (r *reconciler) tenantOf(req reconcile.Request) string {
	if !r.interests.has(req.NamespacedName) {
		return req.Namespace + "/new"
	}
	return req.Namespace
}

// unsettledFirst puts the workloads that have something under way ahead of the rest at start-up.
func unsettledFirst(_ context.Context, e event.TypedCreateEvent[*unstructured.Unstructured], q clustercache.Queue) {
	if e.IsInInitialList && !settled(e.Object) {
		fairqueue.AddNormalPriority(q, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(e.Object)})
	}
}

func settled(w *unstructured.Unstructured) bool {
	observed, _, _ := unstructured.NestedInt64(w.Object, "status", "observedGeneration")
	return observed == w.GetGeneration() && metrics.ReasonOf(w, v1alpha1.ConditionReady) == v1alpha1.ReasonReady &&
		metrics.ReasonOf(w, v1alpha1.ConditionPlaced) == v1alpha1.ReasonPlaced
}

// residents lists the workloads that have a Bundle on a cluster.
func (r *reconciler) residents(ctx context.Context, cluster string) (requests []reconcile.Request) {
	var list v1alpha1.BundleList
	if err := r.client.List(ctx, &list, client.InNamespace(names.ClusterNamespace(cluster)), client.UnsafeDisableDeepCopy); err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Can't list Bundles", "cluster", cluster)
	}
	for i := range list.Items {
		requests = append(requests, bundles.Request(r.kind.Name, list.Items[i].Spec.Workload)...)
	}
	return requests
}

func (r *reconciler) wakeForRoom(q clustercache.Queue, usable func(interest) bool) {
	for _, key := range r.interests.wantingRoom(usable) {
		q.AddAfter(reconcile.Request{NamespacedName: key}, roomDelay)
	}
}

// roomFreed wakes the workloads that wait for room when a Bundle gives up some that it never used,
// which no capacity report would show.
func (r *reconciler) roomFreed() handler.TypedFuncs[*v1alpha1.Bundle, reconcile.Request] {
	return handler.TypedFuncs[*v1alpha1.Bundle, reconcile.Request]{
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[*v1alpha1.Bundle], q clustercache.Queue) {
			was, is := e.ObjectOld, e.ObjectNew
			if is.Spec.Replicas < was.Spec.Replicas || is.Status.UnschedulableReplicas > was.Status.UnschedulableReplicas {
				r.wakeForRoom(q, func(interest) bool { return true })
			}
		},
	}
}
