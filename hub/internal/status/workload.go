package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// Workload is what a workload's status is made from.
type Workload struct {
	Ref        v1alpha1.WorkloadReference
	Generation int64
	Deleting   bool
	// Revision is empty when a Fault keeps the hub from making one.
	Revision string
	// Selector is set only for kinds whose pods lack Flotilla's labels.
	Selector string
	Plan     plan.Result
	// Acted is true if the hub has written Plan. With a Fault, that plan is for the last valid revision.
	Acted bool
	// Unwritten is how many of Plan's writes are left, while the hub is making them.
	Unwritten int
	Fleet     *engine.Fleet
	// Bundles are keyed by cluster.
	Bundles  map[string]*v1alpha1.Bundle
	Fault    *Fault
	Previous *v1alpha1.FleetStatus
	Now      time.Time
	// ReadyCaveat is a sentence on what a true Ready condition doesn't prove, or empty.
	ReadyCaveat string
}

// Status summarizes the workload's plan and its clusters' reports.
func (w Workload) Status() v1alpha1.FleetStatus {
	reports := reportsOf(w.Fleet, w.Bundles, w.Now)
	problems := problemsOf(reports)
	s := v1alpha1.FleetStatus{
		ObservedGeneration: w.Generation,
		DesiredReplicas:    clamp(w.Plan.Desired),
		UnplacedReplicas:   clamp(w.Plan.Unplaced),
		Revision:           w.Revision,
		ObservedRebalance:  w.Previous.ObservedRebalance,
		Selector:           w.selector(),
		Problems:           first(problems, v1alpha1.MaxProblems),
		KeptObjects:        keptObjectsOf(reports),
		AddedFields:        addedFieldsOf(reports),
	}
	if w.Fault.Stalls() {
		s.Revision, s.Rollout = w.lastValidRollout()
	} else if w.Fault == nil && !w.Deleting {
		s.Rollout = &w.Plan.Rollout
	}
	if w.Acted {
		s.ObservedRebalance = w.Plan.State.Rebalance
	}
	for _, r := range reports {
		row := v1alpha1.ClusterShare{
			Name: r.cluster, Replicas: r.spec.Replicas, ReadyReplicas: r.status.ReadyReplicas,
			Revision: r.spec.Revision, State: r.state, Variant: r.spec.Variant,
			StoppingReplicas: r.status.StoppingReplicas, StoppingUntil: r.status.StoppingUntil,
		}
		if held := r.status.Held; held != nil {
			row.Replicas, row.Revision = held.Replicas, bounded(r.status.Revision, 32)
		}
		if share, ok := w.Plan.Shares[r.cluster]; ok {
			if row.Stage = share.Stage; !share.Trial {
				row.LeavingReplicas = max(0, row.Replicas-share.Target)
			}
		}
		if w.Revision != "" && r.status.Revision == w.Revision {
			row.UpdatedReplicas = r.status.UpdatedReplicas
		}
		add(&s.Replicas, r.status.Replicas)
		add(&s.StoppingReplicas, row.StoppingReplicas)
		add(&s.ReadyReplicas, row.ReadyReplicas)
		add(&s.UpdatedReplicas, row.UpdatedReplicas)
		s.Clusters = append(s.Clusters, row)
	}
	slices.SortStableFunc(s.Clusters, func(a, b v1alpha1.ClusterShare) int { return unhealthyFirst(a.State, b.State) })
	s.Clusters = first(s.Clusters, v1alpha1.MaxClusterRows)

	c := newConditions(w.Previous.Conditions, w.Generation, w.Now)
	ready := w.ready(&s, reports, problems)
	// The messages of a rollout that waits for its user end with a command.
	if ready.reason != v1alpha1.ReasonAwaitingApproval && ready.reason != v1alpha1.ReasonPaused && ready.reason != v1alpha1.ReasonFailing {
		ready.message += describeStopping(reports)
	}
	if ready.reason == v1alpha1.ReasonProgressing {
		ready.message += describeTransient(problems)
	}
	c.setReady(ready, cmp.Or(w.Fault, w.rolloutFault(problems)))
	// Until the plan is written, the last Placed stands, with the generation that it is about.
	if w.Unwritten == 0 || meta.FindStatusCondition(c.list, v1alpha1.ConditionPlaced) == nil {
		c.set(v1alpha1.ConditionPlaced, w.placed())
	}
	s.Conditions = c.list
	return s
}

// lastValidRollout describes a stalled workload's last valid revision. The hub needs that if the ControllerRevisions are lost.
func (w Workload) lastValidRollout() (revision string, rollout *v1alpha1.RolloutStatus) {
	revision, rollout = w.Previous.Revision, w.Previous.Rollout.DeepCopy()
	if w.Acted {
		revision, rollout = w.Plan.State.Revision, w.Plan.Rollout.DeepCopy()
	}
	// Scripts wait for Complete to learn that their change is rolled out.
	if rollout != nil && rollout.Phase == v1alpha1.RolloutComplete {
		rollout.Phase, rollout.Message = v1alpha1.RolloutHalted, "There is no new revision until the workload is corrected."
	}
	return revision, rollout
}

func (w Workload) selector() string {
	if w.Revision == "" && w.Previous.Selector != "" {
		return w.Previous.Selector
	}
	return cmp.Or(w.Selector, labels.FormatLabels(names.PodLabels(w.Ref)))
}

