package view

import (
	"maps"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// Quota is a FleetQuota's use against its limits.
type Quota struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Clusters is the quota's cluster selector, or empty if it covers every cluster.
	Clusters string `json:"clusters,omitempty"`
	// State is the reason of the condition that most needs attention, or Pending.
	State   string     `json:"state"`
	Message string     `json:"message,omitempty"`
	Uses    []QuotaUse `json:"uses"`
}

// QuotaUse is one limit of a Quota.
type QuotaUse struct {
	Resource string `json:"resource"`
	// Used is "?" until the hub has reported it.
	Used string `json:"used"`
	Hard string `json:"hard"`
	// Percent is at most 100.
	Percent int64 `json:"-"`
}

// NewQuota reads a FleetQuota.
func NewQuota(q v1alpha1.FleetQuota) Quota {
	model := Quota{Namespace: q.Namespace, Name: q.Name, State: v1alpha1.ReasonWithinQuota}
	if s := q.Spec.ClusterSelector; s != nil && len(s.MatchLabels)+len(s.MatchExpressions) > 0 && !meta.IsStatusConditionFalse(q.Status.Conditions, v1alpha1.ConditionReady) {
		model.Clusters = metav1.FormatLabelSelector(s)
	}
	for _, bad := range []metav1.Condition{
		{Type: v1alpha1.ConditionLimiting, Status: metav1.ConditionTrue},
		{Type: v1alpha1.ConditionExceeded, Status: metav1.ConditionTrue},
		{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse},
	} {
		if c := meta.FindStatusCondition(q.Status.Conditions, bad.Type); c != nil && c.Status == bad.Status {
			model.State, model.Message = c.Reason, c.Message
		}
	}
	if q.Status.ObservedGeneration < q.Generation {
		model.State, model.Message = StatePending, "The hub hasn't acted on the latest edit yet."
	}
	for _, key := range slices.Sorted(maps.Keys(q.Spec.Hard)) {
		hard := q.Spec.Hard[key]
		use := QuotaUse{Resource: string(key), Used: "?", Hard: hard.String()}
		if used, known := q.Status.Used[key]; known {
			if use.Used, use.Percent = used.String(), 100; used.Cmp(hard) < 0 {
				use.Percent = int64(math.Min(99, 100*used.AsApproximateFloat64()/hard.AsApproximateFloat64()))
			}
		}
		model.Uses = append(model.Uses, use)
	}
	return model
}

// QuotasIn lists the quotas of one namespace.
func (o *Overview) QuotasIn(namespace string) []Quota {
	return slices.DeleteFunc(slices.Clone(o.Quotas), func(q Quota) bool { return q.Namespace != namespace })
}
