package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// LastStage names the stage of the clusters that no other stage matches.
const LastStage = "rest"

// FailurePolicy is what a rollout does once it has passed its deadline.
//
// +kubebuilder:validation:Enum=Halt;Rollback
type FailurePolicy string

const (
	// FailureHalt updates no further cluster.
	FailureHalt FailurePolicy = "Halt"
	// FailureRollback returns every cluster to the last good revision.
	FailureRollback FailurePolicy = "Rollback"
)

// Rollout says how a new revision spreads over the fleet.
type Rollout struct {
	// MaxConcurrent is how many clusters update at once: a number, or a percentage of those with a
	// share, which is rounded up.
	// +optional
	// +kubebuilder:default="25%"
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 && self <= 100000 : self.matches('^(100|[1-9][0-9]?)%$')",message="must be a number from 1 to 100000, or a percentage from 1% to 100%"
	MaxConcurrent *intstr.IntOrString `json:"maxConcurrent,omitempty"`

	// ProgressDeadlineSeconds is how long one cluster may take to turn ready on the new revision.
	// +optional
	// +kubebuilder:default=600
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=604800
	ProgressDeadlineSeconds int32 `json:"progressDeadlineSeconds,omitempty"`

	// OnFailure applies past the deadline. Halt updates no further cluster. Rollback returns the
	// clusters to the last good revision, and leaves this spec as it is.
	// +optional
	// +kubebuilder:default=Halt
	OnFailure FailurePolicy `json:"onFailure,omitempty"`

	// Paused keeps every cluster on its revision. Scaling and moves go on. Resuming starts the
	// deadline afresh, and tries a failed revision again.
	// +optional
	// +kubebuilder:default=false
	Paused bool `json:"paused,omitempty"`

	// Stages are updated in order. A cluster belongs to the first that matches it; those in none go
	// last, as stage "rest".
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a.name == b.name))",message="stage names must differ"
	Stages []Stage `json:"stages,omitempty"`
}

// Stage is a group of clusters that is updated before the next.
type Stage struct {
	// Name identifies the stage in status and approvals.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +kubebuilder:validation:XValidation:rule="self != 'rest'",message="rest is the name of the last stage, which holds the clusters in no other"
	Name string `json:"name"`

	ClusterMatch `json:",inline"`

	// SoakSeconds is how long the stage's clusters must stay ready on the new revision before the
	// next stage starts.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2592000
	SoakSeconds int32 `json:"soakSeconds,omitempty"`

	// RequireApproval makes the stage wait, before it starts, for "kubectl flotilla rollout approve".
	// +optional
	RequireApproval bool `json:"requireApproval,omitempty"`
}

// RolloutPhase is the state of a rollout, or of one of its stages.
type RolloutPhase string

const (
	// RolloutPending is a stage that the rollout hasn't reached.
	RolloutPending RolloutPhase = "Pending"
	// RolloutProgressing means that clusters are updating.
	RolloutProgressing RolloutPhase = "Progressing"
	// RolloutSoaking means that the stage's clusters are ready, and must stay so for a while.
	RolloutSoaking RolloutPhase = "Soaking"
	// RolloutAwaitingApproval means that the stage needs the approve annotation.
	RolloutAwaitingApproval RolloutPhase = "AwaitingApproval"
	// RolloutPaused means that spec.rollout.paused holds the rollout.
	RolloutPaused RolloutPhase = "Paused"
	// RolloutHalted means that a cluster missed the deadline, and no other is updated.
	RolloutHalted RolloutPhase = "Halted"
	// RolloutRolledBack means that a cluster missed the deadline, and all are sent the last good revision.
	RolloutRolledBack RolloutPhase = "RolledBack"
	// RolloutComplete means that nothing is left to do, bar silent clusters that catch up later.
	RolloutComplete RolloutPhase = "Complete"
)

// RolloutStatus is how far the current revision has come.
type RolloutStatus struct {
	// Phase is Progressing, Soaking, AwaitingApproval, Paused, Halted, RolledBack or Complete.
	Phase RolloutPhase `json:"phase"`

	// Stage names the stage that the rollout is at.
	// +optional
	Stage string `json:"stage,omitempty"`

	// Message says what the rollout waits for, and what to do about it.
	// +optional
	Message string `json:"message,omitempty"`

	// LastGoodRevision is what clusters that the rollout hasn't reached are given.
	// +optional
	LastGoodRevision string `json:"lastGoodRevision,omitempty"`

	// Deadline is when the rollout fails unless the longest-updating cluster has turned ready.
	// +optional
	Deadline *metav1.Time `json:"deadline,omitempty"`

	// Stages lists the stages in order. "rest" is left out while no cluster with a share is in it.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=17
	Stages []StageStatus `json:"stages,omitempty"`
}

// StageStatus is how far the current revision has come in one stage.
type StageStatus struct {
	// Name is the stage's.
	Name string `json:"name"`

	// Phase is Pending, or one of the rollout's phases.
	Phase RolloutPhase `json:"phase"`

	// Clusters counts the stage's clusters that have a share.
	Clusters int32 `json:"clusters"`

	// Done counts those on which the revision is ready.
	Done int32 `json:"done"`

	// Updating counts those that have the revision and aren't ready.
	// +optional
	Updating int32 `json:"updating,omitempty"`

	// Skipped counts the silent ones that the rollout doesn't wait for.
	// +optional
	Skipped int32 `json:"skipped,omitempty"`

	// SoakEnds is when the soak is over, if the clusters stay ready.
	// +optional
	SoakEnds *metav1.Time `json:"soakEnds,omitempty"`
}
