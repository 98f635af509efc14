package plan

import (
	"cmp"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// stateAnnotation holds the State, on the workload's newest ControllerRevision.
const stateAnnotation = "flotilla.dev/memory"

// ObservedShareOf reads a Bundle. The Bundle's status comes from the spoke, and is untrusted.
func ObservedShareOf(b *v1alpha1.Bundle) ObservedShare {
	status := &b.Status
	observed := ObservedShare{
		Assignment:     Assignment{Replicas: b.Spec.Replicas, Revision: b.Spec.Revision, Replaced: b.Spec.Replaced},
		ProvenRevision: status.ProvenRevision,
		Acknowledged:   protocol.AgentAcknowledged(b),
		Ready:          min(status.ReadyReplicas, status.Replicas), ReadySpan: status.ReadySpan,
		Scheduled: status.ScheduledReplicas, Unschedulable: status.UnschedulableReplicas, Unhealthy: status.UnhealthyObjects > 0,
		Down: down(b),
	}
	if unacknowledged := protocol.UnacknowledgedSpec(b); unacknowledged != nil {
		// The hub was restored or rebuilt, and the agent still runs a spec from before that. The report is about that spec.
		observed.Diverged, observed.Replicas, observed.Revision = true, unacknowledged.Replicas, text.Line(status.Revision, 32)
	}
	if status.Revision != observed.Revision {
		return observed
	}
	observed.Done, observed.Updated = status.Ready, min(status.UpdatedReplicas, status.Replicas)
	observed.OldPods = status.Replicas - observed.Updated
	observed.UpdatedReady = max(0, observed.Ready-observed.OldPods)
	observed.readProblems(status)
	return observed
}

func (o *ObservedShare) readProblems(status *v1alpha1.BundleStatus) {
	o.AwaitsStopping = status.StoppingReplicas > 0
	var problems int64
	for _, problem := range status.Problems {
		switch {
		case problem.Reason == v1alpha1.ProblemDrainFailed:
			continue
		case incidental(problem):
			o.Incident = cmp.Or(o.Incident, problem.Reason)
			continue
		case !problem.Transient || protocol.LeavesUnscheduled(problem.Reason):
			// Unscheduled pods are among the unschedulable replicas, which are subtracted below.
			problems += int64(max(1, problem.Count))
		}
		o.Problem = cmp.Or(o.Problem, text.Line(problem.Reason, 64))
		o.AwaitsStopping = o.AwaitsStopping && protocol.AwaitsRoom(problem.Reason)
	}
	o.Failing = problems > int64(status.UnschedulableReplicas)
}

// incidental reports whether the pods of a good revision may have that problem too.
func incidental(p v1alpha1.Problem) bool {
	switch p.Reason {
	case v1alpha1.ProblemPodRejected, v1alpha1.ProblemStorageLimitExceeded, v1alpha1.ProblemReadinessGatesNotReady:
		return p.Transient
	default:
		return p.Reason == v1alpha1.ProblemStuckTerminating || protocol.CausedByNode(p.Reason)
	}
}

// cause is the problem to blame for a missed deadline, if any.
func (o *ObservedShare) cause() string { return cmp.Or(o.Problem, o.Incident) }

// down reports whether none of a Bundle's pods is ready, except between two crashes.
func down(b *v1alpha1.Bundle) bool {
	var sound, crashing int32
	for _, pod := range b.Status.PodStatuses {
		if pod.Ready && pod.Reason == "" {
			sound++
		} else if pod.Ready {
			crashing++
		}
	}
	if protocol.CarriesManifests(&b.Spec) && b.Spec.ScaleTarget == nil {
		// An undivided copy counts as one replica, which is unready as soon as any of its objects is. A full list may omit
		// ready pods. Objects with no pods, such as policies, may well be in use once they have been ready.
		pods := len(b.Status.PodStatuses)
		return !b.Status.Ready && sound == 0 && pods < v1alpha1.MaxSummaries && (pods > 0 || b.Status.ProvenRevision == "")
	}
	return b.Status.ReadyReplicas <= crashing
}

// StateOf reads the State that is stored on an object. A State that doesn't decode counts as empty.
func StateOf(obj metav1.Object) State {
	var state State
	if json.Unmarshal([]byte(obj.GetAnnotations()[stateAnnotation]), &state) != nil {
		return State{}
	}
	return state
}

// StateFromStatus rebuilds what it can of a lost State from the workload's status, which must have a rollout.
func StateFromStatus(status *v1alpha1.FleetStatus) State {
	state := State{
		Rebalance: status.ObservedRebalance, LastGoodRevision: status.Rollout.LastGoodRevision, Progress: Progress{Revision: status.Revision},
	}
	if phase := status.Rollout.Phase; phase == v1alpha1.RolloutHalted || phase == v1alpha1.RolloutRolledBack {
		state.Failure = Failure{Kind: FailureForgotten}
	}
	return state
}

// StoreOn writes the State to an object, where StateOf finds it.
func (s State) StoreOn(obj *metav1.ObjectMeta) error {
	data, err := json.Marshal(s)
	metav1.SetMetaDataAnnotation(obj, stateAnnotation, string(data))
	return err
}
