package workload

import (
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/clustercache"
	"github.com/flotilla-fleet/flotilla/hub/internal/status"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/protocol/selectors"
)

// interest is what a workload's last plan depended on, besides the state of the clusters that it has Bundles on.
type interest struct {
	// policy is nil where any change of a cluster may matter: after a fault, or during a reconcile.
	policy *plan.Policy
	// labels are those that its overrides and stages go by.
	labels []string
	// room is true if it waits for room, and brake if it has a share on a silent cluster.
	room, brake bool
	// unplaced is true if its status may give the size of the fleet.
	unplaced bool
	// shifting is true while replicas move or run an earlier revision, whose overrides may go by any label.
	shifting bool
}

func interestOf(spec *v1alpha1.FleetSpec, policy *plan.Policy, sum *status.Workload) interest {
	i := interest{policy: policy, room: sum.Plan.WantsCapacity, unplaced: sum.Plan.Unplaced > 0, shifting: sum.Plan.State.LastGoodRevision != sum.Revision}
	for _, override := range spec.Overrides {
		i.labels = append(i.labels, selectors.Keys(override.ClusterSelector)...)
	}
	if spec.Rollout != nil {
		for _, stage := range spec.Rollout.Stages {
			i.labels = append(i.labels, selectors.Keys(stage.ClusterSelector)...)
		}
	}
	for cluster, b := range sum.View.Bundles {
		i.brake = i.brake || !sum.View.Fleet.Live(cluster)
		i.shifting = i.shifting || b.Spec.Revision != sum.Revision || b.Spec.Replicas != sum.Plan.Shares[cluster].Target
	}
	return i
}

// affectedBy covers a change of state or labels.
func (i interest) affectedBy(c *clustercache.Change) bool {
	if i.policy == nil || c.State && i.brake || c.Membership && i.unplaced {
		return true
	}
	return (c.State || c.Relabels(i.labels)) && i.selects(c) || c.Labels && i.policy.Distinguishes(c.Before, c.After)
}

func (i interest) selects(c *clustercache.Change) bool {
	return i.policy == nil || i.policy.Selects(c.Before) || i.policy.Selects(c.After)
}

// interests holds those of one kind's workloads. One that isn't here is in the queue.
type interests struct {
	mu  sync.Mutex
	all map[client.ObjectKey]interest
	// waiting repeats those that wait for room, so that a capacity report needn't go through all.
	waiting map[client.ObjectKey]interest
	// rooms counts the times that room may have come free.
	rooms uint64
}

func newInterests() *interests {
	return &interests{all: map[client.ObjectKey]interest{}, waiting: map[client.ObjectKey]interest{}}
}

// begin must come before a reconcile reads anything. It returns what end needs.
func (in *interests) begin(key client.ObjectKey) (rooms uint64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.all[key] = interest{}
	return in.rooms
}

// end reports whether the workload waits for room that may have come free since begin.
func (in *interests) end(key client.ObjectKey, i interest, rooms uint64) (missed bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.all[key] = i; i.room {
		in.waiting[key] = i
	} else {
		delete(in.waiting, key)
	}
	return i.room && rooms != in.rooms
}

func (in *interests) forget(key client.ObjectKey) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.all, key)
	delete(in.waiting, key)
}

func (in *interests) of(key client.ObjectKey) interest {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.all[key]
}

func (in *interests) has(key client.ObjectKey) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	_, has := in.all[key]
	return has
}

// affectedBy lists those that a change of state or labels can affect.
func (in *interests) affectedBy(c *clustercache.Change) []client.ObjectKey {
	in.mu.Lock()
	defer in.mu.Unlock()
	return keysWhere(in.all, func(i interest) bool { return i.affectedBy(c) })
}

// wantingRoom notes that room may have come free, and lists those that wait for some and can use it.
func (in *interests) wantingRoom(usable func(interest) bool) []client.ObjectKey {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.rooms++
	return keysWhere(in.waiting, usable)
}

func keysWhere(all map[client.ObjectKey]interest, keep func(interest) bool) (keys []client.ObjectKey) {
	for key, i := range all {
		if keep(i) {
			keys = append(keys, key)
		}
	}
	return keys
}
