package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Bounds that keep every status small.
const (
	// MaxClusterRows is the most clusters that a status lists.
	MaxClusterRows = 256
	// MaxProblems is the most problems that a status lists.
	MaxProblems = 20
	// MaxSummaries is the most pods, and the most services, that a status lists.
	MaxSummaries = 20
	// MaxMessageLength is the longest message of a problem or a pod, in bytes.
	MaxMessageLength = 512
)

// FleetStatus is the part of a status that every workload kind shares.
type FleetStatus struct {
	// ObservedGeneration is the generation that this status describes, or -1 until the hub has seen one.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration"`

	// DesiredReplicas is how many pods should run in the fleet. It differs from the count only
	// under strategy Duplicated.
	// +optional
	DesiredReplicas int32 `json:"desiredReplicas"`

	// Replicas counts the pods seen on live clusters.
	// +optional
	Replicas int32 `json:"replicas"`

	// ReadyReplicas counts the ready pods on live clusters.
	// +optional
	ReadyReplicas int32 `json:"readyReplicas"`

	// UpdatedReplicas counts the pods of the current revision on live clusters.
	// +optional
	UpdatedReplicas int32 `json:"updatedReplicas"`

	// UnplacedReplicas counts the replicas that have no cluster to go to.
	// +optional
	UnplacedReplicas int32 `json:"unplacedReplicas"`

	// Revision identifies the current revision.
	// +optional
	Revision string `json:"revision,omitempty"`

	// Rollout is how far that revision has come.
	// +optional
	Rollout *RolloutStatus `json:"rollout,omitempty"`

	// ObservedRebalance is the last value of annotation flotilla.dev/rebalance that the hub acted
	// on, cut to 128 bytes.
	// +optional
	ObservedRebalance string `json:"observedRebalance,omitempty"`

	// Selector matches the workload's pods on any spoke. It is served by /scale.
	// +optional
	Selector string `json:"selector,omitempty"`

	// Clusters has a row for each cluster with a share, troubled first. The totals above stay
	// exact when there are more than 256.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	Clusters []ClusterShare `json:"clusters,omitempty"`

	// Problems says why pods aren't ready, grouped by cluster and reason, commonest first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	Problems []ClusterProblem `json:"problems,omitempty"`

	// KeptObjects lists up to 20 objects that were removed from a ManifestWorkload and remain on its
	// clusters, because Flotilla never deletes them: volume claims, for example.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	KeptObjects []ClusterObject `json:"keptObjects,omitempty"`

	// Conditions are Ready, Placed, Reconciling and Stalled.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ShareState sums up a workload on one cluster.
type ShareState string

const (
	// ShareProgressing means that pods are starting, updating or stopping.
	ShareProgressing ShareState = "Progressing"
	// ShareReady means that the whole share is ready on its revision.
	ShareReady ShareState = "Ready"
	// ShareFailing means that the cluster reports a problem.
	ShareFailing ShareState = "Failing"
	// ShareSilent means that the cluster doesn't report, so nothing is known of its pods.
	ShareSilent ShareState = "Silent"
	// ShareRemoving means that the cluster has yet to confirm that its pods are gone.
	ShareRemoving ShareState = "Removing"
)

// ClusterShare is a workload's state on one cluster.
type ClusterShare struct {
	// Name is the RemoteCluster's.
	Name string `json:"name"`

	// Replicas is the share assigned to the cluster.
	Replicas int32 `json:"replicas"`

	// LeavingReplicas is the part of that share which has been, or is being, replaced elsewhere.
	// +optional
	LeavingReplicas int32 `json:"leavingReplicas,omitempty"`

	// ReadyReplicas counts its ready pods. It is 0 while the cluster is silent.
	ReadyReplicas int32 `json:"readyReplicas"`

	// UpdatedReplicas counts its pods of the current revision. It is 0 while the cluster is silent.
	UpdatedReplicas int32 `json:"updatedReplicas"`

	// Revision is the one assigned to the cluster.
	// +optional
	Revision string `json:"revision,omitempty"`

	// Stage is the cluster's rollout stage, if spec.rollout has stages.
	// +optional
	Stage string `json:"stage,omitempty"`

	// State is Progressing, Ready, Failing, Silent or Removing.
	State ShareState `json:"state"`

	Variant `json:",inline"`
}

// Variant holds what was chosen for one cluster when a workload was rendered.
type Variant struct {
	// Form says, for a WorkerPool, whether the cluster got a Native ate.dev object or a Deployment.
	// +optional
	Form Form `json:"form,omitempty"`

	// DNSSuffix is, for exec nodes, what follows a pod's name in the address that it advertises.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	DNSSuffix string `json:"dnsSuffix,omitempty"`
}

// Form is the kind of object that runs a WorkerPool on a spoke.
//
// +kubebuilder:validation:Enum=Native;Deployment
type Form string

const (
	// FormNative is an ate.dev WorkerPool, from which substrate's controller makes the Deployment.
	FormNative Form = "Native"
	// FormDeployment is the Deployment itself.
	FormDeployment Form = "Deployment"
)

// Problem is one reason why pods aren't ready.
type Problem struct {
	// Reason names the problem in one word, such as ImagePullBackOff.
	// +kubebuilder:validation:MaxLength=64
	Reason string `json:"reason"`

	// Count is how many pods, or other objects, have it.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000
	Count int32 `json:"count"`

	// Pod is one of the pods that have it.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Pod string `json:"pod,omitempty"`

	// Message gives the details.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	Message string `json:"message,omitempty"`
}

// ClusterProblem is a Problem on one cluster.
type ClusterProblem struct {
	// Cluster is the RemoteCluster's name.
	Cluster string `json:"cluster"`

	Problem `json:",inline"`
}

// ClusterObject is an object on one cluster.
type ClusterObject struct {
	// Cluster is the RemoteCluster's name.
	Cluster string `json:"cluster"`

	ObjectReference `json:",inline"`
}
