package workload

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/status"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/owners"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

const (
	maxEventNote = 1024
	// maxProblemEvents bounds the events of one write, when a fault reaches many clusters at once.
	maxProblemEvents = 3
)

// report writes the status if it has changed, and records the events that go with the change. If the
// write is throttled, report returns how long to wait.
func (r *reconciler) report(ctx context.Context, owner *owners.Owner, obj client.Object, w v1alpha1.Workload, next v1alpha1.FleetStatus) (time.Duration, error) {
	before := *w.FleetStatus()
	if equality.Semantic.DeepEqual(before, next) {
		return 0, nil
	}
	*w.FleetStatus() = next
	r.kind.Summarize(w)
	written, wait, err := r.owners.WriteStatus(ctx, owner, owners.StatusUpdate{
		Status: wholeStatus{w}, Urgent: status.Urgent(before.Conditions, next.Conditions), ReadyFell: next.ReadyReplicas < before.ReadyReplicas,
		Starting: status.OnlyStarting(&before, &next),
	})
	if !written {
		*w.FleetStatus() = before
		return wait, err
	}
	for _, e := range eventsFor(&before, &next) {
		r.events.Eventf(obj, nil, e.severity, e.reason, e.action, "%s", text.Line(e.note, maxEventNote))
	}
	return 0, nil
}

// reportProgress keeps the status moving while a plan for many clusters is being written.
func (r *reconciler) reportProgress(ctx context.Context, owner *owners.Owner, obj client.Object, w v1alpha1.Workload, in status.Workload, d *decision, unwritten int) {
	in.Unwritten, in.Fault = unwritten, faultOf(d.snapshot.Stall)
	// The report after the last write tries again, and returns its error.
	_, _ = r.report(ctx, owner, obj, w, in.Status())
}

// wholeStatus encodes as a workload's status, including the fields that only its kind has.
type wholeStatus struct{ workload v1alpha1.Workload }

func (s wholeStatus) MarshalJSON() ([]byte, error) {
	data, err := json.Marshal(s.workload)
	if err != nil {
		return nil, err
	}
	var whole struct {
		Status json.RawMessage `json:"status"`
	}
	err = json.Unmarshal(data, &whole)
	return whole.Status, err
}

type statusEvent struct {
	severity, reason, action, note string
}

// eventsFor lists the events for a change of status. A workload that simply starts and turns ready has none.
func eventsFor(before, after *v1alpha1.FleetStatus) []statusEvent {
	var list []statusEvent
	was, is := meta.FindStatusCondition(before.Conditions, v1alpha1.ConditionStalled), meta.FindStatusCondition(after.Conditions, v1alpha1.ConditionStalled)
	if is != nil && is.Status == metav1.ConditionTrue && (was == nil || was.Message != is.Message) {
		list = append(list, statusEvent{corev1.EventTypeWarning, is.Reason, "Plan", is.Message})
	}
	if moves := shareChanges(before.Clusters, after.Clusters); len(before.Clusters) > 0 && len(moves) > 0 {
		list = append(list, statusEvent{corev1.EventTypeNormal, "SharesChanged", "Plan", text.List(moves)})
	}
	list = append(list, placementEvents(before, after)...)
	list = append(list, rolloutEvents(before, after)...)
	list = append(list, revisionQuotaEvents(before, after)...)
	limit := len(list) + maxProblemEvents
	for _, p := range after.Problems {
		known := slices.ContainsFunc(before.Problems, func(q v1alpha1.ClusterProblem) bool { return p.Cluster == q.Cluster && p.Reason == q.Reason })
		if !known && len(list) < limit {
			// The recorder merges events that have the same action and reason.
			list = append(list, statusEvent{corev1.EventTypeWarning, p.Reason, "Observe " + p.Cluster, fmt.Sprintf("On %s: %s", p.Cluster, p.Message)})
		}
	}
	return list
}

// placementEvents explain why the shares change, or why they can't.
func placementEvents(before, after *v1alpha1.FleetStatus) []statusEvent {
	was, is := meta.FindStatusCondition(before.Conditions, v1alpha1.ConditionPlaced), meta.FindStatusCondition(after.Conditions, v1alpha1.ConditionPlaced)
	if is == nil || was != nil && was.Reason == is.Reason {
		return nil
	}
	switch is.Reason {
	case v1alpha1.ReasonMoving:
		return []statusEvent{{corev1.EventTypeNormal, is.Reason, "Plan", is.Message}}
	case v1alpha1.ReasonPinned, v1alpha1.ReasonUnplaced, v1alpha1.ReasonFleetQuotaExceeded,
		v1alpha1.ReasonFailedOver, v1alpha1.ReasonFailoverHeld, v1alpha1.ReasonSpilled:
		return []statusEvent{{corev1.EventTypeWarning, is.Reason, "Plan", is.Message}}
	default:
		return nil
	}
}

// revisionQuotaEvents warn of a revision that has begun to wait for a quota. Replicas that wait get their event from Placed.
func revisionQuotaEvents(before, after *v1alpha1.FleetStatus) []statusEvent {
	was, is := meta.FindStatusCondition(before.Conditions, v1alpha1.ConditionReady), meta.FindStatusCondition(after.Conditions, v1alpha1.ConditionReady)
	if is == nil || is.Reason != v1alpha1.ReasonFleetQuotaExceeded || after.UnplacedReplicas > 0 || was != nil && was.Message == is.Message {
		return nil
	}
	return []statusEvent{{corev1.EventTypeWarning, is.Reason, "Roll out " + after.Revision, is.Message}}
}

// rolloutEvents announce each step of a rollout. A failed rollout gets its event from the Stalled condition.
func rolloutEvents(before, after *v1alpha1.FleetStatus) []statusEvent {
	was, is := before.Rollout, after.Rollout
	if was == nil || is == nil || was.LastGoodRevision == "" || was.LastGoodRevision == after.Revision || status.RolloutFailed(is) ||
		before.Revision == after.Revision && was.Phase == is.Phase && was.Stage == is.Stage {
		return nil
	}
	return []statusEvent{{corev1.EventTypeNormal, "Rollout" + string(is.Phase), "Roll out " + after.Revision + "/" + is.Stage, is.Message}}
}

func shareChanges(before, after []v1alpha1.ClusterShare) []string {
	if len(before) == v1alpha1.MaxClusterRows {
		// The list was truncated, so a missing row would look like a new share.
		return nil
	}
	had := map[string]int32{}
	for _, row := range before {
		had[row.Name] = row.Replicas
	}
	var moves []string
	for _, row := range after {
		if had[row.Name] != row.Replicas {
			moves = append(moves, fmt.Sprintf("%s from %d to %d", row.Name, had[row.Name], row.Replicas))
		}
	}
	slices.Sort(moves)
	return moves
}
