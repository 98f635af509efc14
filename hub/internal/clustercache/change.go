package clustercache

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
)

// Change is how a RemoteCluster changed.
type Change struct {
	Before, After plan.Cluster
	// Membership is true if it came or went. State covers that, its health, its spec and its way of rendering.
	Membership, State bool
	Labels, Room      bool
	// Orphaned lists its new orphans.
	Orphaned []v1alpha1.WorkloadReference

	// outdates is true if a decide.Fleet would differ in what is read of it.
	outdates bool
}

// ChangeOf compares two versions of a cluster. Either may be nil.
func ChangeOf(before, after *v1alpha1.RemoteCluster) *Change {
	if before == nil || after == nil {
		c := plan.ClusterOf(cmp.Or(before, after))
		return &Change{Before: c, After: c, Membership: true, State: true, outdates: true}
	}
	was, is := plan.ClusterOf(before), plan.ClusterOf(after)
	c := &Change{
		Before: was, After: is,
		// A watch that was broken shows a cluster that was replaced as an update.
		Membership: before.UID != after.UID || (before.DeletionTimestamp == nil) != (after.DeletionTimestamp == nil),
		Labels:     !maps.Equal(before.Labels, after.Labels),
		Room:       !equality.Semantic.DeepEqual(before.Status.Capacity, after.Status.Capacity),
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
	c.outdates = c.State || c.Labels || !slices.Equal(before.Status.Orphans, after.Status.Orphans) || c.Room && len(after.Status.Orphans) > 0
	return c
}

// Relabels reports whether one of those labels came, went or changed its value.
func (c *Change) Relabels(keys []string) bool {
	return slices.ContainsFunc(keys, func(key string) bool {
		was, had := c.Before.Labels[key]
		is, has := c.After.Labels[key]
		return was != is || had != has
	})
}
