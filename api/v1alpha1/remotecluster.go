package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
)

func init() { register(&RemoteCluster{}, &RemoteClusterList{}) }

// RemoteCluster is a spoke: a cluster that runs shares of the hub's workloads.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=flotilla
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 46 && !self.metadata.name.contains('.')",message="metadata.name must be a DNS label of at most 46 characters"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.nodes`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type RemoteCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	// +kubebuilder:default={}
	Spec RemoteClusterSpec `json:"spec,omitzero"`
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	Status RemoteClusterStatus `json:"status,omitzero"`
}

// RemoteClusterSpec holds the hub's settings for a spoke.
type RemoteClusterSpec struct {
	// Taints keep off the workloads that don't tolerate them. With effect NoSelectIfNew the cluster
	// gets no more replicas, with NoSelect its replicas move off, and with PreferNoSelect it is used
	// last. The hub sets timeAdded.
	// +optional
	// +listType=map
	// +listMapKey=key
	// +listMapKey=effect
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:XValidation:rule="!has(self.timeAdded) || self.timeAdded > timestamp('1970-01-01T00:00:00Z')",message="timeAdded must be after 1970"
	Taints []clusterv1.Taint `json:"taints,omitempty"`

	// NamespaceSelector picks, by their labels, the hub's namespaces that may place workloads here.
	// An empty one picks all.
	// +optional
	// +kubebuilder:default={}
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// PrivilegedNamespaces picks those of them that may run pods beyond Pod Security "baseline", as
	// worker pools and most exec nodes do. An empty selector picks all; without one, none may.
	// +optional
	PrivilegedNamespaces *metav1.LabelSelector `json:"privilegedNamespaces,omitempty"`

	// KubeconfigSecretRef turns on push mode: the hub serves the cluster itself, and no agent is needed.
	// +optional
	KubeconfigSecretRef *SecretReference `json:"kubeconfigSecretRef,omitempty"`

	// Autoscaled says that the cluster adds nodes on demand, so its free capacity is no limit.
	// +optional
	// +kubebuilder:default=false
	Autoscaled bool `json:"autoscaled,omitempty"`

	// ClusterID is the spoke's identity: the UID of its kube-system namespace. The hub pins it at
	// first contact, and refuses any other cluster under this name.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[-0-9a-zA-Z]*$`
	ClusterID string `json:"clusterID,omitempty"`

	// ClusterDomain is the spoke's DNS domain. It ends the addresses that exec nodes advertise.
	// +optional
	// +kubebuilder:default=cluster.local
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	ClusterDomain string `json:"clusterDomain,omitempty"`

	// HeartbeatSeconds is the time between the agent's heartbeats. The cluster is silent after
	// four are missed.
	// +optional
	// +kubebuilder:default=10
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=600
	HeartbeatSeconds int32 `json:"heartbeatSeconds,omitempty"`
}

// SecretReference names a Secret in flotilla-system.
type SecretReference struct {
	// Name is the Secret's. Its key "kubeconfig" leads to the spoke.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
}

// RemoteClusterStatus is what is known of a spoke. While it is silent, that is its last report.
type RemoteClusterStatus struct {
	// ObservedGeneration is the generation that the conditions describe, or -1 until the hub has seen one.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions holds Ready: True while heartbeats arrive, Unknown once they stop, and False
	// before the first.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// PendingRemovals lists up to 100 workloads whose removal the cluster will carry out when it returns.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	PendingRemovals []WorkloadReference `json:"pendingRemovals,omitempty"`

	// PendingRemovalCount counts them all.
	// +optional
	// +kubebuilder:validation:Minimum=0
	PendingRemovalCount int32 `json:"pendingRemovalCount,omitempty"`

	// PushError says, in push mode, why the hub can't serve the cluster.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	PushError string `json:"pushError,omitempty"`

	// PushReason names the cause of pushError, for programs: LeaseHeld, Unreachable, Timeout,
	// Unauthorized, Forbidden, MissingCRD or Failed. Later versions may add others.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	PushReason string `json:"pushReason,omitempty"`

	// Claims are the first 32 of the ManagedCluster's, for a cluster that follows Open Cluster Management.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Claims []clusterv1.ManagedClusterClaim `json:"claims,omitempty"`

	// ClaimedBy is the identity of the last cluster that asked for this name. That cluster was
	// refused if it differs from spec.clusterID.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[-0-9a-zA-Z]*$`
	ClaimedBy string `json:"claimedBy,omitempty"`

	ClusterReport `json:",inline"`

	// The agent writes its capacity apart from the rest of its report.
	Capacity `json:",inline"`
}

// ClusterReport is the part of a RemoteCluster's status that its agent writes.
type ClusterReport struct {
	// Version is the spoke's Kubernetes version.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	Version string `json:"version,omitempty"`

	// AgentVersion is the agent's Flotilla version.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	AgentVersion string `json:"agentVersion,omitempty"`

	// Protocol is the highest Bundle protocol that both the agent and the spoke's AppliedBundle CRD
	// support. Absent means 1.
	// +optional
	// +kubebuilder:validation:Minimum=1
	Protocol int32 `json:"protocol,omitempty"`

	// Features lists what the spoke's owner has opted in to. Manifests lets the cluster run
	// ManifestWorkloads. Later versions may add others.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=64
	Features []Feature `json:"features,omitempty"`

	// Nodes counts the spoke's nodes.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Nodes int32 `json:"nodes,omitempty"`

	// NativeWorkerPools is true where the spoke serves ate.dev WorkerPools.
	// +optional
	NativeWorkerPools bool `json:"nativeWorkerPools,omitempty"`

	// WorkerPoolAPI says in which version, and with which fields, the spoke serves them.
	// +optional
	WorkerPoolAPI *WorkerPoolAPI `json:"workerPoolAPI,omitempty"`

	// Orphans lists up to 100 workloads that run on the spoke and have no Bundle at the hub.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Orphans []WorkloadReference `json:"orphans,omitempty"`

	// OrphanCount counts them all.
	// +optional
	// +kubebuilder:validation:Minimum=0
	OrphanCount int32 `json:"orphanCount,omitempty"`
}

// Feature is something that an agent can do once the spoke's owner has granted the rights for it.
type Feature string

// FeatureManifests is granted by "kubectl flotilla join --manifests".
const FeatureManifests Feature = "Manifests"

// MaxListedWorkloads is the most orphans, and the most pending removals, that a RemoteCluster lists.
const MaxListedWorkloads = 100

// RemoteClusterList is a list of RemoteClusters.
//
// +kubebuilder:object:root=true
type RemoteClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []RemoteCluster `json:"items"`
}
