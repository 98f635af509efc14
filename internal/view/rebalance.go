package view

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

const stateBalanced = "Balanced"

// Rebalance is workloads that have been asked to divide their replicas afresh.
type Rebalance struct {
	Workloads []Rebalanced `json:"workloads"`
	Warnings  Warnings     `json:"warnings,omitempty"`
}

// Rebalanced is one of them.
type Rebalanced struct {
	v1alpha1.WorkloadReference `json:",inline"`

	// State is Pending, Moving, Blocked, Balanced or Pinned.
	State   string `json:"state"`
	Message string `json:"message,omitempty"`
	Moves   []Move `json:"moves"`
}

// Move is a change in one cluster's share.
type Move struct {
	Cluster string `json:"cluster"`
	Before  int32  `json:"before"`
	After   int32  `json:"after"`
}

func (m Move) String() string { return fmt.Sprintf("%s %d → %d", m.Cluster, m.Before, m.After) }

// Rebalancing compares workloads with what they were before the request.
func Rebalancing(ctx context.Context, hub *read.Hub, before *Overview) (*Rebalance, error) {
	now, err := Find(ctx, hub, before.scope)
	if err != nil {
		return nil, err
	}
	if !slices.Equal(now.Warnings, before.Warnings) && len(now.Workloads) < len(before.Workloads) {
		// Those that have gone out of sight mustn't pass for balanced.
		return nil, fmt.Errorf("some of the workloads can't be seen any more. %s", strings.Join(now.Warnings, " "))
	}
	if before.scope.Name != "" {
		if _, err := now.One(); err != nil {
			return nil, err
		}
	}
	was := map[v1alpha1.WorkloadReference]*Workload{}
	for i, w := range before.Workloads {
		was[w.WorkloadReference] = &before.Workloads[i]
	}
	r := &Rebalance{Workloads: []Rebalanced{}, Warnings: append(now.Warnings, hubWarnings(ctx, hub)...)}
	for _, w := range now.Workloads {
		if old := was[w.WorkloadReference]; old != nil {
			r.Workloads = append(r.Workloads, rebalanced(old, &w))
		}
	}
	return r, nil
}

func rebalanced(before, w *Workload) Rebalanced {
	r := Rebalanced{WorkloadReference: w.WorkloadReference, State: stateBalanced, Moves: movesBetween(before.targets(), w.targets())}
	leaving := slices.ContainsFunc(w.Clusters, func(s Share) bool { return s.LeavingReplicas > 0 && s.State != v1alpha1.ShareSilent })
	switch {
	case w.Stalled && !w.RolloutFailed():
		r.State, r.Message = stateBlocked, "Nothing moves until this is mended: "+w.Message
	case w.unanswered || w.State == StatePending:
		r.State, r.Message = StatePending, "Waiting for the hub."
	case w.Placement.Reason == v1alpha1.ReasonUnplaced:
		r.State, r.Message = stateBlocked, w.Placement.Message
	case w.pinned:
		r.State, r.Message = v1alpha1.ReasonPinned, "Its spec.volumes is Pinned, so no share moves."
	case leaving && w.State == v1alpha1.ReasonFailing:
		r.State, r.Message = v1alpha1.ReasonMoving, w.Placement.Message+" "+w.Message
	case leaving:
		r.State, r.Message = v1alpha1.ReasonMoving, w.Placement.Message
	}
	return r
}

// targets are the shares that it will have once its moves are over.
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

// Outcome implements Progress.
func (r *Rebalance) Outcome() (over bool, err error) {
	for _, w := range r.Workloads {
		switch w.State {
		case stateBalanced, v1alpha1.ReasonPinned:
		case stateBlocked:
			err = fmt.Errorf("%s isn't balanced: %s", qualified(w.WorkloadReference), w.Message)
		default:
			return false, fmt.Errorf("%s isn't balanced yet: %s", qualified(w.WorkloadReference), w.Message)
		}
	}
	return true, err
}

func (w Rebalanced) line() screen.Line {
	moves := plain(", ", collect(w.Moves, Move.String)...).String()
	if moves != "" {
		moves += "."
	} else if w.State == stateBalanced {
		moves = "No replica had to move."
	}
	return screen.Join(" ", screen.Bold.Text(qualified(w.WorkloadReference)+":"), styleOf(w.State).Text(w.State+"."), plain(" ", moves, w.Message))
}

// Log implements Progress.
func (r *Rebalance) Log() []string {
	return append(collect(r.Workloads, func(w Rebalanced) string { return w.line().String() }), r.Warnings...)
}

// Lines implements Report.
func (r *Rebalance) Lines(s screen.Screen, _ time.Time) []screen.Line {
	return screen.Sections(slices.Concat(collect(collect(r.Workloads, Rebalanced.line), s.Paragraph)...), r.Warnings.lines(s))
}
