package health

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/sidecar"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

const (
	// claimBindDelay is how long a new pod's claims may take to bind.
	claimBindDelay = 5 * time.Second
	// probeFailureDelay is how long a container may run and not be ready.
	probeFailureDelay = time.Minute
	// stableRunTime is how long a container must run before it no longer counts as crash-looping.
	stableRunTime = time.Minute
)

// diagnose says why a pod isn't ready. A pod that is only starting has no reason.
func (o *evaluator) diagnose(pod *corev1.Pod) (reason, why string) {
	if pod.Status.Phase == corev1.PodSucceeded {
		return "", ""
	}
	if inspect.PodReady(pod) {
		return o.diagnoseReadyPod(pod)
	}
	if reason, why = o.outsideCause(pod); reason == "" {
		reason, why = o.unreadyCause(pod)
	}
	if missingConfig.MatchString(why) && !o.Spec.Observe.Only {
		reason = v1alpha1.ProblemMissingConfig
		why = fmt.Sprintf("%s. Create it on the spoke, or propagate it: label it %s=true at the hub.", missingConfig.FindString(why), v1alpha1.LabelPropagate)
	}
	return truncateReason(reason), truncateMessage(why)
}

// diagnoseReadyPod detects a crash loop in a pod that is ready between its crashes, as a pod
// without a probe is. A rollout would otherwise count that pod as a success.
func (o *evaluator) diagnoseReadyPod(pod *corev1.Pod) (reason, why string) {
	for _, c := range pod.Status.ContainerStatuses {
		last, running := c.LastTerminationState.Terminated, c.State.Running
		if c.RestartCount > 1 && last != nil && last.ExitCode != 0 && running != nil &&
			last.FinishedAt.Sub(last.StartedAt.Time) < stableRunTime && !o.elapsed(running.StartedAt.Time, stableRunTime) {
			o.crashLooping = true
			reason, why = describeCrash(c.Name, last, true)
			return reason, truncateMessage(why)
		}
	}
	return "", ""
}

var missingConfig = regexp.MustCompile(`(secret|configmap) "[^"]+" not found`)

// outsideCause names a cause that a pod's containers don't show, or show only in a misleading way.
func (o *evaluator) outsideCause(pod *corev1.Pod) (reason, why string) {
	if inspect.PodEnded(pod) {
		d := o.disruptionOf(pod)
		return d.reason, d.message
	}
	if ready, lost := o.UnreadyNodes[pod.Spec.NodeName]; lost {
		// The rest of the pod's status may be out of date.
		return v1alpha1.ProblemNodeNotReady, fmt.Sprintf("Node %s isn't ready: %s", pod.Spec.NodeName, cmp.Or(ready.Message, ready.Reason))
	}
	if c := podCondition(pod, corev1.PodReady); c != nil && c.Reason == v1alpha1.ProblemReadinessGatesNotReady {
		return c.Reason, c.Message
	}
	return "", ""
}

func (o *evaluator) unreadyCause(pod *corev1.Pod) (reason, why string) {
	if reason, why := o.unscheduledCause(pod); reason != "" {
		// A ReadWriteOncePod claim is bound, and another pod has it.
		if !strings.Contains(strings.ToLower(why), "persistentvolumeclaim") || strings.Contains(why, string(corev1.ReadWriteOncePod)) {
			return reason, why
		}
		if o.elapsed(pod.CreationTimestamp.Time, claimBindDelay) {
			return v1alpha1.ProblemUnboundClaim, why
		}
		return "", ""
	}
	containers := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	for i := range containers {
		if reason, why := o.containerCause(pod, &containers[i]); reason == "CrashLoopBackOff" {
			return reason, o.failedLivenessProbe(pod, containers[i].Name) + why
		} else if reason != "" {
			return reason, why
		}
	}
	if pod.Status.Phase == corev1.PodFailed {
		return cmp.Or(pod.Status.Reason, string(corev1.PodFailed)), pod.Status.Message
	}
	if slices.ContainsFunc(pod.Status.InitContainerStatuses, isUnreadySidecar) {
		return o.unregisteredCause(pod, containers)
	}
	if i := slices.IndexFunc(containers, func(c corev1.ContainerStatus) bool { return c.State.Running != nil }); i >= 0 {
		if e := latestEvent(o.Warnings[pod.UID], "Unhealthy"); e != nil && o.elapsed(containers[i].State.Running.StartedAt.Time, probeFailureDelay) {
			return e.Reason, e.Message
		}
		return "", ""
	}
	e := latestEvent(o.Warnings[pod.UID], "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")
	if e != nil && pod.Status.Phase == corev1.PodPending {
		return e.Reason, e.Message
	}
	return "", ""
}

// isUnreadySidecar recognizes the sidecar of an exec node that isn't known to be online.
func isUnreadySidecar(c corev1.ContainerStatus) bool {
	return c.Name == sidecar.Container && c.State.Running != nil && !c.Ready
}

