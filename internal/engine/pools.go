package engine

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/substrate"
)

const (
	whyNoSubstrate = "this pool needs substrate, which isn't installed there"
	whyAgentTooOld = "Flotilla on the spoke is too old for this pool or for its substrate (to upgrade it: kubectl flotilla join)"
)

// poolRefusal says what a cluster lacks to run a native WorkerPool. For any other form or kind, it lacks nothing.
func poolRefusal(rc *v1alpha1.RemoteCluster, b *v1alpha1.Bundle, rendered v1alpha1.Rendered) plan.Refusal {
	// Workers that run as a Deployment can't be updated to a form that needs substrate, so they move away.
	stranded := formOf(b) == v1alpha1.FormDeployment && !b.Spec.Remove
	switch {
	case rendered.Form != v1alpha1.FormNative:
		return plan.Refusal{}
	case !rc.Status.NativeWorkerPools && rc.Status.Protocol < protocol.DelegatesByOwner:
		return plan.Refusal{Why: whyNoSubstrate + ", or Flotilla on the spoke is too old to see it", Forbids: stranded}
	case !rc.Status.NativeWorkerPools:
		return plan.Refusal{Why: whyNoSubstrate, Forbids: stranded}
	case rendered.UpdateStrategy != nil:
		return plan.Refusal{Why: "the pool is native there, and a native pool can't take spec.updateStrategy"}
	case agentTooOld(rc, v1alpha1.BundleSpec{Rendered: rendered}):
		return plan.Refusal{Why: whyAgentTooOld}
	}
	for _, raw := range rendered.Objects {
		var object unstructured.Unstructured
		if object.UnmarshalJSON(raw.Raw) != nil {
			continue
		}
		if fields := substrate.Unserved(&object, rc.Status.WorkerPoolAPI); fields != "" {
			return plan.Refusal{Why: "substrate's WorkerPool there has no " + fields}
		}
	}
	return plan.Refusal{}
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
