package health

import (
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// checkController records why pods can't be created, and reports whether the scale
// target's controller has observed the applied generation.
func (o *evaluator) checkController() bool {
	applied := o.Outcome.ScaleTarget
	if set := o.StatefulSet; set != nil {
		if event := o.lastFailedCreate(set); event != nil {
			o.addFailedCreate(event.Message)
		}
		return set.UID == applied.UID && o.checkObserved("StatefulSet "+set.Name, set.Status.ObservedGeneration, applied.Generation)
	}
	if o.Spec.Observe.Delegate != nil {
		return o.checkNativePool()
	}
	d := o.Deployment
	if d == nil {
		return false
	}
	o.checkReplicaFailures(d)
	return d.UID == applied.UID && o.checkObserved("Deployment "+d.Name, d.Status.ObservedGeneration, applied.Generation)
}

// checkObserved reports whether an object's controller has observed a generation, and records the object if not.
func (o *evaluator) checkObserved(object string, observed, generation int64) bool {
	if observed < generation {
		o.unobserved = object
	}
	return observed >= generation
}

// checkReplicaFailures records why a Deployment's pods can't be created.
func (o *evaluator) checkReplicaFailures(d *appsv1.Deployment) {
	for _, c := range d.Status.Conditions {
		if inspect.IsCreateFailure(c) {
			o.addFailedCreate(c.Message)
		}
	}
}

// lastFailedCreate finds a StatefulSet's last failure to create a pod, unless it has created one since.
func (o *evaluator) lastFailedCreate(set *appsv1.StatefulSet) *corev1.Event {
	event := latestEvent(o.Warnings[set.UID], "FailedCreate")
	if event == nil || o.state.Replicas-o.replacedPods >= o.Spec.Replicas || strings.Contains(event.Message, "already exists") ||
		slices.ContainsFunc(o.Pods, func(pod corev1.Pod) bool { return pod.CreationTimestamp.After(lastSeen(event)) }) {
		return nil
	}
	return event
}

// generatedName matches the pod's name in a FailedCreate message. The name
// differs with each attempt, and mustn't change the status.
var generatedName = regexp.MustCompile(`^pods "[^"]*" is forbidden: `)

func (o *evaluator) addFailedCreate(why string) {
	missing := o.Spec.Replicas - o.state.Replicas
	// A new namespace gets its default account within a moment.
	if strings.Contains(why, `serviceaccount "default" not found`) || missing <= 0 && o.state.UpdatedReplicas >= o.Spec.Replicas {
		return
	}
	problem := v1alpha1.Problem{Reason: v1alpha1.ProblemFailedCreate, Count: max(1, missing), Message: generatedName.ReplaceAllString(why, "")}
	if strings.Contains(why, "exceeded quota") {
		problem.Reason = v1alpha1.ProblemQuotaExceeded
	}
	o.creationRefused = true
	o.problems = append(o.problems, problem)
}

// updatedPods counts a Deployment's pods of the current template, for pods that have no template hash.
// While the Deployment counts old pods, any cached pod may be one of them. otherOld adds the old pods of other Deployments.
func (o *evaluator) updatedPods(d *appsv1.Deployment, otherOld int32) int32 {
	old := d.Status.Replicas - d.Status.UpdatedReplicas + otherOld
	return max(0, min(d.Status.UpdatedReplicas, o.state.Replicas-old))
}
