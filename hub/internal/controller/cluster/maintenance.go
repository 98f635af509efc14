package cluster

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
)

// maintenanceConditions derives Cordoned and Drained. A cluster that never had the taint doesn't get the condition.
// bundles are needed only for a cluster with the drain taint.
func maintenanceConditions(rc *v1alpha1.RemoteCluster, bundles []v1alpha1.Bundle, now time.Time) (conditions []metav1.Condition) {
	add := func(conditionType string, status metav1.ConditionStatus, reason, message string) {
		conditions = append(conditions, metav1.Condition{
			Type: conditionType, Status: status, Reason: reason, Message: message,
			ObservedGeneration: rc.Generation, LastTransitionTime: metav1.NewTime(now),
		})
	}
	had := func(conditionType string) bool {
		return meta.FindStatusCondition(rc.Status.Conditions, conditionType) != nil
	}

	switch {
	case slices.ContainsFunc(rc.Spec.Taints, isCordon):
		add(v1alpha1.ConditionCordoned, metav1.ConditionTrue, v1alpha1.ReasonCordoned, "The cluster is cordoned: it gets no more replicas.")
	case had(v1alpha1.ConditionCordoned):
		add(v1alpha1.ConditionCordoned, metav1.ConditionFalse, v1alpha1.ReasonUncordoned, "The cordon has ended.")
	}
	switch cluster := plan.ClusterOf(rc); {
	case cluster.Drained() && hasWorkloads(bundles):
		add(v1alpha1.ConditionDrained, metav1.ConditionFalse, v1alpha1.ReasonDraining,
			"The cluster is being drained. To see what is left: kubectl flotilla drain "+rc.Name)
	case cluster.Drained():
		add(v1alpha1.ConditionDrained, metav1.ConditionTrue, v1alpha1.ReasonDrained, "The cluster is drained: the hub has no workload left on it.")
	case had(v1alpha1.ConditionDrained):
		add(v1alpha1.ConditionDrained, metav1.ConditionFalse, v1alpha1.ReasonUncordoned, "The drain has ended.")
	}
	return conditions
}

func isCordon(t clusterv1.Taint) bool {
	return t.Key == v1alpha1.TaintCordon && t.Effect == clusterv1.TaintEffectNoSelectIfNew
}

// hasWorkloads reports whether any Bundle may still have pods. That of a ResourceBundleState never has.
func hasWorkloads(bundles []v1alpha1.Bundle) bool {
	for i := range bundles {
		if _, runsPods := kinds.Named(bundles[i].Spec.Workload.Kind); runsPods && !protocol.Removed(&bundles[i]) {
			return true
		}
	}
	return false
}
