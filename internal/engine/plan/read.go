package plan

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// memoryAnnotation holds the Memory, on the workload's newest ControllerRevision.
const memoryAnnotation = "flotilla.dev/memory"

// ObservedShareOf reads a Bundle. Its status is untrusted.
func ObservedShareOf(b *v1alpha1.Bundle) ObservedShare {
	status := &b.Status
	c := ObservedShare{
		Assignment:   Assignment{Replicas: b.Spec.Replicas, Revision: b.Spec.Revision, Replaced: b.Spec.Replaced},
		Proven:       status.ProvenRevision,
		Acknowledged: protocol.Acknowledged(b),
		Done:         status.Ready && status.Revision == b.Spec.Revision,
		Ready:        min(status.ReadyReplicas, status.Replicas), ReadySpan: status.ReadySpan,
		Scheduled: status.ScheduledReplicas, Unschedulable: status.UnschedulableReplicas, Unhealthy: status.UnhealthyObjects > 0,
	}
	if held := protocol.UnacknowledgedSpec(b); held != nil {
		// The agent runs an order from another history, and the report is about that one.
		c.Replicas = held.Replicas
		if b.Spec.Remove {
			c.Revision = ""
		}
	}
	if len(status.Problems) > 0 && status.Revision == b.Spec.Revision {
		c.Problem = text.Line(status.Problems[0].Reason, 64)
	}
	return c
}

// StateOf reads the Memory stored on an object. One that doesn't decode is forgotten.
func StateOf(obj metav1.Object) State {
	var m State
	if json.Unmarshal([]byte(obj.GetAnnotations()[memoryAnnotation]), &m) != nil {
		return State{}
	}
	return m
}

// StoreOn puts m where MemoryOf finds it.
func (m State) StoreOn(obj *metav1.ObjectMeta) error {
	data, err := json.Marshal(m)
	metav1.SetMetaDataAnnotation(obj, memoryAnnotation, string(data))
	return err
}
