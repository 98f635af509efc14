package clustercache

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
)

// Change is how a RemoteCluster changed.
type Change struct {
	Before, After plan.Cluster
	// Membership is true if the cluster was added, removed or replaced.
	Membership bool
	// State is true for a change of membership, health, spec, or what the spoke supports.
	State bool
	// Labels and Capacity are true if the labels or the capacity report changed.
	Labels, Capacity bool
	// NodeLabels is true if the cluster gained or lost a kind of node, by its labels, or could begin or cease to schedule pods on one.
	NodeLabels bool
	// QuotaInputs is true if the number of nodes changed, or what the cluster's orphans request.
	QuotaInputs bool
	// Orphaned lists the cluster's new orphans.
	Orphaned []v1alpha1.WorkloadReference

	// invalidatesFleet is true if something changed that plans read from an engine.Fleet.
	invalidatesFleet bool
}

// ChangeOf compares two versions of a cluster. Either may be nil.
func ChangeOf(before, after *v1alpha1.RemoteCluster) *Change {
	if before == nil || after == nil {
		c := plan.ClusterOf(cmp.Or(before, after))
		return &Change{Before: c, After: c, Membership: true, State: true, invalidatesFleet: true}
	}
	was, is := plan.ClusterOf(before), plan.ClusterOf(after)
	c := &Change{
		Before: was, After: is,
		// After a broken watch, a replaced cluster arrives as an update.
		Membership: before.UID != after.UID || (before.DeletionTimestamp == nil) != (after.DeletionTimestamp == nil),
		Labels:     !maps.Equal(before.Labels, after.Labels),
		Capacity:   !equality.Semantic.DeepEqual(before.Status.Capacity, after.Status.Capacity),
		NodeLabels: !equality.Semantic.DeepEqual(engine.NodeLabelsOf(before), engine.NodeLabelsOf(after)),
		QuotaInputs: before.Status.Nodes != after.Status.Nodes ||
			!equality.Semantic.DeepEqual(before.Status.OrphanRequests, after.Status.OrphanRequests),
	}
	c.State = c.Membership || was.Live != is.Live || was.Joined != is.Joined || !was.Since.Equal(is.Since) ||
		!equality.Semantic.DeepEqual(before.Spec, after.Spec) || before.Status.NativeWorkerPools != after.Status.NativeWorkerPools ||
		!equality.Semantic.DeepEqual(before.Status.WorkerPoolAPI, after.Status.WorkerPoolAPI) ||
		before.Status.Protocol != after.Status.Protocol || !slices.Equal(before.Status.Features, after.Status.Features)
	for _, ref := range after.Status.Orphans {
		if !slices.Contains(before.Status.Orphans, ref) {
			c.Orphaned = append(c.Orphaned, ref)
		}
	}
	c.invalidatesFleet = c.State || c.Labels || c.NodeLabels || c.QuotaInputs ||
		!slices.Equal(before.Status.Orphans, after.Status.Orphans) || c.Capacity && len(after.Status.Orphans) > 0
	return c
}

// Relabels reports whether a label with one of those keys was added, removed or changed.
func (c *Change) Relabels(keys []string) bool {
	return slices.ContainsFunc(keys, func(key string) bool {
		was, had := c.Before.Labels[key]
		is, has := c.After.Labels[key]
		return was != is || had != has
	})
}
