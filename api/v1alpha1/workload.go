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

	// Count returns the number of replicas to run.
	Count() int32
	// FleetSpec returns the spec fields that all workload kinds have.
	FleetSpec() *FleetSpec
	// FleetStatus returns the status fields that all workload kinds have.
	FleetStatus() *FleetStatus
}

// FleetSpec contains the spec fields that all workload kinds have.
type FleetSpec struct {
	// Placement selects the clusters to run on, and divides the replicas among
	// them. By default, the replicas are divided evenly among all clusters.
	// +optional
	Placement *Placement `json:"placement,omitempty"`

	// Rollout controls how a change is rolled out across clusters. By default, 25%
	// of the clusters update at a time, and the rollout halts if a cluster is not
	// ready within 10 minutes.
	// +optional
	Rollout *Rollout `json:"rollout,omitempty"`

	// Overrides patch the spec for some clusters, for example to use a different
	// image registry in one region. All overrides that match a cluster are
	// applied, in order.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Overrides []Override `json:"overrides,omitempty"`

	// RestartedAt is when a restart was last requested. Any change to it makes a
	// new revision, whose rollout replaces the pods. It is not a schedule: a time
	// in the future acts at once. "kubectl flotilla rollout restart" sets it.
	// Leave it out of manifests, so that applying one restarts nothing.
	// +optional
	RestartedAt *metav1.Time `json:"restartedAt,omitempty"`
}

// ClusterMatch selects RemoteClusters. If both fields are set, a cluster must
// match both. If neither is set, all clusters match.
type ClusterMatch struct {
	// ClusterSelector is a label query over RemoteClusters. If clusterNames is
	// also set, a cluster must match both. If neither is set, all clusters match.
	// +optional
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`

	// ClusterNames selects RemoteClusters by name. If clusterSelector is also set,
	// a cluster must match both.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1024
	// +kubebuilder:validation:items:MaxLength=46
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	ClusterNames []string `json:"clusterNames,omitempty"`
}

// Override patches a workload's spec for the matching clusters.
type Override struct {
	ClusterMatch `json:",inline"`

	// Patch is a strategic merge patch of the workload's spec. For example,
	// {image: us.example.com/runner:1} changes the image of a Runner. It may set
	// only fields that describe what to run: not the number of replicas,
	// placement, rollout or overrides.
	// +required
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Patch runtime.RawExtension `json:"patch"`
}
