package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

func init() { register(&ResourceBundleState{}, &ResourceBundleStateList{}) }

// ResourceBundleState watches any pods and services of its namespace across the fleet. It changes
// nothing on the spokes.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=flotilla
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="metadata.name must be at most 63 characters"
// +kubebuilder:printcolumn:name="Ready",type=boolean,JSONPath=`.status.ready`
// +kubebuilder:printcolumn:name="Pods",type=integer,JSONPath=`.status.podCount`
// +kubebuilder:printcolumn:name="Ready pods",type=integer,JSONPath=`.status.readyPodCount`
// +kubebuilder:printcolumn:name="Services",type=integer,JSONPath=`.status.serviceCount`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ResourceBundleState struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec ResourceBundleStateSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	// +structType=atomic
	Status ResourceBundleStateStatus `json:"status,omitzero"`
}

// ResourceBundleStateSpec says what to watch, and where.
type ResourceBundleStateSpec struct {
	// Selector matches pods and services by their labels. An empty one matches all in the namespace.
	// +required
	Selector metav1.LabelSelector `json:"selector"`

	// ClusterSelector picks clusters by their labels. Without it, all are watched.
	// +optional
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`
}

// ResourceBundleStateStatus is what matches on the live clusters.
type ResourceBundleStateStatus struct {
	// ObservedGeneration is the generation that this status describes, or -1 until the hub has seen one.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration"`

	// Ready is true when something matches, every pod is ready or has succeeded, and no selected
	// cluster is silent.
	// +optional
	Ready bool `json:"ready"`

	// ResourceCount counts the matching pods and services.
	// +optional
	ResourceCount int32 `json:"resourceCount"`

	// PodCount counts the matching pods.
	// +optional
	PodCount int32 `json:"podCount"`

	// ReadyPodCount counts those that are ready or have succeeded.
	// +optional
	ReadyPodCount int32 `json:"readyPodCount"`

	// ServiceCount counts the matching services.
	// +optional
	ServiceCount int32 `json:"serviceCount"`

	// Truncated is true when a list below leaves something out. The counts stay exact.
	// +optional
	Truncated bool `json:"truncated,omitempty"`

	// Clusters has a row for each selected cluster, troubled first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	Clusters []ClusterState `json:"clusters,omitempty"`

	// PodStatuses sums up at most 20 pods, troubled first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	PodStatuses []ClusterPod `json:"podStatuses,omitempty"`

	// ServiceStatuses sums up at most 20 services, troubled first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	ServiceStatuses []ClusterService `json:"serviceStatuses,omitempty"`

	// Problems says why pods aren't ready, grouped by cluster and reason, commonest first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	Problems []ClusterProblem `json:"problems,omitempty"`

	// Conditions are Ready, Reconciling and Stalled.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ReasonNothingMatches is on a ResourceBundleState whose selector matches no pod or service.
const ReasonNothingMatches = "NothingMatches"

// ClusterState is what matches on one cluster.
type ClusterState struct {
	// Name is the RemoteCluster's.
	Name string `json:"name"`
	// PodCount counts its matching pods. It is 0 while the cluster is silent.
	PodCount int32 `json:"podCount"`
	// ReadyPodCount counts those that are ready or have succeeded.
	ReadyPodCount int32 `json:"readyPodCount"`
	// ServiceCount counts its matching services.
	ServiceCount int32 `json:"serviceCount"`
	// State is Progressing, Ready, Failing or Silent.
	State ShareState `json:"state"`
}

// ClusterPod is a pod on one cluster.
type ClusterPod struct {
	// Cluster is the RemoteCluster's name.
	Cluster string `json:"cluster"`

	PodSummary `json:",inline"`
}

// ClusterService is a Service on one cluster.
type ClusterService struct {
	// Cluster is the RemoteCluster's name.
	Cluster string `json:"cluster"`

	ServiceSummary `json:",inline"`
}

// ResourceBundleStateList is a list of ResourceBundleStates.
//
// +kubebuilder:object:root=true
type ResourceBundleStateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ResourceBundleState `json:"items"`
}
