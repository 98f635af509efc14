package report

import (
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

const (
	// coalesceDelay is how long news that isn't urgent waits for more.
	coalesceDelay = time.Second
	// startupDelay is that wait while a new Bundle's pods are merely starting, which the hub assumes anyway.
	startupDelay = 30 * time.Second
)

// writeDelay is how long a Bundle's next status may wait for more news.
func writeDelay(b *v1alpha1.Bundle, next *v1alpha1.BundleStatus) time.Duration {
	first := b.Generation == 1 && b.Status.ObservedGeneration == 0 && !b.Spec.Observe.Only
	switch {
	case urgent(&b.Status, next):
		return 0
	// With every pod ready, only their controller has yet to say that it has seen the order.
	case first && next.UnschedulableReplicas == 0 && (next.ReadyReplicas == 0 || next.ReadyReplicas == b.Spec.Replicas):
		return startupDelay
	default:
		return coalesceDelay
	}
}

// urgent reports whether the hub must hear of a change at once: it is waiting for it, or it
// believes something that is no longer true.
func urgent(before, after *v1alpha1.BundleStatus) bool {
	newGeneration := before.ObservedGeneration != after.ObservedGeneration
	switch {
	case after.Ready && (newGeneration || !before.Ready), after.Removed && (newGeneration || !before.Removed):
		return true
	case after.Held != nil && (before.Held == nil || before.Held.Token != after.Held.Token):
		return true
	case !newGeneration && (before.Ready && !after.Ready || after.ReadyReplicas < before.ReadyReplicas ||
		before.UnhealthyObjects == 0 && after.UnhealthyObjects > 0):
		return true
	}
	return slices.ContainsFunc(after.Problems, func(p v1alpha1.Problem) bool {
		return !slices.ContainsFunc(before.Problems, func(known v1alpha1.Problem) bool { return known.Reason == p.Reason })
	})
}
