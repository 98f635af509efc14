package apply

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// capacityWait is how long a new pod may lack capacity before an old pod stops to make room. The pending pod
// is what makes an autoscaler add a node, and the cluster may have one although it isn't marked as autoscaled.
const capacityWait = 3 * time.Minute

// lackOfCapacity has the scheduler's words for a full node. If no node matches a pod, stopping another pod wouldn't help.
var lackOfCapacity = []string{"Insufficient", "Too many pods", "free ports"}

// unschedulableSince returns when the scheduler first refused one of the new pods with any of those phrases, or zero.
func unschedulableSince(pods []corev1.Pod, isNew func(*corev1.Pod) bool, phrases []string) (since time.Time) {
	for i := range pods {
		for _, c := range pods[i].Status.Conditions {
			refused := c.Reason == corev1.PodReasonUnschedulable && slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(c.Message, p) })
			if at := cmp.Or(c.LastTransitionTime.Time, pods[i].CreationTimestamp.Time); refused && isNew(&pods[i]) && (since.IsZero() || at.Before(since)) {
				since = at
			}
		}
	}
	return since
}

// mayMakeRoom reports whether an old pod may stop for a pod that has been unschedulable since then. If that is only a matter of time, wait says how long.
func mayMakeRoom(spec *v1alpha1.BundleSpec, since, now time.Time) (may bool, wait time.Duration) {
	if spec.Autoscaled || since.IsZero() {
		return false, 0
	}
	wait = max(0, since.Add(capacityWait).Sub(now))
	return wait == 0, wait
}
