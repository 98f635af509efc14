package workload

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/clustercache"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/bundles"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/workloads"
	"github.com/flotilla-fleet/flotilla/internal/kube/fairqueue"
	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// capacityDebounce batches the capacity reports of a busy fleet into one reconcile.
const capacityDebounce = time.Second

// clusterChanged enqueues only the workloads that the change can affect. Workloads that run on the cluster come first.
func (r *reconciler) clusterChanged(ctx context.Context, c *clustercache.Change, q clustercache.Queue) {
	for _, ref := range c.Orphaned {
		for _, req := range bundles.Request(r.kind.Name, ref) {
			q.Add(req)
		}
	}
	if c.Capacity {
		r.enqueueForCapacity(q, func(d dependencies) bool { return d.selects(c) })
	}
	if c.Membership || c.Labels || c.QuotaInputs {
		r.enqueueForQuota(q, "")
	}
	if !c.State && !c.Labels && !c.NodeLabels {
		return
	}
	for _, req := range r.workloadsOn(ctx, c.After.Name) {
		if d := r.dependencies.get(req.NamespacedName); c.State || d.inTransition || d.affectedBy(c) {
			q.Add(req)
		}
	}
	for _, key := range r.dependencies.affectedBy(c) {
		if req := (reconcile.Request{NamespacedName: key}); r.dependencies.get(key).onSilentCluster {
			// The workload's failover may have been waiting for this change.
			q.Add(req)
		} else {
			fairqueue.AddLowPriority(q, req)
		}
	}
}

// tenantOf treats a namespace's new workloads as a separate tenant, so that a burst of them doesn't
// delay the status or the failover of its existing workloads.
func (r *reconciler) tenantOf(req reconcile.Request) string {
	if !r.dependencies.has(req.NamespacedName) {
		return req.Namespace + "/new"
	}
	return req.Namespace
}

// unsettledFirst queues unsettled workloads ahead of the others at start-up.
func unsettledFirst(_ context.Context, e event.TypedCreateEvent[*unstructured.Unstructured], q clustercache.Queue) {
	if e.IsInInitialList && !settled(e.Object) {
		fairqueue.AddNormalPriority(q, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(e.Object)})
	}
}

// settled reports whether the status is current, Ready and Placed.
func settled(w *unstructured.Unstructured) bool {
	s := workloads.StatusOf(w)
	return s.ObservedGeneration == w.GetGeneration() && s.Reason(v1alpha1.ConditionReady) == v1alpha1.ReasonReady &&
		s.Reason(v1alpha1.ConditionPlaced) == v1alpha1.ReasonPlaced
}

// workloadsOn lists the workloads that have a Bundle on a cluster.
func (r *reconciler) workloadsOn(ctx context.Context, cluster string) (requests []reconcile.Request) {
	var list v1alpha1.BundleList
	if err := r.client.List(ctx, &list, client.InNamespace(names.ClusterNamespace(cluster)), client.UnsafeDisableDeepCopy); err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Can't list Bundles", "cluster", cluster)
	}
	for i := range list.Items {
		requests = append(requests, bundles.Request(r.kind.Name, list.Items[i].Spec.Workload)...)
	}
	return requests
}

func (r *reconciler) enqueueForCapacity(q clustercache.Queue, canUse func(dependencies) bool) {
	for _, key := range r.dependencies.capacityFreed(canUse) {
		q.AddAfter(reconcile.Request{NamespacedName: key}, capacityDebounce)
	}
}

// bundleFreedCapacity enqueues the workloads that wait for capacity when a Bundle releases some that it
// never used. No capacity report would show that.
func (r *reconciler) bundleFreedCapacity(c bundles.Change, q clustercache.Queue) {
	if c.Before == nil || c.After == nil {
		return
	}
	if now := r.clock.Now(); c.After.Spec.Replicas < c.Before.Spec.Replicas || capacity.Expected(c.After, 0, now) < capacity.Expected(c.Before, 0, now) {
		r.enqueueForCapacity(q, func(dependencies) bool { return true })
	}
}

// inNamespace lists a namespace's workloads.
func (r *reconciler) inNamespace(ctx context.Context, namespace string) []reconcile.Request {
	return r.requests(ctx, client.InNamespace(namespace))
}

// placementChanged lists the workloads that follow an OCM Placement. An empty key stands for any Placement.
func (r *reconciler) placementChanged(ctx context.Context, placement client.ObjectKey) []reconcile.Request {
	return r.requests(ctx, workloads.ReferringTo(workloads.Placement, placement))
}

func (r *reconciler) ytsaurusChanged(ctx context.Context, ytsaurus client.Object) []reconcile.Request {
	return r.requests(ctx, workloads.ReferringTo(workloads.RemoteYtsaurus, client.ObjectKeyFromObject(ytsaurus)))
}

func (r *reconciler) configMapChanged(ctx context.Context, configMap client.Object) []reconcile.Request {
	if _, propagated := configMap.GetLabels()[v1alpha1.LabelPropagate]; propagated {
		return r.inNamespace(ctx, configMap.GetNamespace())
	}
	return r.requests(ctx, workloads.ReferringTo(workloads.ConfigMap, client.ObjectKeyFromObject(configMap)))
}

func (r *reconciler) secretChanged(ctx context.Context, secret client.Object) []reconcile.Request {
	if ref, isCopy := bundles.WorkloadOfCopy(secret); isCopy {
		return bundles.Request(r.kind.Name, ref)
	}
	return r.inNamespace(ctx, secret.GetNamespace())
}

func (r *reconciler) requests(ctx context.Context, filter client.ListOption) []reconcile.Request {
	items, err := workloads.List(ctx, r.client, r.kind, filter)
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Can't list workloads", "kind", r.kind.Name)
	}
	requests := make([]reconcile.Request, len(items))
	for i := range items {
		requests[i].NamespacedName = client.ObjectKeyFromObject(&items[i])
	}
	return requests
}
