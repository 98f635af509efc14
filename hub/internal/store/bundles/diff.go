// Package bundles reads a workload's Bundles, decides which must change, and writes them in a safe order.
package bundles

import (
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/engine/autoscale"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// Set is one workload's Bundles, by cluster. The Bundles come from a cache, and must not be changed.
// Store.Write updates the map.
type Set map[string]*v1alpha1.Bundle

// Changes are the writes that bring a Set to its desired state.
type Changes struct {
	// Raise is written before Lower, so that a crash in between leaves too many replicas, not too few.
	// Raise also has creations and changes of revision. Lower also has removals.
	Raise, Lower []*v1alpha1.Bundle
	// Delete lists the Bundles to delete. Deleting a Bundle stops no pod.
	Delete []*v1alpha1.Bundle
}

// Except drops the writes for those clusters.
func (c Changes) Except(clusters []string) Changes {
	excluded := func(b *v1alpha1.Bundle) bool { return slices.Contains(clusters, clusterOf(b)) }
	return Changes{slices.DeleteFunc(c.Raise, excluded), slices.DeleteFunc(c.Lower, excluded), slices.DeleteFunc(c.Delete, excluded)}
}

// Diff finds the writes that give each cluster in want its desired spec, and start a removal on every other
// cluster. The caller must have planned want from what the agents run, which after a restore may differ from the Bundles' specs.
func Diff(view *View, want map[string]engine.DesiredBundle, now time.Time) Changes {
	ref, have := view.Ref, view.Bundles
	var changes Changes
	for _, cluster := range slices.Sorted(maps.Keys(want)) {
		desired, old := want[cluster], have[cluster]
		spec := v1alpha1.BundleSpec{
			Workload: ref, Replicas: desired.Replicas, Rendered: desired.Rendered, Adopt: desired.Adopt,
			Privileged: desired.Privileged, Autoscaled: desired.Autoscaled, Replaced: desired.Replaced,
		}
		// An older agent would drop the field from its AppliedBundle. So it waits for the upgrade, and arrives in a new generation.
		if view.Usage != nil && autoscale.CanReport(view.Fleet.RemoteClusters[cluster]) {
			spec.ReportUsage = view.Usage
		}
		if old == nil {
			old = newBundle(ref, cluster)
		}
		switch b := protocol.WithSpec(old, spec, now); {
		case b == nil && hasItsLabels(old, ref):
		case b == nil:
			// Store.Write restores the labels. The spec, and so the generation, stay the same.
			changes.Raise = append(changes.Raise, old.DeepCopy())
		case desired.Replicas < plan.ObservedShareOf(old).Replicas:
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

// RemoveAll finds the writes for a workload whose deletion timestamp is deleted.
func RemoveAll(have Set, deleted, now time.Time) Changes {
	var changes Changes
	for _, cluster := range slices.Sorted(maps.Keys(have)) {
		if b := have[cluster]; protocol.RemovalIsStale(b, deleted) {
			changes.Delete = append(changes.Delete, b)
		} else {
			changes.remove(b, now, false)
		}
	}
	return changes
}

// Abandon finds the writes that delete a workload's Bundles and leave its pods running as orphans.
// Removals that have already begun still finish.
func Abandon(have Set, now time.Time) Changes {
	removing := maps.Clone(have)
	maps.DeleteFunc(removing, func(_ string, b *v1alpha1.Bundle) bool { return !b.Spec.Remove })
	changes := RemoveAll(removing, now, now)
	for _, cluster := range slices.Sorted(maps.Keys(have)) {
		if removing[cluster] == nil {
			changes.Delete = append(changes.Delete, have[cluster])
		}
	}
	return changes
}

func (c *Changes) remove(old *v1alpha1.Bundle, now time.Time, drained bool) {
	if protocol.Removed(old) {
		c.Delete = append(c.Delete, old)
		return
	}
	if b := protocol.WithSpec(old, protocol.RemovalSpec(&old.Spec, drained), now); b != nil {
		c.Lower = append(c.Lower, b)
	}
}

func newBundle(ref v1alpha1.WorkloadReference, cluster string) *v1alpha1.Bundle {
	return &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{
		Namespace: names.ClusterNamespace(cluster), Name: names.Bundle(ref), Labels: labelsOf(ref, cluster),
	}}
}

func labelsOf(ref v1alpha1.WorkloadReference, cluster string) map[string]string {
	labels := names.WorkloadLabels(ref)
	labels[v1alpha1.LabelCluster] = cluster
	return labels
}

// clusterOf goes by the namespace, because a Bundle may have lost its labels.
func clusterOf(b *v1alpha1.Bundle) string {
	cluster, _ := names.ClusterOf(b.Namespace)
	return cluster
}
