package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
)

func init() { register(&RemoteCluster{}, &RemoteClusterList{}) }

// RemoteCluster represents a spoke: a cluster that runs replicas of the
// workloads defined at the hub.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=flotilla,shortName=flrc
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

	// Spec contains the hub's settings for the cluster.
	// +optional
	// +kubebuilder:default={}
	Spec RemoteClusterSpec `json:"spec,omitzero"`
	// Status is the observed state of the cluster. While the cluster is silent
	// (not sending heartbeats), the values are those that it last reported.
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	Status RemoteClusterStatus `json:"status,omitzero"`
}

// RemoteClusterSpec contains the hub's settings for a spoke.
type RemoteClusterSpec struct {
	// Taints affect the workloads that do not tolerate them. With effect
	// NoSelectIfNew, the cluster keeps its replicas but gets no more. With
	// NoSelect, its replicas move to other clusters. With PreferNoSelect, the
	// cluster is used last. The hub sets timeAdded.
	// +optional
	// +listType=map
	// +listMapKey=key
	// +listMapKey=effect
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:XValidation:rule="!has(self.timeAdded) || self.timeAdded > timestamp('1970-01-01T00:00:00Z')",message="timeAdded must be after 1970"
	Taints []clusterv1.Taint `json:"taints,omitempty"`

	// NamespaceSelector is a label query over namespaces at the hub. Only
	// workloads in matching namespaces may run on this cluster. Defaults to the
	// empty selector, which matches all namespaces.
	// +optional
	// +kubebuilder:default={}
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// PrivilegedNamespaces is a label query over namespaces at the hub. Only
	// workloads in matching namespaces may run pods on this cluster that violate
	// the baseline Pod Security Standard, as WorkerPools and most RemoteExecNodes
	// do. The namespace must also match namespaceSelector. An empty selector
	// matches all namespaces. If unset, no namespace matches.
	// +optional
	PrivilegedNamespaces *metav1.LabelSelector `json:"privilegedNamespaces,omitempty"`

	// KubeconfigSecretRef refers to a Secret with a kubeconfig for the cluster.
	// Setting it enables push mode: the hub connects to the cluster's API server
	// and does the agent's work, so the cluster needs no agent.
	// +optional
	KubeconfigSecretRef *SecretReference `json:"kubeconfigSecretRef,omitempty"`

	// Autoscaled indicates that the cluster adds nodes on demand. The hub then
	// does not limit the cluster's replicas to its free capacity, and an
	// update there waits for a new node and stops no pod to make room. Defaults to
	// false.
	// +optional
	// +kubebuilder:default=false
	Autoscaled bool `json:"autoscaled,omitempty"`

	// NodeLabelKeys lists up to 8 keys of node labels for the cluster to report,
	// such as nvidia.com/gpu.product. It always reports kubernetes.io/os,
	// kubernetes.io/arch and ate.dev/sandboxClass. When the hub decides where pods
	// fit, it honors their node selectors and required node affinity only on
	// reported keys.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:items:MaxLength=317
	// +kubebuilder:validation:items:Pattern=`^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9]$`
	NodeLabelKeys []string `json:"nodeLabelKeys,omitempty"`

	// ClusterID is the UID of the cluster's kube-system namespace. The hub sets it
	// when the cluster first connects. After that, the hub rejects any other
	// cluster that uses this RemoteCluster's name.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[-0-9a-zA-Z]*$`
	ClusterID string `json:"clusterID,omitempty"`

	// ClusterDomain is the DNS domain of the cluster. It is the last part of the
	// addresses that YTsaurus exec nodes advertise. Defaults to cluster.local.
	// +optional
	// +kubebuilder:default=cluster.local
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	ClusterDomain string `json:"clusterDomain,omitempty"`

	// HeartbeatSeconds is the interval between the agent's heartbeats. The cluster
	// becomes silent when it misses four heartbeats in a row. Defaults to 10.
	// +optional
	// +kubebuilder:default=10
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=600
	HeartbeatSeconds int32 `json:"heartbeatSeconds,omitempty"`
}

// SecretReference refers to a Secret in the hub's flotilla-system namespace.
type SecretReference struct {
	// Name is the name of a Secret in the flotilla-system namespace. The Secret's
	// key "kubeconfig" must contain a kubeconfig for the spoke.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
}

// RemoteClusterStatus is the observed state of a spoke.
type RemoteClusterStatus struct {
	// ObservedGeneration is the generation that the conditions describe. It is -1
	// until the hub first processes the object.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions contains the Ready condition. Ready is False before the first
	// heartbeat, True while heartbeats arrive, and Unknown after they stop. A
	// cluster that has ever been cordoned or drained also has the condition
	// Cordoned or Drained.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// PendingRemovals lists up to 100 workloads that will be removed from the
	// cluster when it reconnects.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	PendingRemovals []WorkloadReference `json:"pendingRemovals,omitempty"`

	// PendingRemovalCount is the total number of pending removals, including those
	// that are not listed.
	// +optional
	// +kubebuilder:validation:Minimum=0
	PendingRemovalCount int32 `json:"pendingRemovalCount,omitempty"`

	// PushError explains why the hub cannot manage the cluster. Set only in push
	// mode.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	PushError string `json:"pushError,omitempty"`

	// PushReason is a machine-readable reason for pushError: LeaseHeld,
	// Unreachable, Timeout, Unauthorized, Forbidden, MissingCRD or Failed. Later
	// versions may add values.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	PushReason string `json:"pushReason,omitempty"`

	// Claims lists the first 32 cluster claims of the ManagedCluster with the same
	// name. Set only for a cluster that is synced from Open Cluster Management.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Claims []clusterv1.ManagedClusterClaim `json:"claims,omitempty"`

	// ClaimedBy is the cluster ID (the UID of the kube-system namespace) of the
	// last cluster that tried to connect under this name. If it differs from
	// spec.clusterID, that cluster was rejected.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[-0-9a-zA-Z]*$`
	ClaimedBy string `json:"claimedBy,omitempty"`

	ClusterReport `json:",inline"`

	// The agent writes its capacity separately from the rest of its report.
	Capacity `json:",inline"`
}

