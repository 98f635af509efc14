package engine

import (
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
)

// unsupportedKind says what a cluster lacks to run any workload of this kind.
func (s *Snapshot) unsupportedKind(rc *v1alpha1.RemoteCluster) string {
	spec := v1alpha1.BundleSpec{Workload: s.Current.Workload}
	manifests, upgrade := protocol.CarriesManifests(&spec), "kubectl flotilla join"
	if manifests {
		upgrade += " --manifests"
	}
	switch {
	case agentTooOld(rc, spec):
		return "Flotilla on the spoke is too old for this workload (to upgrade it: " + upgrade + ")"
	case manifests && !slices.Contains(rc.Status.Features, v1alpha1.FeatureManifests):
		return "the spoke hasn't opted in to ManifestWorkloads (to opt in: " + upgrade + ")"
	default:
		return ""
	}
}

// agentTooOld reports whether a cluster's agent would decline a Bundle with that spec.
func agentTooOld(rc *v1alpha1.RemoteCluster, spec v1alpha1.BundleSpec) bool {
	spec.MinProtocol = protocol.Min(&spec)
	// An agent that reports no protocol speaks protocol 1.
	return protocol.TooNew(&spec, max(1, rc.Status.Protocol))
}
