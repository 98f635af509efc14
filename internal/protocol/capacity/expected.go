package capacity

import (
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
)

// How long after a Bundle's last change its unscheduled replicas may hold capacity. No report tells of
// every wait: an OrderedReady StatefulSet may be stuck at its first pod, and release 1's agent doesn't notice a stopped scheduler.
const (
	// holdTime is enough for 6,000 pods at kube-controller-manager's default rate.
	holdTime            = 5 * time.Minute
	holdTimeWithProblem = 30 * time.Second
)

// noNewPods are the problems that mean that no pod is on its way, even if status.unschedulableReplicas doesn't say so, as in release 1.
var noNewPods = []string{
	v1alpha1.ProblemFailedCreate, v1alpha1.ProblemApplyFailed, v1alpha1.ProblemConflict, v1alpha1.ProblemNamespaceNotAllowed,
	v1alpha1.ProblemNoController, v1alpha1.ProblemAgentTooOld, v1alpha1.ProblemUpdateHeld,
}

// Expected returns how many of a Bundle's replicas have a node, or will soon. Only those may hold capacity
// against other workloads. planned is a share that is about to be written to the Bundle, or 0.
func Expected(b *v1alpha1.Bundle, planned int32, now time.Time) int32 {
	if protocol.CarriesManifests(&b.Spec) && b.Spec.ScaleTarget == nil {
		// The one replica stands for a set of objects, not for a pod.
		return 0
	}
	status := &b.Status
	share, age := b.Spec.Replicas, now.Sub(b.Spec.IssuedAt.Time)
	if planned > share {
		share, age = planned, 0
	} else if held := protocol.UnacknowledgedSpec(b); held != nil {
		share = min(share, held.Replicas)
	}
	expected := max(0, share-status.UnschedulableReplicas)

	// The problems of another revision say nothing about this one, which may be the fix.
	failing := len(status.Problems) > 0 && status.Revision == b.Spec.Revision
	refused := failing && slices.ContainsFunc(status.Problems, func(p v1alpha1.Problem) bool { return slices.Contains(noNewPods, p.Reason) })
	if refused || age > holdTime || failing && age > holdTimeWithProblem {
		return min(expected, status.ScheduledReplicas+terminating(status))
	}
	return expected
}

// terminating counts the listed pods that are stopping. A StatefulSet replaces such a pod only once it has gone.
func terminating(status *v1alpha1.BundleStatus) (pods int32) {
	for _, pod := range status.PodStatuses {
		if pod.Phase == protocol.PhaseTerminating {
			pods++
		}
	}
	return pods
}
