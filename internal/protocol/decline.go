package protocol

import (
	"fmt"
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// Decline returns the status for a Bundle that is TooNew, given the state of what the spoke runs instead.
// Those pods still count, but the Bundle is neither ready nor removed.
func Decline(b *v1alpha1.Bundle, spoken int32, state v1alpha1.BundleStatus) v1alpha1.BundleStatus {
	state.Ready, state.Removed = false, false
	// A rollout looks only at the problems of the revision that it is rolling out.
	if state.Revision != b.Spec.Revision {
		state.Revision, state.UpdatedReplicas = b.Spec.Revision, 0
	}
	problem := v1alpha1.Problem{Reason: v1alpha1.ProblemAgentTooOld, Count: 1, Message: fmt.Sprintf(
		"The Bundle needs protocol %d, and the agent speaks %d. Upgrade the agent: run kubectl flotilla join again, or apply a new invite.",
		b.Spec.MinProtocol, spoken)}
	others := state.Problems[:min(len(state.Problems), v1alpha1.MaxSummaries-1)]
	state.Problems = slices.Concat([]v1alpha1.Problem{problem}, others)
	return state
}
