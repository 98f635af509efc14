package report

import (
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// coalesce is how long news that isn't urgent waits for more.
const coalesce = time.Second

// urgent reports whether the hub must hear of a change at once: it is waiting for it, or it
// believes something that is no longer true.
func urgent(before, after *v1alpha1.BundleStatus) bool {
	answers := before.ObservedGeneration != after.ObservedGeneration
	switch {
	case after.Ready && (answers || !before.Ready), after.Removed && (answers || !before.Removed):
		return true
	case after.Held != nil && (before.Held == nil || before.Held.Token != after.Held.Token):
		return true
	case !answers && (before.Ready && !after.Ready || after.ReadyReplicas < before.ReadyReplicas):
		return true
	}
	return slices.ContainsFunc(after.Problems, func(p v1alpha1.Problem) bool {
		return !slices.ContainsFunc(before.Problems, func(known v1alpha1.Problem) bool { return known.Reason == p.Reason })
	})
}
