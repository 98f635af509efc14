package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
)

func init() { register(&ManifestWorkload{}, &ManifestWorkloadList{}) }

// ManifestWorkloadKind is the kind of a ManifestWorkload, as a WorkloadReference gives it.
const ManifestWorkloadKind = "ManifestWorkload"

// ManifestWorkload runs any set of Kubernetes objects across the fleet, such as a Helm chart's
// output. The replicas of one Deployment or StatefulSet are divided among the clusters, and each
// cluster with a share gets all the other objects. "kubectl flotilla wrap" writes one from manifests.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=flotilla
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

	// +required
	Spec ManifestWorkloadSpec `json:"spec"`
	// Status is what the live clusters report.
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

// ManifestWorkloadSpec says which objects to apply, how many replicas to run and where.
//
// +kubebuilder:validation:XValidation:rule="has(self.divide) || self.replicas <= 1",fieldPath=".replicas",message="must be 0 or 1 without spec.divide, since every selected cluster then gets one copy"
// +kubebuilder:validation:XValidation:rule="has(self.divide) == has(oldSelf.divide) || oldSelf.replicas == 0",fieldPath=".divide",message="can be added or removed only while replicas is 0: that changes what a share means on every cluster at once, so no rollout could stage it"
type ManifestWorkloadSpec struct {
	ManifestWorkloadFields `json:",inline"`

	// Replicas is the number of the divided object's pods in the whole fleet, or on each cluster
	// under strategy Duplicated. Without divide it is 1 for a copy on every selected cluster, or 0 for none.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100000
	Replicas *int32 `json:"replicas,omitempty"`

	// Volumes is required once an object is or makes a volume claim, because a move carries no data.
	// Under Pinned, shares never move, spill or fail over, and they block a drain. Under Disposable
	// they move, and start with empty volumes.
	// +optional
	Volumes VolumePolicy `json:"volumes,omitempty"`

	FleetSpec `json:",inline"`
}

// ManifestWorkloadFields are a ManifestWorkload's own fields: those that make up a revision.
// Overrides may patch only objects.
type ManifestWorkloadFields struct {
	// Divide is the key of the one Deployment or StatefulSet whose replicas are divided among the
	// clusters. Without it, every selected cluster gets one copy of the objects, and counts as one replica.
	// It can be added or removed only while replicas is 0.
	// +optional
	// +kubebuilder:validation:MaxLength=270
	// +kubebuilder:validation:Pattern=`^(deployment|statefulset)\.apps/.+$`
	Divide string `json:"divide,omitempty"`

	// Objects are applied as written, in this namespace, on each cluster that has a share. Each is keyed
	// as "kubectl get -o name" prints it, such as deployment.apps/web or service/web. They may take
	// 512 KiB in all. A Secret can't be among them: list it under secrets.
	// +required
	// +kubebuilder:validation:MinProperties=1
	// +kubebuilder:validation:MaxProperties=128
	Objects map[string]runtime.RawExtension `json:"objects"`

	// Secrets names Secrets in this namespace that go to each cluster under the same names. Each
	// must have the label flotilla.dev/propagate: "true".
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Secrets []string `json:"secrets,omitempty"`
}

// VolumePolicy says whether a workload that has volume claims may move between clusters.
//
// +kubebuilder:validation:Enum=Pinned;Disposable
type VolumePolicy string

const (
	// VolumesPinned keeps each share on the cluster that has its data.
	VolumesPinned VolumePolicy = "Pinned"
	// VolumesDisposable lets shares move, and leave their data behind.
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
