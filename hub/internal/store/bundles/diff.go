// Package bundles keeps a workload's Bundles: it reads them, decides which to write, and writes
// them in a safe order. The protocol for removal lives here.
package bundles

import (
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// Set is one workload's Bundles, by cluster. They come from a cache, and must not be changed.
type Set map[string]*v1alpha1.Bundle

// Changes are the writes that bring a Set in line with its orders.
type Changes struct {
	// Raise is written before Lower, so that a crash in between leaves too many replicas, not too few.
	Raise, Lower []*v1alpha1.Bundle
	// Drop is deleted, which by itself stops no pod.
	Drop []*v1alpha1.Bundle
}

// Except drops the writes for those clusters.
func (c Changes) Except(clusters []string) Changes {
	theirs := func(b *v1alpha1.Bundle) bool { return slices.Contains(clusters, b.Labels[v1alpha1.LabelCluster]) }
	return Changes{slices.DeleteFunc(c.Raise, theirs), slices.DeleteFunc(c.Lower, theirs), slices.DeleteFunc(c.Drop, theirs)}
}

// Diff finds the writes that give each cluster in want its desired spec, and start a removal on every other
// cluster. The caller must have planned want from what the agents run, which after a restore may differ from the Bundles' specs.
func Diff(view *View, want map[string]engine.DesiredBundle, now time.Time) Changes {
	ref, have := view.Ref, view.Bundles
	var changes Changes
	for _, cluster := range slices.Sorted(maps.Keys(want)) {
		order, old := want[cluster], have[cluster]
		spec := v1alpha1.BundleSpec{
			Workload: ref, Replicas: order.Replicas, Rendered: order.Rendered, Adopt: order.Adopt, Privileged: order.Privileged, Replaced: order.Replaced,
		}
		if old == nil {
			old = blank(ref, cluster)
		}
		switch b := protocol.WithSpec(old, spec, now); {
		case b == nil:
		case order.Replicas < plan.ObservedShareOf(old).Replicas:
			changes.Lower = append(changes.Lower, b)
		default:
			changes.Raise = append(changes.Raise, b)
		}
	}
	for _, cluster := range slices.Sorted(maps.Keys(have)) {
		if _, wanted := want[cluster]; !wanted {
			changes.remove(have[cluster], now, view.Fleet.Drained(cluster))
		}
	}
	return changes
}

// RemoveAll finds the writes for a workload that a user deleted at that time.
func RemoveAll(have Set, deleted, now time.Time) Changes {
	var changes Changes
	for _, cluster := range slices.Sorted(maps.Keys(have)) {
		if b := have[cluster]; protocol.RemovalIsStale(b, deleted) {
			changes.Drop = append(changes.Drop, b)
		} else {
			changes.remove(b, now, false)
		}
	}
	return changes
}

// Abandon finds the writes that let go of a workload without a new order to remove: its pods stay,
// as orphans. Removals that were ordered before take their course.
func Abandon(have Set, now time.Time) Changes {
	ordered := maps.Clone(have)
	maps.DeleteFunc(ordered, func(_ string, b *v1alpha1.Bundle) bool { return !b.Spec.Remove })
	changes := RemoveAll(ordered, now, now)
	for _, cluster := range slices.Sorted(maps.Keys(have)) {
		if ordered[cluster] == nil {
			changes.Drop = append(changes.Drop, have[cluster])
		}
	}
	return changes
}

func (c *Changes) remove(old *v1alpha1.Bundle, now time.Time, drained bool) {
	if protocol.Removed(old) {
		c.Drop = append(c.Drop, old)
		return
	}
	if b := protocol.WithSpec(old, protocol.RemovalSpec(&old.Spec, drained), now); b != nil {
		c.Lower = append(c.Lower, b)
	}
}

func blank(ref v1alpha1.WorkloadReference, cluster string) *v1alpha1.Bundle {
	labels := names.WorkloadLabels(ref)
	labels[v1alpha1.LabelCluster] = cluster
	return &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{
		Namespace: names.ClusterNamespace(cluster), Name: names.Bundle(ref), Labels: labels,
	}}
}
