package view

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// States that only the models use. Every other state is the reason of a condition.
const (
	// StateReady means that an object's Ready condition is True.
	StateReady = v1alpha1.ReasonReady
	// StatePending means that the hub hasn't acted on an object's current spec.
	StatePending = "Pending"
	// StateUnreadable means that an object's status doesn't decode.
	StateUnreadable = "Unreadable"
)

// Severity says how much attention a state needs. The most urgent is the lowest, so it sorts first.
type Severity int

const (
	// SeverityError is for a state that someone has to fix. Unrecognized states count as errors.
	SeverityError Severity = iota
	// SeverityUnknown is for a Silent cluster, whose real state the hub doesn't know.
	SeverityUnknown
	// SeverityWaiting is for a state that is expected to pass.
	SeverityWaiting
	// SeverityOK is for a state that needs no attention.
	SeverityOK
)

// SeverityOf classifies the state of a workload, cluster, share or rollout.
func SeverityOf(state string) Severity {
	switch state {
	case StateReady, v1alpha1.ReasonPlaced, StateUpdated, StateBalanced, string(v1alpha1.RolloutComplete), v1alpha1.ReasonWithinQuota:
		return SeverityOK
	case StatePending, v1alpha1.ReasonProgressing, v1alpha1.ReasonMoving, v1alpha1.ReasonRemoving,
		v1alpha1.ReasonNeverJoined, v1alpha1.ReasonNothingMatches, v1alpha1.ReasonAwaitingApproval, v1alpha1.ReasonPaused,
		string(v1alpha1.RolloutSoaking), v1alpha1.ReasonFailedOver, v1alpha1.ReasonSpilled, StateStaying, StateUpdating, StateWaiting:
		return SeverityWaiting
	case v1alpha1.ReasonSilent, v1alpha1.ReasonClusterSilent:
		return SeverityUnknown
	default:
		return SeverityError
	}
}

// CompareStates sorts the most urgent state first.
func CompareStates(a, b string) int { return cmp.Compare(SeverityOf(a), SeverityOf(b)) }

// Warnings say why a model may be incomplete or out of date.
type Warnings []string

// check returns nil only if there are no warnings, total is above zero, and nothing is unready.
func (w Warnings) check(noun string, total int, unready []string) error {
	switch {
	case len(unready) > 0:
		return fmt.Errorf("not ready: %s", text.List(unready))
	case total == 0:
		return fmt.Errorf("there is no %s to check", noun)
	case len(w) > 0:
		return fmt.Errorf("can't tell whether all is ready. %s", w[0])
	}
	return nil
}

// Object is an API object of any kind, with its status and without its spec. An object whose spec
// doesn't decode is the one that most needs explaining, and it can still be shown.
type Object[S any] struct {
	metav1.ObjectMeta `json:"metadata"`

	Status S `json:"status"`
	// Unreadable is the error from decoding the status, which is then zero. read.List sets it.
	Unreadable string `json:"unreadable"`
}

// Health is an object's Ready condition, or Pending if the condition is missing or stale.
type Health struct {
	Ready   bool        `json:"ready"`
	State   string      `json:"state"`
	Message string      `json:"message,omitempty"`
	Since   metav1.Time `json:"since,omitzero"`
}

func healthOf[S any](object Object[S], observedGeneration int64, conditions []metav1.Condition) Health {
	ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady)
	switch {
	case object.Unreadable != "":
		return Health{State: StateUnreadable, Message: "Its status doesn't decode: " + object.Unreadable}
	case object.DeletionTimestamp != nil && (ready == nil || ready.Reason != v1alpha1.ReasonRemoving):
		return Health{State: v1alpha1.ReasonRemoving, Message: "It is being deleted.", Since: *object.DeletionTimestamp}
	case ready == nil:
		return Health{State: StatePending, Message: "The hub hasn't seen it yet.", Since: object.CreationTimestamp}
	case observedGeneration < object.Generation && object.DeletionTimestamp == nil:
		return Health{State: StatePending, Message: "The hub hasn't acted on the latest edit yet."}
	case ready.Status == metav1.ConditionTrue:
		return Health{Ready: true, State: StateReady, Message: ready.Message, Since: ready.LastTransitionTime}
	default:
		return Health{State: ready.Reason, Message: ready.Message, Since: ready.LastTransitionTime}
	}
}
