package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Workload is an object whose replicas the hub divides among clusters.
//
// +kubebuilder:object:generate=false
type Workload interface {
	metav1.Object
	runtime.Object

	// Count is the number of replicas to run.
	Count() int32
	// FleetSpec is the part of the spec that every kind shares.
	FleetSpec() *FleetSpec
	// FleetStatus is the part of the status that every kind shares.
	FleetStatus() *FleetStatus
}

// FleetSpec is the part of a spec that every workload kind shares.
type FleetSpec struct {
	// Placement chooses the clusters and divides the replicas among them.
	// Without it, they are divided evenly among all clusters.
	// +optional
	Placement *Placement `json:"placement,omitempty"`

	// Rollout says how a change spreads over the fleet. Without it, a quarter of the clusters
	// update at a time, and the rollout halts at one that isn't ready within ten minutes.
	// +optional
	Rollout *Rollout `json:"rollout,omitempty"`

	// Overrides change the kind's own fields on some clusters. Every one that matches applies, in order.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Overrides []Override `json:"overrides,omitempty"`
}

// ClusterMatch picks RemoteClusters. A cluster must pass both fields; one that is absent passes all.
type ClusterMatch struct {
	// ClusterSelector picks clusters by their labels.
	// +optional
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`

	// ClusterNames picks clusters by name.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1024
	// +kubebuilder:validation:items:MaxLength=46
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	ClusterNames []string `json:"clusterNames,omitempty"`
}

// Override patches a workload for some clusters.
type Override struct {
	ClusterMatch `json:",inline"`

	// Patch is a strategic merge patch on the kind's own fields. It can't change the count.
	// +required
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Patch runtime.RawExtension `json:"patch"`
}
