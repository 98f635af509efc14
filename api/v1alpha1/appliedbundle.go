package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func init() { register(&AppliedBundle{}, &AppliedBundleList{}) }

// AppliedBundle is the agent's copy of a Bundle, stored on the spoke. The
// agent uses it to repair drift even while the hub is unreachable. Deleting an
// AppliedBundle does not stop any pods.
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

	// Spec is the last Bundle spec that the agent accepted from the hub.
	// +required
	// +structType=atomic
	Spec AppliedBundleSpec `json:"spec"`
	// Status records the objects that the agent has applied. It is set only for a
	// ManifestWorkload.
	// +optional
	// +structType=atomic
	Status AppliedBundleStatus `json:"status,omitzero"`
}

// AppliedBundleSpec is a copy of a Bundle's spec, with a reference to that
// Bundle.
type AppliedBundleSpec struct {
	// Source identifies the Bundle, and the generation, that this spec was copied
	// from.
	Source BundleSource `json:"source"`

	BundleSpec `json:",inline"`
}

// BundleSource identifies one generation of a Bundle.
type BundleSource struct {
	// UID is the UID of the Bundle.
	UID types.UID `json:"uid"`
	// Generation is the Bundle's metadata.generation when its spec was copied.
	Generation int64 `json:"generation"`
}

// AppliedBundleStatus is the state that the agent keeps for a ManifestWorkload
// across restarts.
type AppliedBundleStatus struct {
	// Inventory lists every object that may exist on the spoke for this workload.
	// The agent adds an entry before it creates the object, and removes the entry
	// after the object is gone.
	// +optional
	// +listType=atomic
	Inventory []InventoryEntry `json:"inventory,omitempty"`

	// SuggestedGrant contains RBAC manifests that grant the permissions which the
	// applier lacks. The applier is the service account that the agent
	// impersonates to apply this workload. The spoke's owner can review and apply
	// the manifests. Set only while the workload has the problem Forbidden.
	// +optional
	SuggestedGrant string `json:"suggestedGrant,omitempty"`
}

// InventoryEntry is an object that the agent has applied, or is about to
// apply.
type InventoryEntry struct {
	ObjectReference `json:",inline"`

	// Divided is true if this is the object named by the ManifestWorkload's
	// spec.divide, or was when it was last applied.
	// +optional
	Divided bool `json:"divided,omitempty"`

	// Run records the run of a Job. Set only for a Job that has been created.
	// +optional
	Run *JobRun `json:"run,omitempty"`
}

// JobRun records that a Job was started, so that the agent does not run the
// Job again after it has been cleaned up.
type JobRun struct {
	// Hash is a hash of the Job's content.
	Hash string `json:"hash"`

	// Finished is true once the agent has seen the Job complete or fail.
	// +optional
	Finished bool `json:"finished,omitempty"`

	// Failure is the reason that the Job failed. Empty if it has not failed.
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