// ClusterReport is the part of a RemoteCluster's status that the agent writes.
type ClusterReport struct {
	// Version is the Kubernetes version of the cluster.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	Version string `json:"version,omitempty"`

	// AgentVersion is the Flotilla version of the agent.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	AgentVersion string `json:"agentVersion,omitempty"`

	// Protocol is the highest version of the Bundle protocol that both the agent
	// and the cluster's AppliedBundle CRD support. If unset, the version is 1.
	// +optional
	// +kubebuilder:validation:Minimum=1
	Protocol int32 `json:"protocol,omitempty"`

	// Features lists the optional features that the cluster's owner has enabled.
	// The feature Manifests allows the cluster to run ManifestWorkloads, Logs to
	// answer PodQueries, and Usage to report its pods' usage. Later versions may add values.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=64
	Features []Feature `json:"features,omitempty"`

	// Nodes is the number of nodes in the cluster.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Nodes int32 `json:"nodes,omitempty"`

	// NativeWorkerPools is true if the cluster serves Agent Substrate's WorkerPool
	// API, in group ate.dev.
	// +optional
	NativeWorkerPools bool `json:"nativeWorkerPools,omitempty"`

	// WorkerPoolAPI describes the version and fields of the ate.dev WorkerPool API
	// that the cluster serves.
	// +optional
	WorkerPoolAPI *WorkerPoolAPI `json:"workerPoolAPI,omitempty"`

	// Orphans lists up to 100 workloads that run on the cluster but have no Bundle
	// at the hub, for example after the hub was restored from a backup.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Orphans []WorkloadReference `json:"orphans,omitempty"`

	// OrphanCount is the total number of orphans, including those that are not
	// listed.
	// +optional
	// +kubebuilder:validation:Minimum=0
	OrphanCount int32 `json:"orphanCount,omitempty"`

	// Drain is what a drain leaves behind. It is set only while the cluster has
	// the taint flotilla.dev/drain.
	// +optional
	Drain *DrainReport `json:"drain,omitempty"`

	// Token describes the agent's token for the hub, or in push mode the hub's
	// token for the cluster. It is unset for other kinds of credentials.
	// +optional
	Token *TokenReport `json:"token,omitempty"`

	// TrustedCAs lists the last 16 CA certificates that the agent trusts for the
	// hub, or in push mode the hub for the cluster. Each entry is the first 16 hex
	// digits of a certificate's SHA-256 fingerprint.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=64
	TrustedCAs []string `json:"trustedCAs,omitempty"`
}

// MaxTrustedCAs is the maximum length of a RemoteCluster's status.trustedCAs.
const MaxTrustedCAs = 16

// TokenReport says how long a token stays valid. A token is renewed after a
// third of its lifetime, so a cluster reconnects by itself after any outage
// that is shorter than the other two thirds.
type TokenReport struct {
	// ExpiresAt is when the token expires unless it is renewed, by the clock of
	// the API server that issued it.
	// +optional
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`

	// LifetimeSeconds is the lifetime that the API server granted.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4294967296
	LifetimeSeconds int64 `json:"lifetimeSeconds,omitempty"`

	// LongLived is true if the token never expires. The other fields are then
	// unset.
	// +optional
	LongLived bool `json:"longLived,omitempty"`
}

// DrainReport describes a cluster that is being drained.
type DrainReport struct {
	// OtherPods lists, for up to 100 of the namespaces that are open to Flotilla,
	// the running pods that belong to no workload. The pods in which a CI runner
	// runs its jobs are an example. Pods of DaemonSets are left out.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	OtherPods []NamespacePods `json:"otherPods,omitempty"`
}

// NamespacePods counts some of a namespace's pods.
type NamespacePods struct {
	// Namespace is the name of the namespace.
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace"`

	// Count is the number of pods.
	// +kubebuilder:validation:Minimum=1
	Count int32 `json:"count"`

	// Names lists the names of up to 3 of the pods.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=3
	// +kubebuilder:validation:items:MaxLength=253
	Names []string `json:"names"`
}

// Feature is an optional ability of an agent. The spoke's owner enables it by
// granting the permissions that it needs.
type Feature string

// FeatureManifests allows a cluster to run ManifestWorkloads. "kubectl flotilla join --manifests"
// enables it.
const FeatureManifests Feature = "Manifests"

// FeatureLogs allows a cluster to answer PodQueries. "kubectl flotilla join --logs" enables it.
const FeatureLogs Feature = "Logs"

// MaxListedWorkloads is the maximum length of a RemoteCluster's status.orphans and
// status.pendingRemovals.
const MaxListedWorkloads = 100

// RemoteClusterList is a list of RemoteClusters.
//
// +kubebuilder:object:root=true
type RemoteClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []RemoteCluster `json:"items"`
}
