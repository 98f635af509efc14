package observe

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// delegatePatience is how long substrate's controller may take to follow a WorkerPool.
const delegatePatience = 30 * time.Second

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
	d := o.Deployment
	if d != nil {
		for _, c := range d.Status.Conditions {
			if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue && c.Reason == "FailedCreate" {
				o.refused(c.Message)
			}
		}
	}
	if delegate := o.Order.Observe.Delegate; delegate != nil {
		return applied.UID != "" && o.inspectDelegate(delegate)
	}
	return d != nil && d.UID == applied.UID && d.Status.ObservedGeneration >= applied.Generation
}

// inspectDelegate judges pods that carry no hash of ours by the Deployment that runs them.
func (o *observer) inspectDelegate(delegate *v1alpha1.Delegate) bool {
	d := o.Deployment
	if d == nil || !hasFields(&d.Spec.Template.Spec, delegate.PodSpec.Raw) {
		if o.lasted(o.Since, delegatePatience) {
			o.problems = append(o.problems, v1alpha1.Problem{Reason: v1alpha1.ProblemNoController, Count: 1, Message: fmt.Sprintf(
				"The ate.dev WorkerPool is applied, and Deployment %s doesn't follow it. Is substrate's controller running on the spoke?", delegate.Deployment)})
		}
		return false
	}
	if d.Status.ObservedGeneration < d.Generation {
		return false
	}
	// While it counts old pods, any of those in view may be one.
	o.state.UpdatedReplicas = max(0, min(d.Status.UpdatedReplicas, o.state.Replicas-(d.Status.Replicas-d.Status.UpdatedReplicas)))
	return true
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

// hasFields reports whether a pod spec has every value of the one in want.
func hasFields(spec *corev1.PodSpec, want []byte) bool {
	have, err := json.Marshal(spec)
	var whole, part any
	return err == nil && json.Unmarshal(have, &whole) == nil && json.Unmarshal(want, &part) == nil && contains(whole, part)
}

func contains(whole, part any) bool {
	switch part := part.(type) {
	case map[string]any:
		fields, _ := whole.(map[string]any)
		for key, value := range part {
			if !contains(fields[key], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := whole.([]any)
		return !slices.ContainsFunc(part, func(wanted any) bool {
			return !slices.ContainsFunc(items, func(item any) bool { return contains(item, wanted) })
		})
	default:
		return whole == part
	}
}
