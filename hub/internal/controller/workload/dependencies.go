package workload

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/clustercache"
	"github.com/flotilla-fleet/flotilla/hub/internal/status"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/protocol/selectors"
)

// dependencies says which changes of clusters can alter a workload's last plan. It leaves out the state of
// the clusters where the workload has a Bundle, which always can.
type dependencies struct {
	// policy is nil if any change of any cluster may matter: after a fault, or during a reconcile.
	policy *plan.Policy
	// labelKeys are the cluster labels that the workload's overrides and rollout stages select by.
	labelKeys     []string
	wantsCapacity bool
	wantsQuota    bool
	// onSilentCluster is true if the workload has a share on a Silent cluster. Whether that share may
	// fail over depends on how many other clusters are Silent.
	onSilentCluster bool
	// unplaced is true if some replicas have no cluster. The status may then mention the size of the fleet.
	unplaced bool
	// inTransition is true while replicas move, or run an earlier revision, whose overrides may select by any label.
	inTransition bool
}

// dependenciesOf describes a finished reconcile. desired is nil if the reconcile made no plan.
func dependenciesOf(spec *v1alpha1.FleetSpec, desired *decision, statusInput *status.Workload) dependencies {
	d := dependencies{
		wantsCapacity: statusInput.Plan.WantsCapacity, wantsQuota: statusInput.Plan.WantsQuota, unplaced: statusInput.Plan.Unplaced > 0,
		inTransition: statusInput.Plan.State.LastGoodRevision != statusInput.Revision,
	}
	if desired != nil && desired.snapshot.Stall == nil {
		// Copy the policy. A pointer into desired would keep the whole plan in memory until the next reconcile.
		d.policy = new(desired.Policy)
	}
	for _, override := range spec.Overrides {
		d.labelKeys = append(d.labelKeys, selectors.Keys(override.ClusterSelector)...)
	}
	if spec.Rollout != nil {
		for _, stage := range spec.Rollout.Stages {
			d.labelKeys = append(d.labelKeys, selectors.Keys(stage.ClusterSelector)...)
		}
	}
	for cluster, b := range statusInput.Bundles {
		d.onSilentCluster = d.onSilentCluster || !statusInput.Fleet.Live(cluster)
		d.inTransition = d.inTransition || b.Spec.Revision != statusInput.Revision || b.Spec.Replicas != statusInput.Plan.Shares[cluster].Target
	}
	return d
}

// affectedBy reports whether a change of a cluster's state or labels can alter the plan.
func (d dependencies) affectedBy(c *clustercache.Change) bool {
	if d.policy == nil || c.State && d.onSilentCluster || c.Membership && d.unplaced {
		return true
	}
	return (c.State || c.Relabels(d.labelKeys) || c.NodeLabels && d.policy.ChecksNodeLabels()) && d.selects(c) || c.Labels && d.policy.Distinguishes(c.Before, c.After)
}

// selects reports whether the workload selects the cluster, before or after the change.
func (d dependencies) selects(c *clustercache.Change) bool {
	return d.policy == nil || d.policy.Selects(c.Before) || d.policy.Selects(c.After)
}

// dependencyTracker records the dependencies of one kind's workloads. A workload that has no entry
// is still in the queue for its first reconcile.
type dependencyTracker struct {
	mu  sync.Mutex
	all map[client.ObjectKey]dependencies
	// waiting is the subset of all that wants capacity, so that a capacity report needn't scan every workload.
	waiting map[client.ObjectKey]dependencies
	// mayWantQuota has the workloads that want room in a quota, or are being planned and may turn out to.
	mayWantQuota sets.Set[client.ObjectKey]
	// capacityEvents counts the times that capacity may have been freed.
	capacityEvents uint64
}

func newDependencyTracker() *dependencyTracker {
	return &dependencyTracker{all: map[client.ObjectKey]dependencies{}, waiting: map[client.ObjectKey]dependencies{}, mayWantQuota: sets.New[client.ObjectKey]()}
}

// begin makes the workload depend on everything until end is called. Call it before a reconcile reads
// anything, and pass the result to end.
func (t *dependencyTracker) begin(key client.ObjectKey) (capacityEvents uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.all[key] = dependencies{}
	t.mayWantQuota.Insert(key)
	return t.capacityEvents
}

// end records d, and reports whether the workload wants capacity that may have been freed since begin.
func (t *dependencyTracker) end(key client.ObjectKey, d dependencies, capacityEvents uint64) (missed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.all[key] = d; d.wantsCapacity {
		t.waiting[key] = d
	} else {
		delete(t.waiting, key)
	}
	if !d.wantsQuota {
		t.mayWantQuota.Delete(key)
	}
	return d.wantsCapacity && capacityEvents != t.capacityEvents
}

func (t *dependencyTracker) forget(key client.ObjectKey) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.all, key)
	t.mayWantQuota.Delete(key)
	delete(t.waiting, key)
}

func (t *dependencyTracker) get(key client.ObjectKey) dependencies {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.all[key]
}

func (t *dependencyTracker) has(key client.ObjectKey) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, has := t.all[key]
	return has
}

// affectedBy lists the workloads that a change of a cluster's state or labels can affect.
func (t *dependencyTracker) affectedBy(c *clustercache.Change) []client.ObjectKey {
	t.mu.Lock()
	defer t.mu.Unlock()
	return keysWhere(t.all, func(d dependencies) bool { return d.affectedBy(c) })
}

// capacityFreed records that capacity may have been freed, and lists the waiting workloads that can use it.
func (t *dependencyTracker) capacityFreed(canUse func(dependencies) bool) []client.ObjectKey {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.capacityEvents++
	return keysWhere(t.waiting, canUse)
}

// awaitingQuota lists the workloads that may wait for room in a namespace's quotas. An empty namespace stands for all.
func (t *dependencyTracker) awaitingQuota(namespace string) []client.ObjectKey {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(t.mayWantQuota.UnsortedList(), func(key client.ObjectKey) bool { return namespace != "" && key.Namespace != namespace })
}

func keysWhere(all map[client.ObjectKey]dependencies, keep func(dependencies) bool) (keys []client.ObjectKey) {
	for key, d := range all {
		if keep(d) {
			keys = append(keys, key)
		}
	}
	return keys
}
