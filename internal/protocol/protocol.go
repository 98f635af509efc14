// Package protocol holds the rules for Bundles that the hub and the agents must agree on. It is pure.
//
// issue.go has the hub's side: how it writes a spec and reads the status. accept.go has the agent's
// side: which spec it applies. The packages below hold names and formats that both sides use.
package protocol

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// Manifests is the protocol that added ManifestWorkloads.
const Manifests = 2

// DelegatesByOwner is the protocol whose agents take any version of an ate.dev WorkerPool, and find
// its Deployment by owner.
const DelegatesByOwner = 2

// UpdateStrategies is the protocol whose agents keep to a Bundle's spec.updateStrategy.
const UpdateStrategies = 2

// DrainReports is the protocol whose agents set a drained RemoteCluster's status.drain.
const DrainReports = 2

// AutoscaledBundles is the protocol whose agents store a Bundle's spec.autoscaled. Older agents aren't
// sent the field, and work as they always did.
const AutoscaledBundles = 2

// TransientProblems is the protocol whose agents mark problems as transient.
const TransientProblems = 2

// PodQueries is the protocol whose agents answer PodQueries.
const PodQueries = 2

// UsageReports is the protocol whose agents may have the feature Usage.
const UsageReports = 2

// Min returns the minProtocol that a Bundle's spec needs, for a share or for a removal. It is 0 where
// protocol 1 gives the same result, so that such a Bundle is stored as it always was.
func Min(spec *v1alpha1.BundleSpec) int32 {
	if CarriesManifests(spec) {
		return Manifests
	}
	if d := spec.Observe.Delegate; d != nil && d.Deployment == "" {
		return DelegatesByOwner
	}
	if spec.UpdateStrategy != nil {
		return UpdateStrategies
	}
	return 0
}

// ConcernsAgent reports whether an agent has to know of a strategy, which may be nil, for a scale target of that kind.
func ConcernsAgent(s *v1alpha1.UpdateStrategy, kind string) bool {
	return s != nil && s.MinReadySeconds > 0 || FixesMaxUnavailable(s) && kind == "Deployment"
}

// FixesMaxUnavailable reports whether a strategy, which may be nil, says how many pods may be unavailable.
// Otherwise the agent lets a full cluster stop one old pod first.
func FixesMaxUnavailable(s *v1alpha1.UpdateStrategy) bool {
	return s != nil && (s.Type == v1alpha1.UpdateRecreate || s.MaxUnavailable != nil)
}

// AwaitsRoom reports whether a new pod may have that problem until an old pod has gone, and released its node, its quota or its volume.
func AwaitsRoom(problem string) bool {
	return problem == corev1.PodReasonUnschedulable || problem == v1alpha1.ProblemQuotaExceeded || problem == "FailedAttachVolume"
}

// CarriesManifests reports whether a Bundle's objects are a user's own, and not rendered by Flotilla.
func CarriesManifests(spec *v1alpha1.BundleSpec) bool {
	return spec.Workload.Kind == v1alpha1.ManifestWorkloadKind
}

// TooNew reports whether a Bundle's spec may depend on a field that an agent of that protocol doesn't know.
func TooNew(spec *v1alpha1.BundleSpec, spoken int32) bool { return spec.MinProtocol > spoken }
