package plan

import (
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
		Done:           status.Ready && status.Revision == b.Spec.Revision,
		Ready:          min(status.ReadyReplicas, status.Replicas), ReadySpan: status.ReadySpan,
		Scheduled: status.ScheduledReplicas, Unschedulable: status.UnschedulableReplicas, Unhealthy: status.UnhealthyObjects > 0,
	}
	if unacknowledged := protocol.UnacknowledgedSpec(b); unacknowledged != nil {
		// The hub was restored or rebuilt, and the agent still runs a spec from before that. The report is about that spec.
		observed.Replicas = unacknowledged.Replicas
		if b.Spec.Remove {
			observed.Revision = ""
		}
	}
	if len(status.Problems) > 0 && status.Revision == b.Spec.Revision {
		observed.Problem = text.Line(status.Problems[0].Reason, 64)
	}
	return observed
}

// StateOf reads the State that is stored on an object. A State that doesn't decode counts as empty.
func StateOf(obj metav1.Object) State {
	var state State
	if json.Unmarshal([]byte(obj.GetAnnotations()[stateAnnotation]), &state) != nil {
		return State{}
	}
	return state
}

// StoreOn writes the State to an object, where StateOf finds it.
func (s State) StoreOn(obj *metav1.ObjectMeta) error {
	data, err := json.Marshal(s)
	metav1.SetMetaDataAnnotation(obj, stateAnnotation, string(data))
	return err
}
