package engine

import (
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
)

// unsupported says what a cluster lacks to run the current revision, or "" if it lacks nothing.
func (s *Snapshot) unsupported(rc *v1alpha1.RemoteCluster) string {
	spec := &v1alpha1.BundleSpec{Workload: s.Current.Workload}
	manifests, upgrade := protocol.CarriesManifests(spec), "kubectl flotilla join"
	if manifests {
		upgrade += " --manifests"
	}
	switch {
	case protocol.Min(spec) > max(1, rc.Status.Protocol):
		return "Flotilla on the spoke is too old for this workload (to upgrade it: " + upgrade + ")"
	case manifests && !slices.Contains(rc.Status.Features, v1alpha1.FeatureManifests):
		return "the spoke hasn't opted in to ManifestWorkloads (to opt in: " + upgrade + ")"
	default:
		return ""
	}
}
