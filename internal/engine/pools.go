package engine

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/substrate"
)

const (
	whyNoSubstrate = "this pool needs substrate, which isn't installed there"
	whyAgentTooOld = "Flotilla on the spoke is too old for this pool or for its substrate (to upgrade it: kubectl flotilla join)"
)

// unsupportedPool says what a cluster lacks to run a revision of a WorkerPool. For any other kind, it lacks nothing.
func (s *Snapshot) unsupportedPool(rc *v1alpha1.RemoteCluster, id string) unsupportedReason {
	if _, pool := s.Workload.(*v1alpha1.WorkerPool); !pool {
		return unsupportedReason{}
	}
	// An error is ignored here: desiredBundles reports it if the cluster gets this revision.
	rendered, err := s.Render(rc.Name, id)
	switch {
	case err != nil || rendered.Form != v1alpha1.FormNative:
		return unsupportedReason{}
	case !rc.Status.NativeWorkerPools && rc.Status.Protocol < protocol.DelegatesByOwner:
		return unsupportedReason{message: whyNoSubstrate + ", or Flotilla on the spoke is too old to see it", noSubstrate: true}
	case !rc.Status.NativeWorkerPools:
		return unsupportedReason{message: whyNoSubstrate, noSubstrate: true}
	case agentTooOld(rc, v1alpha1.BundleSpec{Rendered: rendered}):
		return unsupportedReason{message: whyAgentTooOld}
	}
	for _, raw := range rendered.Objects {
		var object unstructured.Unstructured
		if object.UnmarshalJSON(raw.Raw) != nil {
			continue
		}
		if fields := substrate.Unserved(&object, rc.Status.WorkerPoolAPI); fields != "" {
			return unsupportedReason{message: "substrate's WorkerPool there has no " + fields}
		}
	}
	return unsupportedReason{}
}

// formOf returns the form, native or Deployment, that a WorkerPool has on a Bundle's cluster, or "" if it has none yet.
func formOf(b *v1alpha1.Bundle) v1alpha1.Form {
	if b == nil {
		return ""
	}
	if unacknowledged := protocol.UnacknowledgedSpec(b); unacknowledged != nil {
		return unacknowledged.Form
	}
	return b.Spec.Form
}
