package view

import (
	"fmt"
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// ClusterShares is what the workloads of a Scope run on one cluster.
type ClusterShares struct {
	Cluster string `json:"cluster"`
	// Workloads are sorted as in an Overview.
	Workloads []WorkloadShare `json:"workloads"`
	Warnings  Warnings        `json:"warnings,omitempty"`

	Scope Scope `json:"-"`
}

// WorkloadShare is a share, with the workload that it is part of.
type WorkloadShare struct {
	v1alpha1.WorkloadReference `json:",inline"`

	// State is the share's, or Pending while the workload's status is about an earlier spec.
	State string `json:"state"`
	// CurrentRevision is the workload's. The share has another until the rollout reaches its cluster.
	CurrentRevision string `json:"currentRevision,omitempty"`
	Share           Share  `json:"share"`
}

// NewClusterShares picks each workload's share on a cluster.
func NewClusterShares(o *Overview, cluster string) *ClusterShares {
	c := &ClusterShares{Cluster: cluster, Workloads: []WorkloadShare{}, Warnings: slices.Clone(o.Warnings), Scope: o.Scope}
	for _, w := range o.Workloads {
		c.Warnings = append(c.Warnings, w.unlistedWarning(cluster)...)
		if share := w.ShareOn(cluster); share != nil {
			row := WorkloadShare{WorkloadReference: w.WorkloadReference, State: string(share.State), CurrentRevision: w.Revision, Share: *share}
			if w.State == StatePending {
				row.State = StatePending
			}
			c.Workloads = append(c.Workloads, row)
		}
	}
	return c
}

// unlistedWarning warns if the status can't say whether the workload has a share on a cluster.
func (w Workload) unlistedWarning(cluster string) Warnings {
	switch name := QualifiedName(w.WorkloadReference); {
	case w.State == StateUnreadable:
		return Warnings{fmt.Sprintf("%s may run on %s: its status doesn't decode.", name, cluster)}
	case len(w.Clusters) == v1alpha1.MaxClusterRows && w.ShareOn(cluster) == nil:
		return Warnings{fmt.Sprintf("%s may run on %s: its status lists only %d clusters, unhealthy first.", name, cluster, len(w.Clusters))}
	default:
		return nil
	}
}

// Label names a workload, with its namespace if the scope covers all namespaces.
func (c *ClusterShares) Label(w WorkloadShare) string {
	return (&Overview{Scope: c.Scope}).Label(Workload{WorkloadReference: w.WorkloadReference})
}

// Check returns nil only if the list is complete, has a share, and every share is ready.
func (c *ClusterShares) Check() error {
	var unready []string
	for _, w := range c.Workloads {
		if w.State != StateReady {
			unready = append(unready, c.Label(w)+" on "+c.Cluster)
		}
	}
	return c.Warnings.check("workload on "+c.Cluster, len(c.Workloads), unready)
}
