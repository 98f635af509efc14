package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
)

func init() { register(&ManifestWorkload{}, &ManifestWorkloadList{}) }

// ManifestWorkloadKind is the value of WorkloadReference.Kind for a ManifestWorkload.
const ManifestWorkloadKind = "ManifestWorkload"

// ManifestWorkload runs any set of Kubernetes objects across clusters, such as
// the output of a Helm chart. The replicas of one Deployment or StatefulSet
// are divided among the clusters. Each cluster that is assigned replicas also
// gets all the other objects. "kubectl flotilla wrap" generates a
// ManifestWorkload from manifests.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=flotilla,shortName=flmw
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.replicas,selectorpath=.status.selector
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="metadata.name must be at most 63 characters"
// +kubebuilder:printcolumn:name="Desired",type=integer,JSONPath=`.status.desiredReplicas`
// +kubebuilder:printcolumn:name="Ready",type=integer,JSONPath=`.status.readyReplicas`
// +kubebuilder:printcolumn:name="Up-to-date",type=integer,JSONPath=`.status.updatedReplicas`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Divides",type=string,JSONPath=`.spec.divide`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
type ManifestWorkload struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec defines the objects to apply, the number of replicas and the clusters
	// to run them on.
	// +required
	Spec ManifestWorkloadSpec `json:"spec"`
	// Status is the observed state of the workload across all clusters. Pods on
	// silent clusters, which have stopped sending heartbeats, are not counted.
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	// +structType=atomic
	Status FleetStatus `json:"status,omitzero"`
}

// Count implements Workload.
func (w *ManifestWorkload) Count() int32 { return ptr.Deref(w.Spec.Replicas, 1) }

// FleetSpec implements Workload.
func (w *ManifestWorkload) FleetSpec() *FleetSpec { return &w.Spec.FleetSpec }

// FleetStatus implements Workload.
func (w *ManifestWorkload) FleetStatus() *FleetStatus { return &w.Status }

// ManifestWorkloadSpec is the desired state of a ManifestWorkload.
//
// +kubebuilder:validation:XValidation:rule="has(self.divide) || self.replicas <= 1",fieldPath=".replicas",message="must be 0 or 1 without spec.divide, since every selected cluster then gets one copy"
// +kubebuilder:validation:XValidation:rule="has(self.divide) == has(oldSelf.divide) || oldSelf.replicas == 0",fieldPath=".divide",message="can be added or removed only while replicas is 0: that changes what a share means on every cluster at once, so no rollout could stage it"
type ManifestWorkloadSpec struct {
	ManifestWorkloadFields `json:",inline"`

	// Replicas is the total number of pods, across all clusters, of the object
	// named by divide. With placement strategy Duplicated, it is the number on
	// each cluster. If divide is unset, replicas must be 1 (a copy of the objects
	// on every selected cluster) or 0 (no copies). Defaults to 1.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100000
	Replicas *int32 `json:"replicas,omitempty"`

	// Volumes says whether replicas may move between clusters, since their data
	// does not move with them. With Pinned, replicas never move, spill or fail
	// over, and they block a drain of their cluster. With Disposable, replicas
	// move and start with empty volumes. Required if any object is a
	// PersistentVolumeClaim or creates one.
	// +optional
	Volumes VolumePolicy `json:"volumes,omitempty"`

	FleetSpec `json:",inline"`
}

// ManifestWorkloadFields are the fields that are specific to a
// ManifestWorkload. They are part of a revision. Overrides may patch only the
// objects field.
type ManifestWorkloadFields struct {
	// Divide names the Deployment or StatefulSet whose replicas are divided among
	// the clusters, by its key in objects. For example, deployment.apps/web. If
	// unset, every selected cluster gets one copy of the objects and counts as one
	// replica. This field can be added or removed only while replicas is 0.
	// +optional
	// +kubebuilder:validation:MaxLength=270
	// +kubebuilder:validation:Pattern=`^(deployment|statefulset)\.apps/.+$`
	Divide string `json:"divide,omitempty"`

	// Objects are the Kubernetes objects to apply on each cluster that is assigned
	// replicas. They are applied as written, in the workload's namespace. Each key
	// is the object's name as "kubectl get -o name" prints it, such as
	// deployment.apps/web or service/web. The total size is limited to 512 KiB.
	// Secrets are not allowed here: list them in secrets instead.
	// +required
	// +kubebuilder:validation:MinProperties=1
	// +kubebuilder:validation:MaxProperties=128
	Objects map[string]runtime.RawExtension `json:"objects"`

	// Secrets lists the names of Secrets in this namespace to propagate to each
	// cluster, where they keep their names. Each Secret must have the label
	// flotilla.dev/propagate=true.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Secrets []string `json:"secrets,omitempty"`
}

// VolumePolicy says whether a workload that has PersistentVolumeClaims may
// move between clusters.
//
// +kubebuilder:validation:Enum=Pinned;Disposable
type VolumePolicy string

const (
	// VolumesPinned keeps replicas on the cluster that has their data.
	VolumesPinned VolumePolicy = "Pinned"
	// VolumesDisposable lets replicas move to another cluster, without their data.
	VolumesDisposable VolumePolicy = "Disposable"
)

// ManifestWorkloadList is a list of ManifestWorkloads.
//
// +kubebuilder:object:root=true
type ManifestWorkloadList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ManifestWorkload `json:"items"`
}
