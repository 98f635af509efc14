package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// BundleStatus is bundle state: what the agent sees of one Bundle on its cluster.
type BundleStatus struct {
	// ObservedGeneration is the generation that this report answers.
	// +optional
	// +kubebuilder:validation:Minimum=0
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Revision is the one that updatedReplicas counts.
	// +optional
	// +kubebuilder:validation:MaxLength=32
	Revision string `json:"revision,omitempty"`

	// Ready is true when every object is applied, and the pods are exactly the share, all current
	// and ready. For a Bundle with no objects, it is true when every pod is ready or has succeeded.
	// +optional
	Ready bool `json:"ready"`

	// ProvenRevision is the last revision that was ready here. The agent sets it to revision in a
	// report with ready true and at least one pod, and repeats it in every other report.
	// +optional
	// +kubebuilder:validation:MaxLength=32
	ProvenRevision string `json:"provenRevision,omitempty"`

	// Removed confirms spec.remove: the objects and their pods are gone.
	// +optional
	Removed bool `json:"removed,omitempty"`

	// Held is set when the agent holds an order from another history, as after a restore of the
	// hub. The rest of this status then describes that order, and the agent changes nothing.
	// +optional
	Held *HeldOrder `json:"held,omitempty"`

	// ResourceCount counts the pods and services observed.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2000000
	ResourceCount int32 `json:"resourceCount"`

	// Replicas counts the pods observed. A workload's pods that are stopping or have ended don't count.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	Replicas int32 `json:"replicas"`

	// ReadyReplicas counts the ready ones.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	ReadyReplicas int32 `json:"readyReplicas"`

	// UpdatedReplicas counts those of this revision.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	UpdatedReplicas int32 `json:"updatedReplicas"`

	// ScheduledReplicas counts those of replicas, of any revision, that have a node.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	ScheduledReplicas int32 `json:"scheduledReplicas,omitempty"`

	// UnschedulableReplicas counts what the cluster has no room for: those of replicas whose
	// PodScheduled condition is False with reason Unschedulable, plus, while a ResourceQuota refuses
	// pods, as many as replicas is short of the share.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	UnschedulableReplicas int32 `json:"unschedulableReplicas,omitempty"`

	// ReadySpan is set for a StatefulSet: one more than the highest ordinal among the ready pods, or
	// 0 with none. Lowering the share to it stops no ready pod.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	ReadySpan int32 `json:"readySpan,omitempty"`

	// UnhealthyObjects counts a ManifestWorkload's objects, other than the divided one, that aren't
	// known to be applied and healthy. While there is one, no replica here replaces another in a move.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	UnhealthyObjects int32 `json:"unhealthyObjects,omitempty"`

	// KeptObjects lists up to 20 objects that the workload no longer has here, and that the agent
	// never deletes, such as volume claims.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	KeptObjects []ObjectReference `json:"keptObjects,omitempty"`

	// Resources lists the objects that the agent has applied.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	Resources []AppliedResource `json:"resources,omitempty"`

	// PodStatuses sums up at most 20 pods, troubled first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	PodStatuses []PodSummary `json:"podStatuses,omitempty"`

	// ServiceStatuses sums up at most 20 services, troubled first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	ServiceStatuses []ServiceSummary `json:"serviceStatuses,omitempty"`

	// Problems says why pods aren't ready, grouped by reason, commonest first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	Problems []Problem `json:"problems,omitempty"`
}

// HeldOrder describes what an agent runs when that didn't come from this Bundle.
type HeldOrder struct {
	// Token identifies the order. The hub answers by repeating it in spec.supersedes.
	// +kubebuilder:validation:MaxLength=64
	Token string `json:"token"`

	// Replicas is the share that it runs.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100000
	Replicas int32 `json:"replicas"`

	// Form is the one that it runs in.
	// +optional
	Form Form `json:"form,omitempty"`

	// IssuedAt is when the hub issued it.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self > timestamp('1970-01-01T00:00:00Z')",message="must be after 1970"
	IssuedAt metav1.MicroTime `json:"issuedAt,omitzero"`
}

// AppliedResource is an object on a spoke.
type AppliedResource struct {
	// APIVersion is its group and version.
	// +kubebuilder:validation:MaxLength=317
	APIVersion string `json:"apiVersion"`
	// Kind is its kind.
	// +kubebuilder:validation:MaxLength=64
	Kind string `json:"kind"`
	// Name is its name.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// UID is its UID on the spoke.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	UID types.UID `json:"uid"`
}

// PodSummary is one pod in a few fields.
type PodSummary struct {
	// Name is the pod's.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// Ready is the pod's Ready condition.
	Ready bool `json:"ready"`

	// Phase is the pod's phase, or Terminating.
	// +optional
	// +kubebuilder:validation:MaxLength=16
	Phase string `json:"phase,omitempty"`

	// Node is where it runs.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Node string `json:"node,omitempty"`

	// Restarts adds up its containers' restarts.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Restarts int32 `json:"restarts,omitempty"`

	// Reason names its problem, if it has one.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	Reason string `json:"reason,omitempty"`

	// Message gives the problem's details.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	Message string `json:"message,omitempty"`
}

// ServiceSummary is one Service in a few fields.
type ServiceSummary struct {
	// Name is the Service's.
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`

	// Ready is false for a load balancer that has no address yet.
	Ready bool `json:"ready"`

	// Type is the Service's.
	// +optional
	// +kubebuilder:validation:MaxLength=16
	Type string `json:"type,omitempty"`

	// Address is its load balancer's address, else its external name, else its cluster IP.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Address string `json:"address,omitempty"`

	// Ports lists its ports, as in "80/TCP,443/TCP".
	// +optional
	// +kubebuilder:validation:MaxLength=128
	Ports string `json:"ports,omitempty"`
}
