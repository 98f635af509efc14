package engine

import (
	"encoding/json"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// rolloutsAnnotation holds a revision's RolloutRecords, on its ControllerRevision.
const rolloutsAnnotation = "flotilla.dev/rollouts"

// A tenant chooses the cause and causes the entries, and the hub caches them all.
const (
	maxRollouts  = 10
	maxApprovals = 32
	maxRollbacks = 4
	maxCause     = 512
)

// RolloutRecord is one period in which a revision was the current one.
type RolloutRecord struct {
	// Started is when the hub first saw the revision in the spec, or saw it there again.
	Started     metav1.Time `json:"started"`
	ChangeCause string      `json:"changeCause,omitempty"`
	Approvals   []Approval  `json:"approvals,omitempty"`
	Rollbacks   []Rollback  `json:"rollbacks,omitempty"`
}

// Rollback is when the hub returned the clusters to the last good revision by itself.
type Rollback struct {
	Time       metav1.Time `json:"time"`
	ToRevision string      `json:"toRevision"`
	// Cluster is where the rollout failed, and Reason is the problem there, as far as they are known.
	Cluster string `json:"cluster,omitempty"`
	Reason  string `json:"reason,omitempty"`
	// Retried is when a resume started the rollout again.
	Retried *metav1.Time `json:"retried,omitempty"`
}

// Approval is when the hub accepted the approval of a stage.
type Approval struct {
	Stage string      `json:"stage"`
	Time  metav1.Time `json:"time"`
}

// RolloutRecords are a revision's latest rollouts, oldest first.
type RolloutRecords []RolloutRecord

// RolloutsOf reads at least one record from a stored revision. Release 1 stored none, so the default is the revision's creation.
func RolloutsOf(r *appsv1.ControllerRevision) RolloutRecords {
	var records RolloutRecords
	if json.Unmarshal([]byte(r.Annotations[rolloutsAnnotation]), &records) != nil || len(records) == 0 {
		return RolloutRecords{{Started: r.CreationTimestamp}}
	}
	return records
}

// StoreOn writes the records to an object, where RolloutsOf finds them.
func (r RolloutRecords) StoreOn(obj *metav1.ObjectMeta) error {
	data, err := json.Marshal(r)
	metav1.SetMetaDataAnnotation(obj, rolloutsAnnotation, string(data))
	return err
}

// Rollouts returns the current revision's records after a plan, and whether they differ from the stored ones.
func (s *Snapshot) Rollouts(result *plan.Result, now time.Time) (records RolloutRecords, changed bool) {
	if i := slices.Index(s.History.IDs(), s.Current.ID); i >= 0 {
		records = RolloutsOf(&s.History[i])
	}
	cause := text.Line(s.Workload.GetAnnotations()[v1alpha1.AnnotationChangeCause], maxCause)
	if s.History.Latest() != s.Current.ID {
		records, changed = lastOf(append(records, RolloutRecord{Started: metav1.NewTime(now), ChangeCause: cause}), maxRollouts), true
	}
	latest := &records[len(records)-1]

	// As with a Deployment, the cause may be written after the edit. While the workload is stalled, it describes a refused edit.
	// A cause that is on record already comes from a manifest that was applied again, for example after a restart.
	if cause != "" && cause != latest.ChangeCause && s.Stall == nil && !s.History.hasCause(cause) {
		latest.ChangeCause, changed = cause, true
	}
	if stage := result.ApprovedStage; stage != "" && !slices.ContainsFunc(latest.Approvals, func(a Approval) bool { return a.Stage == stage }) {
		latest.Approvals, changed = lastOf(append(latest.Approvals, Approval{stage, metav1.NewTime(now)}), maxApprovals), true
	}
	return records, s.trackRollback(latest, result, now) || changed
}

// trackRollback records a rollback and the retry that ends it. It reports whether it changed the record.
func (s *Snapshot) trackRollback(record *RolloutRecord, result *plan.Result, now time.Time) bool {
	last, failure := len(record.Rollbacks)-1, result.State.Failure
	switch ongoing := last >= 0 && record.Rollbacks[last].Retried == nil; {
	case ongoing && failure == plan.Failure{}:
		record.Rollbacks[last].Retried = new(metav1.NewTime(now))
	case !ongoing && result.RolledBack && !s.wasRolledBack():
		record.Rollbacks = lastOf(append(record.Rollbacks, Rollback{
			Time: metav1.NewTime(now), ToRevision: result.State.LastGoodRevision, Cluster: failure.Cluster, Reason: failure.Cause,
		}), maxRollbacks)
	default:
		return false
	}
	return true
}

// wasRolledBack reports whether the rollback is older than this plan. If it has no record, as after release 1, its time is unknown.
func (s *Snapshot) wasRolledBack() bool {
	status := s.Workload.FleetStatus().Rollout
	return s.state.Failure != plan.Failure{} && status != nil && status.Phase == v1alpha1.RolloutRolledBack
}

func (h History) hasCause(cause string) bool {
	for i := range h {
		if slices.ContainsFunc(RolloutsOf(&h[i]), func(r RolloutRecord) bool { return r.ChangeCause == cause }) {
			return true
		}
	}
	return false
}

func lastOf[T any](items []T, n int) []T { return items[max(0, len(items)-n):] }
