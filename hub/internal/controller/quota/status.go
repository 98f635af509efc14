package quota

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/engine/quota"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

func statusOf(q *v1alpha1.FleetQuota, usage *engine.QuotaUsage, now time.Time) v1alpha1.FleetQuotaStatus {
	s := v1alpha1.FleetQuotaStatus{ObservedGeneration: q.Generation, Used: corev1.ResourceList{}, Conditions: slices.Clone(q.Status.Conditions)}
	var all, over []string
	for i, used := range usage.Used {
		if limit := &usage.Limits[i]; limit.Quota == q.Name {
			s.Used[limit.Key] = *limit.Quantity(used)
			all = append(all, fmt.Sprintf("%s: %s/%s", limit.Key, limit.Quantity(used), limit.Quantity(limit.Hard)))
			if used > limit.Hard {
				over = append(over, all[len(all)-1])
			}
		}
	}
	s.Summary = text.Line(strings.Join(all, ", "), v1alpha1.MaxMessageLength)

	set := func(conditionType string, status metav1.ConditionStatus, reason, message string) {
		meta.SetStatusCondition(&s.Conditions, metav1.Condition{
			Type: conditionType, Status: status, Reason: reason, Message: text.Line(message, v1alpha1.MaxMessageLength),
			ObservedGeneration: q.Generation, LastTransitionTime: metav1.NewTime(now),
		})
	}
	if _, err := quota.SelectorOf(q); err != nil {
		set(v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonInvalidSpec, "The quota covers every cluster until this is corrected: "+err.Error())
	} else {
		set(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonReady, "The hub enforces the quota.")
	}
	if waiting := waitingNames(usage.Waiting[q.Name]); len(waiting) > 0 {
		set(v1alpha1.ConditionLimiting, metav1.ConditionTrue, v1alpha1.ReasonWorkloadsWaiting, "Waiting for room: "+text.List(waiting)+".")
	} else {
		set(v1alpha1.ConditionLimiting, metav1.ConditionFalse, v1alpha1.ReasonNoneWaiting, "")
	}
	if len(over) > 0 {
		set(v1alpha1.ConditionExceeded, metav1.ConditionTrue, v1alpha1.ReasonOverQuota,
			"More is used than allowed ("+strings.Join(over, ", ")+"). No pod is stopped, and no more are added.")
	} else {
		set(v1alpha1.ConditionExceeded, metav1.ConditionFalse, v1alpha1.ReasonWithinQuota, "")
	}
	return s
}

func waitingNames(workloads []v1alpha1.WorkloadReference) (names []string) {
	for _, w := range workloads {
		names = append(names, strings.ToLower(w.Kind)+"/"+w.Name)
	}
	slices.Sort(names)
	return names
}

// newWarnings returns the conditions that have just turned bad.
func newWarnings(before, after []metav1.Condition) (warnings []metav1.Condition) {
	for _, c := range after {
		bad := (c.Status == metav1.ConditionTrue) != (c.Type == v1alpha1.ConditionReady)
		if bad && !meta.IsStatusConditionPresentAndEqual(before, c.Type, c.Status) {
			warnings = append(warnings, c)
		}
	}
	return warnings
}
