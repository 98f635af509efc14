package view

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// StateBalanced means that a workload has no more replicas to move.
const StateBalanced = "Balanced"

// Rebalance is the progress of a request to rebalance some workloads.
type Rebalance struct {
	Workloads []RebalancedWorkload `json:"workloads"`
	Warnings  Warnings             `json:"warnings,omitempty"`
}

// RebalancedWorkload is the progress of one workload.
type RebalancedWorkload struct {
	v1alpha1.WorkloadReference `json:",inline"`

	// State is Pending, Moving, Blocked, Balanced or Pinned.
	State   string `json:"state"`
	Message string `json:"message,omitempty"`
	Moves   []Move `json:"moves"`
}

// Move is a change in the size of one cluster's share.
type Move struct {
	Cluster string `json:"cluster"`
	Before  int32  `json:"before"`
	After   int32  `json:"after"`
}

func (m Move) String() string { return fmt.Sprintf("%s %d → %d", m.Cluster, m.Before, m.After) }

// NewRebalance compares the workloads from before the request with the same scope now.
func NewRebalance(before, current *Overview) (*Rebalance, error) {
	if !slices.Equal(current.Warnings, before.Warnings) && len(current.Workloads) < len(before.Workloads) {
		// Workloads that the user can no longer list must not count as balanced.
		return nil, fmt.Errorf("some of the workloads can't be seen any more. %s", strings.Join(current.Warnings, " "))
	}
	if before.Scope.Name != "" {
		if _, err := current.One(); err != nil {
			return nil, err
		}
	}
	r, previous := &Rebalance{Workloads: []RebalancedWorkload{}, Warnings: current.Warnings}, before.byReference()
	for _, w := range current.Workloads {
		if old := previous[w.WorkloadReference]; old != nil {
			r.Workloads = append(r.Workloads, rebalanced(old, &w))
		}
	}
	return r, nil
}

func rebalanced(before, w *Workload) RebalancedWorkload {
	r := RebalancedWorkload{WorkloadReference: w.WorkloadReference, State: StateBalanced, Moves: movesBetween(before.targets(), w.targets())}
	leaving := slices.ContainsFunc(w.Clusters, func(s Share) bool { return s.LeavingReplicas > 0 && s.State != v1alpha1.ShareSilent })
	switch {
	case w.frozen():
		r.State, r.Message = StateBlocked, "Nothing moves until this is fixed: "+w.Message
	case w.rebalancePending || w.placing || w.State == StatePending:
		r.State, r.Message = StatePending, "Waiting for the hub."
	case w.Placement.Reason == v1alpha1.ReasonUnplaced:
		r.State, r.Message = StateBlocked, w.Placement.Message
	case w.pinned:
		r.State, r.Message = v1alpha1.ReasonPinned, "Its spec.volumes is Pinned, so no share moves."
	case leaving && (w.State == v1alpha1.ReasonFailing || slices.ContainsFunc(w.Clusters, waitsWithCause)):
		r.State, r.Message = v1alpha1.ReasonMoving, w.Placement.Message+" "+w.Message
	case leaving:
		r.State, r.Message = v1alpha1.ReasonMoving, w.Placement.Message
	}
	return r
}

// targets returns the replicas that each cluster will have once all moves are complete.
func (w *Workload) targets() map[string]int32 {
	targets := map[string]int32{}
	for _, share := range w.Clusters {
		targets[share.Name] = share.Replicas - share.LeavingReplicas
	}
	return targets
}

func movesBetween(before, after map[string]int32) []Move {
	all := maps.Clone(before)
	maps.Copy(all, after)
	moves := []Move{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if before[name] != after[name] {
			moves = append(moves, Move{Cluster: name, Before: before[name], After: after[name]})
		}
	}
	return moves
}

// Outcome reports whether every workload has stopped moving. The error names a workload that is
// blocked or still moving.
func (r *Rebalance) Outcome() (over bool, err error) {
	for _, w := range r.Workloads {
		switch w.State {
		case StateBalanced, v1alpha1.ReasonPinned:
		case StateBlocked:
			err = fmt.Errorf("%s isn't balanced: %s", QualifiedName(w.WorkloadReference), w.Message)
		default:
			return false, fmt.Errorf("%s isn't balanced yet: %s", QualifiedName(w.WorkloadReference), w.Message)
		}
	}
	return true, err
}

func waitsWithCause(s Share) bool { return s.State == v1alpha1.ShareProgressing && len(s.Problems) > 0 }
