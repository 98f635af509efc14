package sync

import (
	"slices"
	"strconv"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// Verdict says how a Bundle relates to the order that the spoke holds.
type Verdict int

const (
	// Current means that they are the same order.
	Current Verdict = iota
	// Accept means that the Bundle replaces the held order.
	Accept
	// Hold means that the Bundle is from another history, as after a restore of the hub. It was
	// planned without knowing what runs here, so the spoke reports that and changes nothing.
	Hold
)

// Judge compares a Bundle with the held order, which may be nil.
func Judge(b *v1alpha1.Bundle, held *v1alpha1.AppliedBundle) Verdict {
	if held == nil {
		return Accept
	}
	source := held.Spec.Source
	switch sameObject := source.UID == b.UID; {
	case sameObject && b.Generation == source.Generation && b.Spec.IssuedAt.Equal(&held.Spec.IssuedAt):
		return Current
	case sameObject && b.Generation > source.Generation && !forked(b, held):
		return Accept
	case held.Spec.Remove, b.Spec.Supersedes == Describe(held).Token:
		return Accept
	default:
		return Hold
	}
}

// forked reports whether b's history has another order under the held one's generation, as when a
// restored hub has rewritten b past it.
func forked(b *v1alpha1.Bundle, held *v1alpha1.AppliedBundle) bool {
	return slices.ContainsFunc(b.Spec.Predecessors, func(past v1alpha1.PastOrder) bool {
		return past.Generation == held.Spec.Source.Generation && !past.IssuedAt.Equal(&held.Spec.IssuedAt)
	})
}

// Describe tells the hub about a held order.
func Describe(held *v1alpha1.AppliedBundle) *v1alpha1.HeldOrder {
	spec := &held.Spec
	return &v1alpha1.HeldOrder{
		Token:    names.Hash(32, string(spec.Source.UID), strconv.FormatInt(spec.Source.Generation, 10), spec.IssuedAt.UTC().Format(time.RFC3339Nano)),
		Replicas: spec.Replicas, Form: spec.Form, IssuedAt: spec.IssuedAt,
	}
}
