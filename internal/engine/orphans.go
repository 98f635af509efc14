package engine

import (
	"slices"

	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// countOrphans gives a share to each selected cluster that runs the workload's pods without a Bundle, as after a
// rebuild of the hub. Otherwise a strategy that depends on free capacity would avoid a cluster that those pods fill.
func (s *Snapshot) countOrphans(in *plan.Input) {
	ref := s.Current.Workload
	var assigned int64
	for _, b := range s.Bundles {
		assigned += int64(b.Spec.Replicas)
	}
	for _, i := range s.Fleet.orphans[ref] {
		c, status := in.Clusters[i], &s.Fleet.members[i].Status
		if in.Policy.Pinned() {
			// Neither a cordon nor a drain moves a pinned share, so ignore those taints.
			c.Taints = slices.DeleteFunc(slices.Clone(c.Taints), func(t clusterv1.Taint) bool {
				return t.Key == v1alpha1.TaintCordon || t.Key == v1alpha1.TaintDrain
			})
		}
		// A Silent cluster keeps its share as it would with a Bundle, until failover replaces it.
		// If other clusters already have every replica, there is no share left to keep.
		if assigned < int64(in.Count) {
			c.Live = c.Joined
		}
		// A cluster's report is untrusted, so it must not bring the workload to a cluster that the planner wouldn't use.
		if s.Bundles[c.Name] != nil || !in.Admits(c) {
			continue
		}
		if pods := min(capacity.CountedOf(&status.Capacity).Pods(names.Bundle(ref)), in.Count); pods > 0 {
			in.Observed[c.Name] = plan.ObservedShare{Assignment: plan.Assignment{Replicas: pods}}
		}
	}
}
