package workload

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/aggregate"
	"github.com/flotilla-fleet/flotilla/hub/internal/bundles"
	"github.com/flotilla-fleet/flotilla/internal/names"
	"github.com/flotilla-fleet/flotilla/internal/plan"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// interest is what a workload's last plan depended on, besides the clusters that it has Bundles on.
type interest struct {
	// planning is true during a reconcile, when any change may come too late for its view.
	planning bool
	// policy is nil where any change of a cluster may matter, as when a fault kept it from planning.
	policy *plan.Policy
	// room is true if it waits for room, and brake if it has a share on a silent cluster.
	room, brake bool
}

func interestOf(policy *plan.Policy, sum *aggregate.Workload) interest {
	i := interest{policy: policy, room: sum.Plan.WantsRoom}
	if sum.Plan.Unplaced > 0 {
		// Its status gives every cluster's reason.
		i.policy = nil
	}
	for cluster := range sum.View.Bundles {
		i.brake = i.brake || !plan.ClusterOf(sum.View.Fleet[cluster]).Live
	}
	return i
}

// change is how a RemoteCluster changed.
type change struct {
	before, after plan.Cluster
	// state covers its health, spec and existence.
	state, labels, room bool
}

// changeOf compares two versions of a cluster. Either may be nil.
func changeOf(before, after *v1alpha1.RemoteCluster) change {
	if before == nil || after == nil {
		c := plan.ClusterOf(cmp.Or(before, after))
		return change{before: c, after: c, state: true}
	}
	c := change{before: plan.ClusterOf(before), after: plan.ClusterOf(after)}
	c.state = bundles.StateChanged(before, after)
	c.labels = !maps.Equal(before.Labels, after.Labels)
	c.room = !equality.Semantic.DeepEqual(before.Status.Capacity, after.Status.Capacity)
	return c
}

func (i interest) affectedBy(c *change) bool {
	switch {
	case !c.state && !c.labels && !c.room:
		return false
	case i.planning:
		return true
	case i.policy == nil:
		return c.state || c.labels || i.room
	}
	selected := func() bool { return i.policy.Selects(c.before) || i.policy.Selects(c.after) }
	return c.state && i.brake || (c.state || i.room) && selected() || c.labels && i.policy.Distinguishes(c.before, c.after)
}

// interests holds those of one kind's workloads. One that isn't here is in the queue.
type interests struct {
	mu sync.Mutex
	by map[client.ObjectKey]interest
}

func (in *interests) set(key client.ObjectKey, i interest) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.by[key] = i
}

func (in *interests) forget(key client.ObjectKey) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.by, key)
}

func (in *interests) wake(q queue, affected func(interest) bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for key, i := range in.by {
		if affected(i) {
			q.Add(reconcile.Request{NamespacedName: key})
		}
	}
}

// fleetChanged wakes only the workloads that a cluster's change can affect.
func (r *reconciler) fleetChanged() handler.TypedFuncs[*v1alpha1.RemoteCluster, reconcile.Request] {
	note := func(ctx context.Context, c change, q queue) {
		r.interests.wake(q, func(i interest) bool { return i.affectedBy(&c) })
		if c.state || c.labels {
			r.wakeResidents(ctx, c.after.Name, q)
		}
	}
	return handler.TypedFuncs[*v1alpha1.RemoteCluster, reconcile.Request]{
		CreateFunc: func(ctx context.Context, e event.TypedCreateEvent[*v1alpha1.RemoteCluster], q queue) {
			// At start-up every workload is queued anyway.
			if !e.IsInInitialList {
				note(ctx, changeOf(nil, e.Object), q)
			}
		},
		UpdateFunc: func(ctx context.Context, e event.TypedUpdateEvent[*v1alpha1.RemoteCluster], q queue) {
			note(ctx, changeOf(e.ObjectOld, e.ObjectNew), q)
			for _, ref := range e.ObjectNew.Status.Orphans {
				if !slices.Contains(e.ObjectOld.Status.Orphans, ref) {
					r.wakeOne(ref, q)
				}
			}
		},
		DeleteFunc: func(ctx context.Context, e event.TypedDeleteEvent[*v1alpha1.RemoteCluster], q queue) {
			note(ctx, changeOf(e.Object, nil), q)
		},
	}
}

// wakeResidents wakes the workloads that have a Bundle on a cluster.
func (r *reconciler) wakeResidents(ctx context.Context, cluster string, q queue) {
	var list v1alpha1.BundleList
	if err := r.client.List(ctx, &list, client.InNamespace(names.ClusterNamespace(cluster)), client.UnsafeDisableDeepCopy); err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Can't list Bundles", "cluster", cluster)
	}
	for i := range list.Items {
		r.wakeOne(list.Items[i].Spec.Workload, q)
	}
}

func (r *reconciler) wakeOne(ref v1alpha1.WorkloadReference, q queue) {
	for _, req := range bundles.Request(r.kind.Name, ref) {
		q.Add(req)
	}
}

// roomFreed wakes the workloads that wait for room when a Bundle gives up some that it never used,
// which no capacity report would show.
func (r *reconciler) roomFreed() handler.TypedFuncs[*v1alpha1.Bundle, reconcile.Request] {
	return handler.TypedFuncs[*v1alpha1.Bundle, reconcile.Request]{
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[*v1alpha1.Bundle], q queue) {
			was, is := e.ObjectOld, e.ObjectNew
			if is.Spec.Replicas < was.Spec.Replicas || is.Status.UnschedulableReplicas > was.Status.UnschedulableReplicas {
				r.interests.wake(q, func(i interest) bool { return i.room })
			}
		},
	}
}
