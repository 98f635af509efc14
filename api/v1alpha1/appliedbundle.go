package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func init() { register(&AppliedBundle{}, &AppliedBundleList{}) }

// AppliedBundle is an agent's own copy of a Bundle. With it, the agent repairs drift while the hub
// is out of reach. Deleting one stops no pod.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=flotilla
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Kind",type=string,JSONPath=`.spec.workload.kind`
// +kubebuilder:printcolumn:name="In",type=string,JSONPath=`.spec.workload.namespace`
// +kubebuilder:printcolumn:name="Workload",type=string,JSONPath=`.spec.workload.name`
// +kubebuilder:printcolumn:name="Share",type=integer,JSONPath=`.spec.replicas`
// +kubebuilder:printcolumn:name="Revision",type=string,JSONPath=`.spec.revision`
// +kubebuilder:printcolumn:name="Remove",type=boolean,JSONPath=`.spec.remove`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type AppliedBundle struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	// +structType=atomic
	Spec AppliedBundleSpec `json:"spec"`
	// Status is kept only for a ManifestWorkload.
	// +optional
	// +structType=atomic
	Status AppliedBundleStatus `json:"status,omitzero"`
}

// AppliedBundleSpec is the last order that the agent accepted.
type AppliedBundleSpec struct {
	// Source is the Bundle that it was copied from.
	Source BundleSource `json:"source"`

	BundleSpec `json:",inline"`
}

// BundleSource identifies one version of one Bundle.
type BundleSource struct {
	// UID is the Bundle's.
	UID types.UID `json:"uid"`
	// Generation is the Bundle's at the time.
	Generation int64 `json:"generation"`
}

// AppliedBundleStatus is what an agent must remember of a ManifestWorkload across restarts.
type AppliedBundleStatus struct {
	// Inventory lists every object that may exist on the spoke for this workload. The agent records
	// an object before it creates it, and drops the entry once the object is gone.
	// +optional
	// +listType=atomic
	Inventory []InventoryEntry `json:"inventory,omitempty"`

	// SuggestedGrant is set while the problem Forbidden lasts. It holds RBAC manifests with the rights
	// that the applier lacks, for the spoke's owner to review and apply.
	// +optional
	SuggestedGrant string `json:"suggestedGrant,omitempty"`
}

// InventoryEntry is one object that an agent has applied, or is about to apply.
type InventoryEntry struct {
	ObjectReference `json:",inline"`

	// Divided is true if the object's replicas are the share, or were when it was last applied.
	// +optional
	Divided bool `json:"divided,omitempty"`

	// Run is set for a Job that has been created.
	// +optional
	Run *JobRun `json:"run,omitempty"`
}

// JobRun records that a Job was started, so that it isn't run again after it has been cleaned up.
type JobRun struct {
	// Hash identifies the Job's content.
	Hash string `json:"hash"`

	// Finished is true once the agent has seen the Job complete or fail.
	// +optional
	Finished bool `json:"finished,omitempty"`

	// Failure says why the Job failed, if it did.
	// +optional
	Failure string `json:"failure,omitempty"`
}

// AppliedBundleList is a list of AppliedBundles.
//
// +kubebuilder:object:root=true
type AppliedBundleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []AppliedBundle `json:"items"`
}
