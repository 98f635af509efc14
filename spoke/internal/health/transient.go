package health

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
)

// lostNodeTime is a minute more than the 300 seconds after which Kubernetes by default replaces a lost node's pods.
const lostNodeTime = 6 * time.Minute

// problemOf diagnoses a pod. The reason is empty if the pod has no problem.
func (o *evaluator) problemOf(pod *corev1.Pod) v1alpha1.Problem {
	reason, why := o.diagnose(pod)
	return v1alpha1.Problem{Reason: reason, Count: 1, Pod: pod.Name, Message: why, Transient: o.transient(pod, reason)}
}

// transient reports whether a pod's problem may only need more time. Every start time comes from an
// object, so a restart of the agent restarts no wait.
func (o *evaluator) transient(pod *corev1.Pod, reason string) bool {
	switch {
	case reason == v1alpha1.ProblemNodeNotReady:
		return !o.elapsed(o.UnreadyNodes[pod.Spec.NodeName].LastTransitionTime.Time, lostNodeTime)
	case !protocol.MayBeWait(reason):
		return false
	case reason == "Unhealthy":
		return o.stillStarting(pod)
	case protocol.AwaitsRoom(reason) && o.anyFinishing:
		// A pod that is finishing its work may hold the node or the volume, for as long as its grace period allows.
		return true
	}
	// The kubelet sets Ready when it first sees the pod, so a wait for a volume doesn't include the wait for a node.
	began := corev1.PodReady
	if protocol.LeavesUnscheduled(reason) {
		began = corev1.PodScheduled
	} else if reason == v1alpha1.ProblemReadinessGatesNotReady {
		began = corev1.ContainersReady
	}
	return !o.elapsed(cmp.Or(transitionTime(pod, began), pod.CreationTimestamp.Time), protocol.TransientTime)
}

// stillStarting reports whether the containers that fail their probes may only be slow to start.
func (o *evaluator) stillStarting(pod *corev1.Pod) bool {
	var since time.Time
	var inStartupProbe bool
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if c.Ready || c.State.Running == nil {
			continue
		}
		if c.RestartCount > 0 {
			return false
		}
		since, inStartupProbe = latest(since, c.State.Running.StartedAt.Time), inStartupProbe || c.Started != nil && !*c.Started
	}
	if inStartupProbe {
		// The probe has a time limit of its own, at which the kubelet restarts the container.
		return true
	}
	if transitionTime(pod, corev1.PodReady).After(since.Add(clockSkew)) {
		// The pod has been ready since its containers started, so this is a relapse.
		return false
	}
	for i, e := range o.Warnings[pod.UID] {
		if strings.HasPrefix(e.Message, "Startup probe") {
			since = latest(since, lastSeen(&o.Warnings[pod.UID][i]))
		}
	}
	return !o.elapsed(since, protocol.TransientTime)
}

// transitionTime is zero if the pod lacks the condition.
func transitionTime(pod *corev1.Pod, conditionType corev1.PodConditionType) time.Time {
	if c := podCondition(pod, conditionType); c != nil {
		return c.LastTransitionTime.Time
	}
	return time.Time{}
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
