package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// States of a cluster in a rollout, besides Failing and Silent.
const (
	StateUpdated  = "Updated"
	StateUpdating = "Updating"
	StateWaiting  = "Waiting"
)

// Rollout is the progress of one workload's current revision.
type Rollout struct {
	Workload `json:",inline"`

	Warnings Warnings `json:"warnings,omitempty"`
}

// Outcome reports whether the rollout has ended. The error says why it failed or, if it hasn't
// ended, what it waits for.
func (r *Rollout) Outcome() (over bool, err error) {
	switch state, message := r.RolloutPhase(); {
	case r.State == v1alpha1.ReasonRolloutHalted:
		return true, fmt.Errorf("the rollout of %s has halted", r.Argument())
	case r.State == v1alpha1.ReasonRolledBack:
		return true, fmt.Errorf("the rollout of %s was rolled back", r.Argument())
	case r.Stalled || state == v1alpha1.ReasonRemoving:
		return true, fmt.Errorf("%s can't be rolled out: %s", r.Argument(), r.Message)
	case state == string(v1alpha1.RolloutComplete):
		return true, nil
	default:
		return false, fmt.Errorf("the rollout of %s isn't complete. %s", r.Argument(), r.CompleteCommands(message))
	}
}

// frozen reports whether the workload is stalled with no valid revision to go on with, so that no share changes.
func (w *Workload) frozen() bool { return w.Stalled && w.Placement.Reason == w.State }

// RolloutFailed reports whether the rollout of the current revision has failed.
func (w *Workload) RolloutFailed() bool {
	return w.State == v1alpha1.ReasonRolloutHalted || w.State == v1alpha1.ReasonRolledBack
}

// RolloutActive reports whether a rollout is replacing a good revision, is held back, or has failed.
func (w *Workload) RolloutActive() bool {
	r := w.Rollout
	return r != nil && w.State != StatePending && r.Phase != v1alpha1.RolloutComplete &&
		(r.Phase != v1alpha1.RolloutProgressing || r.LastGoodRevision != "" && r.LastGoodRevision != w.Revision)
}

// PausedWhileIdle reports whether rollouts are paused with no change to hold back. Whoever makes
// the next change would be surprised.
func (w *Workload) PausedWhileIdle() bool {
	return w.Paused && w.Rollout != nil && w.Rollout.Phase == v1alpha1.RolloutComplete && w.State != StatePending
}

// RolloutPhase returns the rollout's phase and message. It returns the workload's state instead if
// the phase is missing or stale, or would wrongly suggest success.
func (w *Workload) RolloutPhase() (state, message string) {
	r := w.Rollout
	switch {
	case r == nil || w.State == StatePending || w.State == v1alpha1.ReasonRemoving:
		return w.State, w.Message
	case r.Phase == v1alpha1.RolloutHalted && (w.State == v1alpha1.ReasonInvalidSpec || w.State == v1alpha1.ReasonMissingInput):
		// The rollout is that of the last valid revision, and its message doesn't name the fault.
		return w.State, w.Message
	case r.Phase != v1alpha1.RolloutComplete, w.Ready:
	case w.State != v1alpha1.ReasonClusterSilent || r.LastGoodRevision != w.Revision:
		// A rollout with no cluster to update is Complete, but it hasn't succeeded.
		return w.State, w.Message
	default:
		return string(r.Phase), r.Message + " Silent clusters catch up when they return."
	}
	return string(r.Phase), r.Message
}

// RolloutShares lists the shares that have replicas, sorted by cluster.
func (w *Workload) RolloutShares() []Share {
	shares := slices.DeleteFunc(slices.Clone(w.Clusters), func(s Share) bool { return s.Replicas == 0 })
	slices.SortFunc(shares, func(a, b Share) int { return strings.Compare(a.Name, b.Name) })
	return shares
}

// RolloutState says how far the current revision has got on one cluster.
func (w *Workload) RolloutState(s Share) string {
	switch {
	case s.State == v1alpha1.ShareSilent || s.State == v1alpha1.ShareFailing:
		return string(s.State)
	case s.Revision != w.Revision:
		return StateWaiting
	case s.State == v1alpha1.ShareReady:
		return StateUpdated
	default:
		return StateUpdating
	}
}

// NamedStages returns the rollout's stages, or nil if the spec defines none. Rollout must not be nil.
func (w *Workload) NamedStages() []v1alpha1.StageStatus {
	if stages := w.Rollout.Stages; len(stages) != 1 || stages[0].Name != v1alpha1.LastStage {
		return stages
	}
	return nil
}

// CompleteCommands adds the workload's name and namespace to the rollout commands in a status
// message, so that they can be pasted.
func (w *Workload) CompleteCommands(message string) string {
	for _, verb := range []string{"approve", "resume", "undo"} {
		command := "kubectl flotilla rollout " + verb
		message = strings.ReplaceAll(message, command, command+" "+w.Argument()+" -n "+w.Namespace)
	}
	return message
}
