package engine

import (
	"cmp"
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
)

// unsupportedReason is what a cluster lacks to run a workload. It is zero if the cluster lacks nothing.
type unsupportedReason struct {
	// message is a clause for the workload's status.
	message string
	// noSubstrate is true if the workload needs substrate, and the cluster reports none.
	noSubstrate bool
}

// unsupported says what a cluster lacks to run the current revision.
func (s *Snapshot) unsupported(rc *v1alpha1.RemoteCluster) unsupportedReason {
	return cmp.Or(s.unsupportedKind(rc), s.unsupportedPool(rc, s.Current.ID))
}

// unsupportedKind says what a cluster lacks to run any workload of this kind.
func (s *Snapshot) unsupportedKind(rc *v1alpha1.RemoteCluster) unsupportedReason {
	spec := v1alpha1.BundleSpec{Workload: s.Current.Workload}
	manifests, upgrade := protocol.CarriesManifests(&spec), "kubectl flotilla join"
	if manifests {
		upgrade += " --manifests"
	}
	switch {
	case agentTooOld(rc, spec):
		return unsupportedReason{message: "Flotilla on the spoke is too old for this workload (to upgrade it: " + upgrade + ")"}
	case manifests && !slices.Contains(rc.Status.Features, v1alpha1.FeatureManifests):
		return unsupportedReason{message: "the spoke hasn't opted in to ManifestWorkloads (to opt in: " + upgrade + ")"}
	default:
		return unsupportedReason{}
	}
}

// agentTooOld reports whether a cluster's agent would decline a Bundle with that spec.
func agentTooOld(rc *v1alpha1.RemoteCluster, spec v1alpha1.BundleSpec) bool {
	spec.MinProtocol = protocol.Min(&spec)
	// An agent that reports no protocol speaks protocol 1.
	return protocol.TooNew(&spec, max(1, rc.Status.Protocol))
}
