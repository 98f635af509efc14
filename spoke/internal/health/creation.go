package health

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// controlPlaneDelay is how long a controller or a scheduler may do nothing, and give no reason, before that is a problem.
const controlPlaneDelay = 30 * time.Second

const askControllerManager = "Is kube-controller-manager running on the spoke? If so, see its log."

// checkCreation counts the replicas that the cluster doesn't create as unschedulable, so that they spill.
// Where nothing else has named the cause, it adds a problem.
func (o *evaluator) checkCreation() {
	missing := max(0, o.Spec.Replicas-o.state.Replicas)
	switch {
	case o.PodsHidden, o.awaitsAdoption():
		// The replicas may be running, and a spill would stop them before their replacements are ready.
	case o.creationRefused, !o.Outcome.Done && len(o.Outcome.Problems) > 0:
		o.state.UnschedulableReplicas += missing
	case !o.Outcome.Done:
		// The agent is still applying.
	case o.unobserved != "":
		if o.waitedTooLong() {
			o.addUncreated(v1alpha1.ProblemNoController, missing, o.unobserved+" is applied, and its controller hasn't acted on it.")
		}
	case o.orderedReady() && o.state.UnschedulableReplicas > 0:
		// The missing pods wait for a pod that gets no node. They would otherwise spill one at a time.
		o.state.UnschedulableReplicas += missing
	default:
		blocked := o.blockedByStuckPods(missing)
		o.state.UnschedulableReplicas += blocked
		if due := min(o.duePods(missing), missing-blocked); due > 0 && o.waitedTooLong() {
			o.addUncreated(v1alpha1.ProblemNotCreated, due, "Pods are missing, and Kubernetes gives no reason.")
		}
	}
}

// awaitsAdoption reports whether someone else's object may run the pods. After a spill, adopting it would scale it down.
func (o *evaluator) awaitsAdoption() bool {
	return o.Spec.Adopt && o.Outcome.ScaleTarget.UID == "" && !o.Outcome.Done ||
		slices.ContainsFunc(o.Outcome.Problems, func(p v1alpha1.Problem) bool { return p.Reason == v1alpha1.ProblemConflict })
}

func (o *evaluator) addUncreated(reason string, replicas int32, symptom string) {
	o.state.UnschedulableReplicas += replicas
	o.problems = append(o.problems, v1alpha1.Problem{Reason: reason, Count: max(1, replicas), Message: symptom + " " + askControllerManager})
}

// waitedTooLong times the wait for the scale target's controller. Each new pod restarts the wait, because a large share takes minutes to create.
func (o *evaluator) waitedTooLong() bool {
	o.timers.WaitingSince = cmp.Or(o.WaitingSince, o.Now)
	since := o.timers.WaitingSince
	for i := range o.Pods {
		if created := o.Pods[i].CreationTimestamp.Time; created.After(since) && created.Before(o.Now.Add(controlPlaneDelay)) {
			since = created
		}
	}
	return o.elapsed(since, controlPlaneDelay)
}

// ResumeWaiting returns the first Input.WaitingSince for a Bundle with that status. A restart of the agent
// then doesn't withdraw a problem, which would restart the wait for a spill too.
func ResumeWaiting(status *v1alpha1.BundleStatus, now time.Time) time.Time {
	if slices.ContainsFunc(status.Problems, func(p v1alpha1.Problem) bool {
		return p.Reason == v1alpha1.ProblemNoController || p.Reason == v1alpha1.ProblemNotCreated
	}) {
		return now.Add(-controlPlaneDelay)
	}
	return time.Time{}
}

// duePods returns how many of the missing pods a working controller would create now.
func (o *evaluator) duePods(missing int32) int32 {
	if missing == 0 {
		return 0
	}
	var terminating int32
	for i := range o.Pods {
		if o.Pods[i].DeletionTimestamp != nil {
			terminating++
		}
	}
	switch d := o.Deployment; {
	case o.orderedReady() && slices.ContainsFunc(o.Pods, o.blocksSuccessor):
		return 0
	case o.StatefulSet != nil:
		// A terminating pod still has the name that its replacement needs.
		return max(0, missing-terminating)
	case d != nil && (d.Spec.Paused || d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType && terminating > 0):
		return 0
	default:
		return missing
	}
}

func (o *evaluator) orderedReady() bool {
	return o.StatefulSet != nil && o.StatefulSet.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
}

// blocksSuccessor reports whether an OrderedReady StatefulSet waits for a pod before it creates the next.
func (o *evaluator) blocksSuccessor(pod corev1.Pod) bool {
	ready := podCondition(&pod, corev1.PodReady)
	if pod.DeletionTimestamp != nil || ready == nil || ready.Status != corev1.ConditionTrue {
		return true
	}
	minReady := time.Duration(o.StatefulSet.Spec.MinReadySeconds) * time.Second
	return !o.elapsed(ready.LastTransitionTime.Time, minReady)
}

// unscheduledCause says why a pod has no node, unless the pod may only need more time.
func (o *evaluator) unscheduledCause(pod *corev1.Pod) (reason, why string) {
	c := podCondition(pod, corev1.PodScheduled)
	switch {
	case pod.Spec.NodeName != "" || inspect.PodEnded(pod):
		return "", ""
	case c != nil && (c.Reason == corev1.PodReasonUnschedulable || c.Reason == corev1.PodReasonSchedulingGated):
		return c.Reason, c.Message
	case !o.elapsed(pod.CreationTimestamp.Time, controlPlaneDelay):
		return "", ""
	case c != nil && c.Reason != "":
		// For example SchedulerError.
		return c.Reason, c.Message
	default:
		return v1alpha1.ProblemNotScheduled, fmt.Sprintf("No scheduler has tried to place the pod. Is the scheduler %q running on the spoke?",
			cmp.Or(pod.Spec.SchedulerName, corev1.DefaultSchedulerName))
	}
}

func podCondition(pod *corev1.Pod, conditionType corev1.PodConditionType) *corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == conditionType }); i >= 0 {
		return &pod.Status.Conditions[i]
	}
	return nil
}
