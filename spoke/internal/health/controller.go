package health

import (
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// inspectController notes why pods can't be created, and reports whether the object that runs them
// has acted on the order.
func (o *observer) inspectController() bool {
	applied := o.Outcome.Scaler
	if set := o.StatefulSet; set != nil {
		if refusal := o.lastRefusal(set); refusal != nil {
			o.refused(refusal.Message)
		}
		return set.UID == applied.UID && set.Status.ObservedGeneration >= applied.Generation
	}
	if o.Order.Observe.Delegate != nil {
		return o.inspectDelegate()
	}
	d := o.Deployment
	if d == nil {
		return false
	}
	o.inspectRefusals(d)
	return d.UID == applied.UID && d.Status.ObservedGeneration >= applied.Generation
}

// inspectRefusals notes why a Deployment's pods can't be created.
func (o *observer) inspectRefusals(d *appsv1.Deployment) {
	for _, c := range d.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue && c.Reason == "FailedCreate" {
			o.refused(c.Message)
		}
	}
}

// lastRefusal finds a StatefulSet's last failure to create a pod, unless it has created one since.
func (o *observer) lastRefusal(set *appsv1.StatefulSet) *corev1.Event {
	event := latest(o.Warnings[set.UID], "FailedCreate")
	if event == nil || o.state.Replicas >= o.Order.Replicas || strings.Contains(event.Message, "already exists") ||
		slices.ContainsFunc(o.Pods, func(pod corev1.Pod) bool { return pod.CreationTimestamp.After(seen(event)) }) {
		return nil
	}
	return event
}

// generatedName is the pod in a refusal. It differs with each try, and that is no news.
var generatedName = regexp.MustCompile(`^pods "[^"]*" is forbidden: `)

func (o *observer) refused(why string) {
	missing := o.Order.Replicas - o.state.Replicas
	// A new namespace gets its default account within a moment.
	if strings.Contains(why, `serviceaccount "default" not found`) || missing <= 0 && o.state.UpdatedReplicas >= o.Order.Replicas {
		return
	}
	problem := v1alpha1.Problem{Reason: v1alpha1.ProblemFailedCreate, Count: max(1, missing), Message: generatedName.ReplaceAllString(why, "")}
	if strings.Contains(why, "exceeded quota") {
		problem.Reason = v1alpha1.ProblemQuotaExceeded
		o.state.UnschedulableReplicas += max(0, missing)
	}
	o.problems = append(o.problems, problem)
}