func (w Workload) ready(s *v1alpha1.FleetStatus, reports []report, problems []v1alpha1.ClusterProblem) condition {
	var proven, unknown int64
	var waiting, silent []string
	for _, r := range reports {
		switch {
		case r.silent:
			if unknown += int64(r.spec.Replicas); r.spec.Replicas > 0 {
				silent = append(silent, r.cluster)
			}
		case r.state == v1alpha1.ShareRemoving && r.status.Replicas == 0 && !w.Deleting:
		case r.state == v1alpha1.ShareReady && r.spec.Revision == w.Revision &&
			min(r.status.ReadyReplicas, r.status.UpdatedReplicas) >= r.spec.Replicas:
			proven += int64(r.spec.Replicas)
		default:
			waiting = append(waiting, r.cluster)
		}
	}

	counts := fmt.Sprintf("%d of %s ready", s.ReadyReplicas, text.Count(s.DesiredReplicas, "replica"))
	switch {
	case w.Deleting:
		return falseCondition(v1alpha1.ReasonRemoving, "Waiting for the pods on %s to go.", text.List(waiting))
	case len(clustersIn(reports, v1alpha1.ShareFailing)) > 0:
		return falseCondition(v1alpha1.ReasonFailing, "%s. %s", counts, describe(problems))
	case w.Plan.RevisionAwaitsQuota:
		return falseCondition(v1alpha1.ReasonFleetQuotaExceeded, "%s", w.Plan.Rollout.Message)
	case w.Plan.Reason == v1alpha1.ReasonFleetQuotaExceeded:
		return falseCondition(v1alpha1.ReasonFleetQuotaExceeded, "%s", w.Plan.Message)
	case w.Plan.Unplaced > 0:
		return falseCondition(v1alpha1.ReasonUnplaced, "%s", w.Plan.Message)
	case len(waiting) > 0 && w.Plan.Rollout.Phase == v1alpha1.RolloutAwaitingApproval:
		return falseCondition(v1alpha1.ReasonAwaitingApproval, "%s", w.Plan.Rollout.Message)
	case len(waiting) > 0 && w.Plan.Rollout.Phase == v1alpha1.RolloutPaused:
		return falseCondition(v1alpha1.ReasonPaused, "%s", w.Plan.Rollout.Message)
	case w.Unwritten > 0:
		return falseCondition(v1alpha1.ReasonProgressing, "%s. The hub has yet to tell %s.", counts, text.Count(w.Unwritten, "cluster"))
	case len(waiting) > 0 && w.Plan.Rollout.Phase == v1alpha1.RolloutSoaking:
		return falseCondition(v1alpha1.ReasonProgressing, "%s, %d up to date. %s", counts, s.UpdatedReplicas, w.Plan.Rollout.Message)
	case len(waiting) > 0:
		return falseCondition(v1alpha1.ReasonProgressing, "%s, %d up to date. Waiting for %s.", counts, s.UpdatedReplicas, text.List(waiting))
	case proven >= w.Plan.Desired:
		return condition{metav1.ConditionTrue, v1alpha1.ReasonReady, strings.TrimSpace(counts + ". " + w.ReadyCaveat)}
	case proven+unknown >= w.Plan.Desired:
		return condition{metav1.ConditionUnknown, v1alpha1.ReasonClusterSilent,
			fmt.Sprintf("%s. Nothing is known of the %d on %s, which stopped reporting.", counts, unknown, text.List(silent))}
	default:
		return falseCondition(v1alpha1.ReasonProgressing, "%s.", counts)
	}
}

func (w Workload) placed() condition {
	switch {
	case w.Deleting:
		return falseCondition(v1alpha1.ReasonRemoving, "The workload is being deleted.")
	case w.Unwritten > 0:
		return condition{metav1.ConditionUnknown, v1alpha1.ReasonProgressing, "The hub is giving each cluster its share."}
	case w.Fault != nil && !w.Acted:
		return condition{metav1.ConditionUnknown, w.Fault.Reason, "The shares stay as they are until that is fixed."}
	}
	placed := condition{metav1.ConditionFalse, w.Plan.Reason, w.Plan.Message}
	if w.Plan.Placed {
		placed.status = metav1.ConditionTrue
	}
	if w.Fault != nil {
		placed.message = fmt.Sprintf("The hub goes on with the last valid revision, %s. %s", w.Plan.State.Revision, placed.message)
	}
	return placed
}

// RolloutFailed reports whether a rollout has failed.
func RolloutFailed(r *v1alpha1.RolloutStatus) bool {
	return r.Phase == v1alpha1.RolloutHalted || r.Phase == v1alpha1.RolloutRolledBack
}

// rolloutFault makes a failed rollout stall the workload.
func (w Workload) rolloutFault(problems []v1alpha1.ClusterProblem) *Fault {
	switch r := &w.Plan.Rollout; {
	case !RolloutFailed(r):
		return nil
	case r.Phase == v1alpha1.RolloutRolledBack:
		return &Fault{v1alpha1.ReasonRolledBack, r.Message}
	case len(problems) > 0:
		return &Fault{v1alpha1.ReasonRolloutHalted, r.Message + " " + describe(problems)}
	default:
		return &Fault{v1alpha1.ReasonRolloutHalted, r.Message}
	}
}
