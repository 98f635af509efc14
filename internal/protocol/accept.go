package protocol

import (
	"slices"
	"strconv"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// BundleVersion identifies one spec of a Bundle. The generation alone doesn't, because a hub that
// was restored from a backup uses the same generation again.
type BundleVersion struct {
	Source   v1alpha1.BundleSource
	IssuedAt int64
}

// VersionOf returns the version that an agent last accepted.
func VersionOf(applied *v1alpha1.AppliedBundle) BundleVersion {
	return BundleVersion{applied.Spec.Source, applied.Spec.IssuedAt.UnixMicro()}
}

// VersionOfBundle returns the version that the hub wants.
func VersionOfBundle(b *v1alpha1.Bundle) BundleVersion {
	return BundleVersion{v1alpha1.BundleSource{UID: b.UID, Generation: b.Generation}, b.Spec.IssuedAt.UnixMicro()}
}

// Relation says how a Bundle at the hub relates to the AppliedBundle on the spoke.
type Relation int

const (
	// Same means that the agent has already accepted this spec.
	Same Relation = iota
	// Newer means that the agent should replace its AppliedBundle.
	Newer
	// Diverged means that the hub was restored or rebuilt, and planned the Bundle without knowing
	// what the spoke runs. The agent changes nothing, and reports its AppliedBundle in status.held.
	Diverged
)

// Compare relates a Bundle to the spoke's AppliedBundle, which may be nil.
func Compare(b *v1alpha1.Bundle, applied *v1alpha1.AppliedBundle) Relation {
	if applied == nil {
		return Newer
	}
	source := applied.Spec.Source
	switch sameObject := source.UID == b.UID; {
	case sameObject && b.Generation == source.Generation && b.Spec.IssuedAt.Equal(&applied.Spec.IssuedAt):
		return Same
	case sameObject && b.Generation > source.Generation && !forked(b, applied):
		return Newer
	case applied.Spec.Remove, b.Spec.Supersedes == DescribeApplied(applied).Token:
		return Newer
	default:
		return Diverged
	}
}

// forked reports whether the hub gave the applied generation to another spec. That happens when a
// restored hub rewrites the Bundle until its generation passes the applied one.
func forked(b *v1alpha1.Bundle, applied *v1alpha1.AppliedBundle) bool {
	return slices.ContainsFunc(b.Spec.Predecessors, func(past v1alpha1.PastOrder) bool {
		return past.Generation == applied.Spec.Source.Generation && !past.IssuedAt.Equal(&applied.Spec.IssuedAt)
	})
}

// DescribeApplied returns the status.held that an agent reports for a Diverged Bundle.
func DescribeApplied(applied *v1alpha1.AppliedBundle) *v1alpha1.HeldOrder {
	spec := &applied.Spec
	return &v1alpha1.HeldOrder{
		Token:    names.Hash(32, string(spec.Source.UID), strconv.FormatInt(spec.Source.Generation, 10), spec.IssuedAt.UTC().Format(time.RFC3339Nano)),
		Replicas: spec.Replicas, Form: spec.Form, IssuedAt: spec.IssuedAt, Sidecar: SidecarOf(&spec.BundleSpec),
		RestartedAt: restartOf(&spec.Rendered),
	}
}

// Acknowledge adds b's generation and proven revision to the state of what runs.
func Acknowledge(b *v1alpha1.Bundle, state v1alpha1.BundleStatus) v1alpha1.BundleStatus {
	state.ObservedGeneration, state.ProvenRevision, state.ProvenSidecar = b.Generation, b.Status.ProvenRevision, b.Status.ProvenSidecar
	if state.Ready && state.UpdatedReplicas > 0 {
		state.ProvenRevision, state.ProvenSidecar = state.Revision, SidecarOf(&b.Spec)
	}
	return state
}
