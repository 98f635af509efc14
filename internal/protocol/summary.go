package protocol

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// PhaseTerminating is the phase in the summary of a pod that is being deleted.
const PhaseTerminating = "Terminating"

// PodRank sorts pods the same way on a spoke and at the hub, so that the pods that the hub lists first are among
// those that each cluster reports. It is lowest for a pod with a problem, and highest for one that is ready or has succeeded.
func PodRank(p v1alpha1.PodSummary) int {
	switch {
	case p.Reason != "":
		return 0
	case !p.Ready && p.Phase != string(corev1.PodSucceeded):
		return 1
	default:
		return 2
	}
}

// ServiceRank is lower for a Service that isn't ready.
func ServiceRank(s v1alpha1.ServiceSummary) int {
	if s.Ready {
		return 1
	}
	return 0
}
