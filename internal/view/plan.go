package view

import (
	"fmt"
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// Plan is what the hub would do after an edit, or after the loss of some clusters.
type Plan struct {
	// Without lists the clusters that the plan assumes are lost.
	Without   []string          `json:"without,omitempty"`
	Workloads []PlannedWorkload `json:"workloads"`
	// Unaffected counts the hub's other workloads that were planned, and wouldn't change.
	Unaffected int `json:"unaffected,omitempty"`
	// Ignored are the documents on which no plan depends.
	Ignored  []string `json:"ignored,omitempty"`
	Warnings Warnings `json:"warnings,omitempty"`
}

// PlannedWorkload is what the hub would do with one workload.
type PlannedWorkload struct {
	v1alpha1.WorkloadReference `json:",inline"`

	// InManifests is true if the workload is in the user's manifests.
	InManifests bool `json:"named,omitempty"`
	New         bool `json:"new,omitempty"`
	Edited      bool `json:"edited,omitempty"`
	// Undivided is true for a ManifestWorkload whose replicas are whole copies, one on each cluster.
	Undivided bool `json:"undivided,omitempty"`
	// Stalled says why the spec and its inputs make no revision. The plan is then for the last valid revision, if there is one.
	Stalled string `json:"stalled,omitempty"`
	// NoClusterForRevision is true if no cluster could try the revision, so that its rollout would halt.
	NoClusterForRevision bool `json:"noClusterForRevision,omitempty"`
	// RevisionAwaitsQuota is true if the rollout would wait for room in a FleetQuota.
	RevisionAwaitsQuota bool `json:"revisionAwaitsQuota,omitempty"`

	Desired  int64 `json:"desiredReplicas"`
	Unplaced int64 `json:"unplacedReplicas"`
	// Placement and Rollout are what the status would show right after the change.
	Placement Placement               `json:"placement,omitzero"`
	Rollout   *v1alpha1.RolloutStatus `json:"rollout,omitempty"`

	Revision         string   `json:"revision,omitempty"`
	PreviousRevision string   `json:"previousRevision,omitempty"`
	Changes          []string `json:"changes,omitempty"`
	// OnSpoke are the ConfigMaps and Secrets that the pods use and that aren't propagated.
	OnSpoke  []string       `json:"expectedOnSpokes,omitempty"`
	Clusters []PlannedShare `json:"clusters"`
}

// PlannedShare is one cluster's share now, and after all moves and the rollout are complete.
type PlannedShare struct {
	Move `json:",inline"`

	Lost bool `json:"lost,omitempty"`
	// Restarts is true if the pods that stay on the cluster are replaced.
	Restarts bool `json:"restarts,omitempty"`
	// OtherRestarts are the keys of a ManifestWorkload's undivided objects whose pods are replaced.
	OtherRestarts []string `json:"otherRestarts,omitempty"`
	Stage         string   `json:"stage,omitempty"`
	// LeavesClaims is true if pods that have volume claims move off the cluster.
	LeavesClaims bool `json:"leavesClaims,omitempty"`
	// NotUpdatedFor says why the cluster keeps an earlier revision.
	NotUpdatedFor string `json:"notUpdatedFor,omitempty"`
	// Reason says why the cluster gets no more replicas.
	Reason string `json:"reason,omitempty"`

	Objects []map[string]any `json:"objects,omitempty"`
	// Secrets names the Secrets that are propagated along with Objects.
	Secrets []string `json:"secrets,omitempty"`
}

// RestartsAny reports whether any pod on the cluster would be replaced.
func (s PlannedShare) RestartsAny() bool { return s.Restarts || len(s.OtherRestarts) > 0 }

// Affected reports whether a share or the revision would change.
func (p *PlannedWorkload) Affected() bool {
	return p.Revision != p.PreviousRevision || slices.ContainsFunc(p.Clusters, func(s PlannedShare) bool {
		return s.Before != s.After || s.RestartsAny() && p.Rollout.LastGoodRevision == p.Revision
	})
}

// Totals adds up the replicas of all shares.
func (p *PlannedWorkload) Totals() (before, after int64) {
	for _, s := range p.Clusters {
		before, after = before+int64(s.Before), after+int64(s.After)
	}
	return before, after
}

// Frozen reports whether the workload would be stalled with no valid revision to go on with.
func (p *PlannedWorkload) Frozen() bool { return p.Stalled != "" && p.Revision == "" }

// Shortfall counts the replicas that would have no cluster, including lost replicas that aren't replaced.
func (p *PlannedWorkload) Shortfall() int64 {
	before, after := p.Totals()
	if p.Frozen() {
		return before - after
	}
	return max(0, p.Desired-after)
}

// Totals counts the workloads that would change, and the replicas that would have no cluster.
func (p *Plan) Totals() (affected int, shortfall int64) {
	for i := range p.Workloads {
		shortfall += p.Workloads[i].Shortfall()
	}
	return len(p.namesWhere((*PlannedWorkload).Affected)), shortfall
}

func (p *Plan) namesWhere(match func(*PlannedWorkload) bool) (names []string) {
	for i := range p.Workloads {
		if w := &p.Workloads[i]; match(w) {
			names = append(names, QualifiedName(w.WorkloadReference))
		}
	}
	return names
}

// Refusal returns an error if a workload in the manifests would be Stalled.
func (p *Plan) Refusal() error {
	if stalled := p.namesWhere(func(w *PlannedWorkload) bool { return w.InManifests && w.Stalled != "" }); len(stalled) > 0 {
		return fmt.Errorf("the hub couldn't act on %s", text.List(stalled))
	}
	return nil
}

// Check returns an error if any replica would have no cluster, or a workload's revision couldn't be rolled out.
func (p *Plan) Check() error {
	if waiting := p.namesWhere(func(w *PlannedWorkload) bool { return w.RevisionAwaitsQuota }); len(waiting) > 0 {
		return fmt.Errorf("a FleetQuota has no room for the revision of %s", text.List(waiting))
	}
	if halted := p.namesWhere(func(w *PlannedWorkload) bool { return w.NoClusterForRevision }); len(halted) > 0 {
		return fmt.Errorf("no cluster could run the new revision of %s", text.List(halted))
	}
	if short := p.namesWhere(func(w *PlannedWorkload) bool { return w.Shortfall() > 0 }); len(short) > 0 {
		return fmt.Errorf("some replicas would have no cluster: %s", text.List(short))
	}
	return nil
}
