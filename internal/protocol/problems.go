package protocol

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// TransientTime is how long a pod may wait for a node, a volume, a network or a probe before its share is Failing.
const TransientTime = 5 * time.Minute

// LeavesUnscheduled reports whether a problem is that of a pod which waits for the scheduler to find it a node.
func LeavesUnscheduled(reason string) bool {
	return reason == corev1.PodReasonUnschedulable || reason == corev1.PodReasonSchedulingGated || reason == v1alpha1.ProblemUnboundClaim
}

// MayBeWait reports whether a pod that starts normally may have that problem for a while.
func MayBeWait(reason string) bool {
	return LeavesUnscheduled(reason) ||
		slices.Contains([]string{"FailedAttachVolume", "FailedMount", "FailedCreatePodSandBox", "Unhealthy", v1alpha1.ProblemReadinessGatesNotReady}, reason)
}

// CausedByNode reports whether a problem comes from a pod's node, and so says nothing about the pod's revision.
func CausedByNode(reason string) bool {
	return reason == v1alpha1.ProblemNodeNotReady || reason == v1alpha1.ProblemEvicted
}

// CompareProblems sorts transient problems last, and otherwise the most common first.
func CompareProblems(a, b v1alpha1.Problem) int {
	switch {
	case a.Transient == b.Transient:
		return cmp.Compare(b.Count, a.Count)
	case a.Transient:
		return 1
	default:
		return -1
	}
}
