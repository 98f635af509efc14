package status

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

const maxConditionMessage = 1024

// condition is a metav1.Condition without its type and times.
type condition struct {
	status          metav1.ConditionStatus
	reason, message string
}

func falseCondition(reason, format string, args ...any) condition {
	return condition{metav1.ConditionFalse, reason, fmt.Sprintf(format, args...)}
}

// conditions edits a copy of a status's conditions.
type conditions struct {
	list       []metav1.Condition
	generation int64
	now        time.Time
}

func newConditions(previous []metav1.Condition, generation int64, now time.Time) *conditions {
	return &conditions{slices.Clone(previous), generation, now}
}

func (c *conditions) set(conditionType string, v condition) {
	meta.SetStatusCondition(&c.list, metav1.Condition{
		Type: conditionType, Status: v.status, Reason: v.reason, Message: text.Line(v.message, maxConditionMessage),
		ObservedGeneration: c.generation, LastTransitionTime: metav1.NewTime(c.now),
	})
}

// setReady sets Ready, and the two conditions from which kstatus tells "wait" from "failed".
func (c *conditions) setReady(ready condition, fault *Fault) {
	if fault != nil {
		ready = falseCondition(fault.Reason, "%s", fault.Message)
	}
	stalled := condition{status: metav1.ConditionFalse, reason: ready.reason}
	reconciling := stalled
	switch {
	case fault.Stalls():
		stalled.status, stalled.message = metav1.ConditionTrue, ready.message
	case ready.status != metav1.ConditionTrue:
		reconciling.status = metav1.ConditionTrue
	}
	c.set(v1alpha1.ConditionReady, ready)
	c.set(v1alpha1.ConditionReconciling, reconciling)
	c.set(v1alpha1.ConditionStalled, stalled)
}

// describe names the first problem, which is the most important, and counts the others.
func describe(problems []v1alpha1.ClusterProblem) string {
	p := problems[0]
	s := fmt.Sprintf("%s on %s: %s", p.Reason, p.Cluster, p.Message)
	if others := len(problems) - 1; others > 0 {
		s += fmt.Sprintf(" (and %s)", text.Count(others, "other problem"))
	}
	return s
}

// Urgent reports whether two lists of conditions differ in more than their messages.
func Urgent(before, after []metav1.Condition) bool {
	return !slices.EqualFunc(before, after, func(a, b metav1.Condition) bool {
		return a.Type == b.Type && a.Status == b.Status && a.Reason == b.Reason && a.ObservedGeneration == b.ObservedGeneration
	})
}

// OnlyStarting reports whether a first install has only come closer to being ready, which nobody acts on.
func OnlyStarting(before, after *v1alpha1.FleetStatus) bool {
	return after.Rollout != nil && after.Rollout.LastGoodRevision == "" && after.ReadyReplicas > before.ReadyReplicas &&
		len(before.Problems)+len(after.Problems) == 0 && slices.EqualFunc(before.Clusters, after.Clusters, func(a, b v1alpha1.ClusterShare) bool {
		return (a.State == v1alpha1.ShareProgressing || a.State == v1alpha1.ShareReady) && (b.State == v1alpha1.ShareProgressing || b.State == v1alpha1.ShareReady)
	})
}
