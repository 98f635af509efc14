package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

func init() { register(&ResourceBundleState{}, &ResourceBundleStateList{}) }

// ResourceBundleState reports on the pods and Services that match a label
// selector, across clusters. It watches the namespace of the same name on each
// cluster, and changes nothing there.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=flotilla,shortName=flrbs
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

	// Spec selects the pods, Services and clusters to watch.
	// +required
	Spec ResourceBundleStateSpec `json:"spec"`
	// Status describes the matching pods and Services. Those on silent clusters,
	// which have stopped sending heartbeats, are not counted.
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	// +structType=atomic
	Status ResourceBundleStateStatus `json:"status,omitzero"`
}

// ResourceBundleStateSpec selects the objects and clusters to watch.
type ResourceBundleStateSpec struct {
	// Selector is a label query over pods and Services. An empty selector matches
	// all pods and Services in the namespace.
	// +required
	Selector metav1.LabelSelector `json:"selector"`

	// ClusterSelector is a label query over RemoteClusters. Defaults to all
	// clusters.
	// +optional
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`
}

// ResourceBundleStateStatus describes the matching objects on the clusters
// that are not silent.
type ResourceBundleStateStatus struct {
	// ObservedGeneration is the generation that this status describes. It is -1
	// until the hub first processes the object.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration"`

	// Ready is true when at least one object matches, every matching pod is ready
	// or has succeeded, and no selected cluster is silent.
	// +optional
	Ready bool `json:"ready"`

	// ResourceCount is the number of matching pods and Services.
	// +optional
	ResourceCount int32 `json:"resourceCount"`

	// PodCount is the number of matching pods.
	// +optional
	PodCount int32 `json:"podCount"`

	// ReadyPodCount is the number of matching pods that are ready or have
	// succeeded.
	// +optional
	ReadyPodCount int32 `json:"readyPodCount"`

	// ServiceCount is the number of matching Services.
	// +optional
	ServiceCount int32 `json:"serviceCount"`

	// Truncated is true if any list in this status is incomplete. The counts are
	// always exact.
	// +optional
	Truncated bool `json:"truncated,omitempty"`

	// Clusters has an entry for each selected cluster. Clusters that are not ready
	// come first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	Clusters []ClusterState `json:"clusters,omitempty"`

	// PodStatuses summarizes up to 20 pods. Pods with problems come first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	PodStatuses []ClusterPod `json:"podStatuses,omitempty"`

	// ServiceStatuses summarizes up to 20 Services. Services that are not ready
	// come first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	ServiceStatuses []ClusterService `json:"serviceStatuses,omitempty"`

	// Problems explains why pods are not ready, with one entry for each cluster
	// and reason. Transient problems come last. Otherwise the most common problem
	// comes first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	Problems []ClusterProblem `json:"problems,omitempty"`

	// Conditions contains the Ready, Reconciling and Stalled conditions.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ReasonNothingMatches means that a ResourceBundleState's selector matches no pod or Service.
const ReasonNothingMatches = "NothingMatches"

// ClusterState describes the matching objects on one cluster.
type ClusterState struct {
	// Name is the name of the RemoteCluster.
	Name string `json:"name"`
	// PodCount is the number of matching pods on the cluster. It is 0 while the
	// cluster is silent.
	PodCount int32 `json:"podCount"`
	// ReadyPodCount is the number of matching pods on the cluster that are ready
	// or have succeeded.
	ReadyPodCount int32 `json:"readyPodCount"`
	// ServiceCount is the number of matching Services on the cluster.
	ServiceCount int32 `json:"serviceCount"`
	// State is Progressing, Ready, Failing or Silent. Silent means that the
	// cluster has stopped sending heartbeats.
	State ShareState `json:"state"`
}

// ClusterPod is a pod on one cluster.
type ClusterPod struct {
	// Cluster is the name of the RemoteCluster.
	Cluster string `json:"cluster"`

	PodSummary `json:",inline"`
}

// ClusterService is a Service on one cluster.
type ClusterService struct {
	// Cluster is the name of the RemoteCluster.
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
