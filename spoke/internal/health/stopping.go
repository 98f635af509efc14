package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/sidecar"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// stuckDelay is how long a pod may outstay its grace period.
const stuckDelay = time.Minute

// latestTime is later than any grace period that is meant to end, and still a time that a status can hold.
var latestTime = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// countStopping counts the pods that are finishing their work, and names those that should have gone.
func (o *evaluator) countStopping() {
	if o.Spec.Observe.Only {
		return
	}
	s := &o.state
	var stuck []*corev1.Pod
	for _, pod := range o.deletedPods() {
		if o.stuck(pod) {
			stuck = append(stuck, pod)
		} else if !inspect.PodEnded(pod) {
			o.checkDrain(pod)
			// A deletionTimestamp is when the grace period ends.
			if s.StoppingReplicas++; pod.DeletionTimestamp.After(s.StoppingUntil.Time) {
				s.StoppingUntil = *pod.DeletionTimestamp
			}
		}
	}
	if s.StoppingUntil.After(latestTime) {
		s.StoppingUntil.Time = latestTime
	}
	if len(stuck) > 0 {
		o.problems = append(o.problems, v1alpha1.Problem{Reason: v1alpha1.ProblemStuckTerminating, Count: int32(len(stuck)), Pod: stuck[0].Name, Message: whyStuck(stuck[0])})
	}
}

// deletedPods are sorted by name, so that the same pods give the same problems.
func (o *evaluator) deletedPods() (deleted []*corev1.Pod) {
	for _, pods := range [][]corev1.Pod{o.Pods, o.UndividedPods} {
		for i := range pods {
			if pods[i].DeletionTimestamp != nil {
				deleted = append(deleted, &pods[i])
			}
		}
	}
	slices.SortFunc(deleted, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return deleted
}

// checkDrain reports what the sidecar of a stopping exec node says of a drain that fails.
func (o *evaluator) checkDrain(pod *corev1.Pod) {
	if why := o.sidecarSays(pod, sidecar.DrainFailed); why != "" && slices.ContainsFunc(pod.Status.InitContainerStatuses, isUnreadySidecar) {
		o.problems = append(o.problems, v1alpha1.Problem{Reason: v1alpha1.ProblemDrainFailed, Count: 1, Pod: pod.Name, Message: "The node may stop undrained: " + why + "."})
	}
}

// stuck reports whether a deleted pod has outstayed its grace period.
func (o *evaluator) stuck(pod *corev1.Pod) bool {
	due := pod.DeletionTimestamp.Time
	// The kubelet sets the grace period to 0 once the containers have exited, and a finalizer may then take a moment.
	for _, c := range pod.Status.ContainerStatuses {
		if end := c.State.Terminated; end != nil && inspect.PodEnded(pod) && end.FinishedAt.After(due) {
			due = end.FinishedAt.Time
		}
	}
	return o.reached(due.Add(stuckDelay))
}

func whyStuck(pod *corev1.Pod) string {
	if len(pod.Finalizers) > 0 {
		return fmt.Sprintf("The pod's grace period has ended, and it waits for the finalizers %s.", strings.Join(pod.Finalizers, ", "))
	}
	return fmt.Sprintf("The pod's grace period has ended, and node %s hasn't confirmed that it has stopped. "+
		"If that machine is dead, run on the spoke: kubectl delete pod %s -n %s --force", pod.Spec.NodeName, pod.Name, pod.Namespace)
}

// blockedByStuckPods returns how many of the missing pods the scale target's controller can't create until a stuck pod has gone.
func (o *evaluator) blockedByStuckPods(missing int32) (blocked int32) {
	for i := range o.Pods {
		pod := &o.Pods[i]
		if pod.DeletionTimestamp == nil || !o.stuck(pod) {
			continue
		}
		if d := o.Deployment; o.orderedReady() || d != nil && d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
			return missing
		}
		// The replacement needs the pod's name.
		if ordinal, own := o.ordinalOf(pod); own && ordinal < o.Spec.Replicas {
			blocked++
		}
	}
	return min(blocked, missing)
}

// finishing reports whether a pod has been told to stop, and is within its grace period.
func (o *evaluator) finishing(pod corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && !inspect.PodEnded(&pod) && !o.stuck(&pod)
}
