package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// LastStage is the name of the implicit last stage, which has the clusters that match no other stage.
const LastStage = "rest"

// FailurePolicy is what a rollout does when it fails.
//
// +kubebuilder:validation:Enum=Halt;Rollback
type FailurePolicy string

const (
	// FailureHalt stops updating clusters.
	FailureHalt FailurePolicy = "Halt"
	// FailureRollback returns every cluster to the last good revision.
	FailureRollback FailurePolicy = "Rollback"
)

// Rollout controls how a new revision of a workload is rolled out across
// clusters.
type Rollout struct {
	// MaxConcurrent is the maximum number of clusters that update at the same
	// time. It is a number (such as 2) or a percentage of the clusters that have
	// replicas, rounded up. A cluster with no replicas is skipped, and does not
	// count towards the limit. Defaults to 25%.
	// +optional
	// +kubebuilder:default="25%"
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 && self <= 100000 : self.matches('^(100|[1-9][0-9]?)%$')",message="must be a number from 1 to 100000, or a percentage from 1% to 100%"
	MaxConcurrent *intstr.IntOrString `json:"maxConcurrent,omitempty"`

	// ProgressDeadlineSeconds is how long each cluster may go without progress on
	// the new revision. Each new pod that turns ready restarts it. After that, the
	// rollout fails and onFailure applies. It also fails if a cluster that was ready
	// still crashes this long after its first crash. Defaults to 600.
	// +optional
	// +kubebuilder:default=600
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=604800
	ProgressDeadlineSeconds int32 `json:"progressDeadlineSeconds,omitempty"`

	// OnFailure is what happens when the rollout fails. Halt stops updating
	// clusters. Rollback returns all clusters to the last revision that completed
	// its rollout, and does not change the workload's spec. Defaults to Halt.
	// +optional
	// +kubebuilder:default=Halt
	OnFailure FailurePolicy `json:"onFailure,omitempty"`

	// Paused keeps every cluster on the revision that it has. Replicas are still
	// scaled and moved between clusters. Resuming restarts the progress deadline,
	// and retries a failed revision. Defaults to false.
	// +optional
	// +kubebuilder:default=false
	Paused bool `json:"paused,omitempty"`

	// Stages are groups of clusters that are updated in order, such as a canary
	// cluster and then one region. A cluster belongs to the first stage that
	// matches it. Clusters that match no stage are updated last, in a stage named
	// "rest".
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a.name == b.name))",message="stage names must differ"
	Stages []Stage `json:"stages,omitempty"`
}

// Stage is a group of clusters that is updated before the next stage starts.
type Stage struct {
	// Name identifies the stage in the status and in approvals.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +kubebuilder:validation:XValidation:rule="self != 'rest'",message="rest is the name of the last stage, which holds the clusters in no other"
	Name string `json:"name"`

	ClusterMatch `json:",inline"`

	// SoakSeconds is how long the stage's clusters must stay ready on the new
	// revision before the next stage starts. Defaults to 0.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2592000
	SoakSeconds int32 `json:"soakSeconds,omitempty"`

	// RequireApproval makes the rollout wait before this stage until someone runs
	// "kubectl flotilla rollout approve". Defaults to false.
	// +optional
	RequireApproval bool `json:"requireApproval,omitempty"`
}

// RolloutPhase is the state of a rollout, or of one of its stages.
type RolloutPhase string

const (
	// RolloutPending means that the rollout hasn't reached the stage.
	RolloutPending RolloutPhase = "Pending"
	// RolloutProgressing means that clusters are updating.
	RolloutProgressing RolloutPhase = "Progressing"
	// RolloutSoaking means that the stage's clusters are ready, and must stay ready for soakSeconds.
	RolloutSoaking RolloutPhase = "Soaking"
	// RolloutAwaitingApproval means that the stage is waiting for the annotation flotilla.dev/approve.
	RolloutAwaitingApproval RolloutPhase = "AwaitingApproval"
	// RolloutPaused means that spec.rollout.paused holds the rollout.
	RolloutPaused RolloutPhase = "Paused"
	// RolloutHalted means that the rollout has failed, or that no cluster can run its revision. No more
	// clusters are updated.
	RolloutHalted RolloutPhase = "Halted"
	// RolloutRolledBack means that the rollout has failed, so all clusters are assigned the last good revision.
	RolloutRolledBack RolloutPhase = "RolledBack"
	// RolloutComplete means that every cluster is updated, except silent clusters, which update when they
	// reconnect.
	RolloutComplete RolloutPhase = "Complete"
)

// RolloutStatus is the progress of the current revision's rollout.
type RolloutStatus struct {
	// Phase is Progressing, Soaking, AwaitingApproval, Paused, Halted, RolledBack
	// or Complete.
	Phase RolloutPhase `json:"phase"`

	// Stage is the name of the current stage.
	// +optional
	Stage string `json:"stage,omitempty"`

	// Message explains what the rollout is waiting for, and what you can do about
	// it.
	// +optional
	Message string `json:"message,omitempty"`

	// LastGoodRevision is the ID of the last revision that completed every stage.
	// Clusters that the rollout has not reached yet are assigned this revision.
	// +optional
	LastGoodRevision string `json:"lastGoodRevision,omitempty"`

	// Deadline is the time when the rollout fails, unless the cluster that has
	// gone longest without progress makes some.
	// +optional
	Deadline *metav1.Time `json:"deadline,omitempty"`

	// Stages is the progress of each stage, in order. The stage "rest" is omitted
	// if none of its clusters has replicas.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=17
	Stages []StageStatus `json:"stages,omitempty"`
}

// StageStatus is the progress of the rollout in one stage.
type StageStatus struct {
	// Name is the name of the stage.
	Name string `json:"name"`

	// Phase is Pending if the rollout has not reached this stage. Otherwise it is
	// one of the values of the rollout's phase.
	Phase RolloutPhase `json:"phase"`

	// Clusters is the number of clusters in the stage that have replicas.
	Clusters int32 `json:"clusters"`

	// Done is the number of clusters that are ready on the new revision.
	Done int32 `json:"done"`

	// Updating is the number of clusters that have the new revision but are not
	// ready yet.
	// +optional
	Updating int32 `json:"updating,omitempty"`

	// Skipped is the number of silent clusters that the rollout does not wait for.
	// +optional
	Skipped int32 `json:"skipped,omitempty"`

	// SoakEnds is the time when the stage's soakSeconds will have passed, if its
	// clusters stay ready.
	// +optional
	SoakEnds *metav1.Time `json:"soakEnds,omitempty"`
}
