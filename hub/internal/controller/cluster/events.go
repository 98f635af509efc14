package cluster

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
)

type clusterEvent struct {
	severity, reason, action, note string
}

// eventsFor lists the events for a change of status. They depend only on the stored conditions, so a hub that
// restarts repeats none.
func eventsFor(before, after *v1alpha1.RemoteCluster) (events []clusterEvent) {
	if was, is := plan.ClusterOf(before), plan.ClusterOf(after); was.Live != is.Live {
		ready := meta.FindStatusCondition(after.Status.Conditions, v1alpha1.ConditionReady)
		e := clusterEvent{corev1.EventTypeNormal, ready.Reason, "JudgeHealth", ready.Message}
		if was.Live {
			e.severity = corev1.EventTypeWarning
		} else if was.Joined {
			e.note = fmt.Sprintf("The cluster is back, after being Silent for %s. %s", is.Since.Sub(was.Since).Truncate(time.Second), e.note)
		}
		events = append(events, e)
	}
	for _, c := range []struct{ conditionType, action string }{{v1alpha1.ConditionCordoned, "Cordon"}, {v1alpha1.ConditionDrained, "Drain"}} {
		was, is := meta.FindStatusCondition(before.Status.Conditions, c.conditionType), meta.FindStatusCondition(after.Status.Conditions, c.conditionType)
		if is != nil && (was == nil || was.Reason != is.Reason) {
			events = append(events, clusterEvent{corev1.EventTypeNormal, is.Reason, c.action, is.Message})
		}
	}
	return events
}