// unregisteredCause gives an exec node time to register, from the latest start of any of its containers.
func (o *evaluator) unregisteredCause(pod *corev1.Pod, containers []corev1.ContainerStatus) (reason, why string) {
	for _, c := range containers {
		if c.State.Running != nil && !o.elapsed(c.State.Running.StartedAt.Time, probeFailureDelay) {
			return "", ""
		}
	}
	why = cmp.Or(o.sidecarSays(pod, sidecar.NotRegistered), "see the log of container "+sidecar.Container)
	return v1alpha1.ProblemNotRegistered, "The node isn't known to be online: " + why + "."
}

// sidecarSays returns the latest cause of one kind that the probe of an exec node's sidecar gave, or "".
func (o *evaluator) sidecarSays(pod *corev1.Pod, prefix string) string {
	said := slices.DeleteFunc(slices.Clone(o.Warnings[pod.UID]), func(e corev1.Event) bool { return !strings.Contains(e.Message, prefix) })
	e := latestEvent(said, "Unhealthy")
	if e == nil {
		return ""
	}
	_, cause, _ := strings.Cut(e.Message, prefix)
	return strings.TrimSpace(cause)
}

func (o *evaluator) containerCause(pod *corev1.Pod, c *corev1.ContainerStatus) (reason, why string) {
	waiting, ended := c.State.Waiting, c.State.Terminated
	switch {
	case c.Ready:
		return "", ""
	case ended != nil && ended.ExitCode != 0:
		return describeCrash(c.Name, ended, pod.Status.Phase != corev1.PodFailed)
	case ended != nil && c.LastTerminationState.Terminated != nil && c.LastTerminationState.Terminated.ExitCode == 0:
		// Only a container that is meant to keep running is restarted after a clean exit.
		return describeCrash(c.Name, ended, true)
	case isUnreadySidecar(*c) && o.elapsed(c.State.Running.StartedAt.Time, stableRunTime):
		// It is unready for its node's sake, however it last exited.
		return "", ""
	case waiting == nil:
		// The container runs briefly between two crashes, which is no recovery.
		if last := c.LastTerminationState.Terminated; c.State.Running != nil && last != nil && last.ExitCode != 0 {
			return describeCrash(c.Name, last, true)
		}
		return "", ""
	}
	switch waiting.Reason {
	case "", "ContainerCreating", "PodInitializing":
		return "", ""
	case "CrashLoopBackOff":
		if last := c.LastTerminationState.Terminated; last != nil {
			return describeCrash(c.Name, last, true)
		}
	case "ErrImagePull", "ImagePullBackOff":
		// The kubelet alternates between the two.
		why = cmp.Or(waiting.Message, "The image can't be pulled.")
		if e := latestEvent(o.Warnings[pod.UID], "FailedToRetrieveImagePullSecret"); e != nil && !o.Spec.Observe.Only {
			why = fmt.Sprintf("%s To propagate a pull secret, label it %s=true at the hub. %s", e.Message, v1alpha1.LabelPropagate, why)
		}
		return "ImagePullBackOff", why
	}
	return waiting.Reason, waiting.Message
}

// failedLivenessProbe quotes a failed liveness or startup probe, which makes the
// kubelet stop the container. The exit code doesn't show that.
func (o *evaluator) failedLivenessProbe(pod *corev1.Pod, container string) string {
	fatal := slices.DeleteFunc(slices.Clone(o.Warnings[pod.UID]), func(e corev1.Event) bool {
		return !strings.HasSuffix(e.InvolvedObject.FieldPath, "{"+container+"}") || strings.HasPrefix(e.Message, "Readiness")
	})
	if e := latestEvent(fatal, "Unhealthy"); e != nil {
		return text.Line(e.Message, v1alpha1.MaxMessageLength/4) + ". "
	}
	return ""
}

func describeCrash(container string, end *corev1.ContainerStateTerminated, restarts bool) (reason, why string) {
	reason, why = "CrashLoopBackOff", fmt.Sprintf("Container %s exited with code %d", container, end.ExitCode)
	if end.Reason == "OOMKilled" {
		reason, why = end.Reason, fmt.Sprintf("Container %s ran out of memory and was killed with code %d", container, end.ExitCode)
	} else if !restarts {
		reason = cmp.Or(end.Reason, "Error")
	}
	if end.Message == "" {
		return reason, why + "."
	}
	return reason, why + ": " + end.Message
}

// latestEvent returns the newest event with one of the reasons, or nil.
func latestEvent(events []corev1.Event, reasons ...string) *corev1.Event {
	var newest *corev1.Event
	for i := range events {
		e := &events[i]
		if slices.Contains(reasons, e.Reason) && (newest == nil || cmp.Or(lastSeen(e).Compare(lastSeen(newest)), cmp.Compare(e.Name, newest.Name)) > 0) {
			newest = e
		}
	}
	return newest
}

// lastSeen is when an event last happened, in any of the forms that recorders use.
func lastSeen(e *corev1.Event) time.Time {
	times := []time.Time{e.CreationTimestamp.Time, e.LastTimestamp.Time, e.EventTime.Time}
	if e.Series != nil {
		times = append(times, e.Series.LastObservedTime.Time)
	}
	return latest(times...)
}
