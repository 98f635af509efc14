package report

import (
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

const (
	// coalesceDelay is how long a change that isn't urgent waits for further changes.
	coalesceDelay = time.Second
	// startupDelay replaces coalesceDelay while a new Bundle's pods are only starting, which the hub assumes anyway.
	startupDelay = 30 * time.Second
)

// writeDelay returns how long a Bundle's next status may wait for further changes.
func writeDelay(b *v1alpha1.Bundle, next *v1alpha1.BundleStatus) time.Duration {
	first := b.Generation == 1 && b.Status.ObservedGeneration == 0 && !b.Spec.Observe.Only
	switch {
	case urgent(&b.Status, next):
		return 0
	// If every pod is ready, only their controller has yet to observe the generation.
	case first && next.UnschedulableReplicas == 0 && (next.ReadyReplicas == 0 || next.ReadyReplicas == b.Spec.Replicas):
		return startupDelay
	default:
		return coalesceDelay
	}
}

// urgent reports whether a change must be written at once: either the hub is
// waiting for it, or the old status would mislead the hub.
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
		return !slices.ContainsFunc(before.Problems, func(known v1alpha1.Problem) bool {
			return known.Reason == p.Reason && (p.Transient || !known.Transient)
		})
	})
}
