package engine

import (
	"slices"

	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// countOrphans gives a share to each selected cluster that runs the workload with no Bundle, as
// after a rebuild of the hub. A strategy that goes by free room would otherwise never return to a
// cluster that the workload's own pods fill.
func (s *Snapshot) countOrphans(in *plan.Input) {
	ref := s.Current.Workload
	for _, i := range s.Fleet.orphans[ref] {
		c, status := in.Clusters[i], &s.Fleet.members[i].Status
		// A report is untrusted, so it mustn't bring the workload where it may not go anyway.
		if in.Policy.Pinned() {
			// A cordon or a drain wouldn't have moved its share either.
			c.Taints = slices.DeleteFunc(slices.Clone(c.Taints), func(t clusterv1.Taint) bool {
				return t.Key == v1alpha1.TaintCordon || t.Key == v1alpha1.TaintDrain
			})
		}
		// A Silent cluster keeps its share as it would with a Bundle, until failover replaces it.
		c.Live = c.Joined
		if s.Bundles[c.Name] != nil || !in.Admits(c) {
			continue
		}
		if pods := min(capacity.CountedOf(&status.Capacity).Pods(names.Bundle(ref)), in.Count); pods > 0 {
			in.Observed[c.Name] = plan.ObservedShare{Assignment: plan.Assignment{Replicas: pods}}
		}
	}
}
