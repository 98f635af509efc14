package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Bounds that keep every status small.
const (
	// MaxClusterRows is the maximum number of clusters that a status lists.
	MaxClusterRows = 256
	// MaxProblems is the maximum number of problems that a status lists.
	MaxProblems = 20
	// MaxSummaries is the maximum number of pods, and of Services, that a status lists.
	MaxSummaries = 20
	// MaxMessageLength is the maximum length of a problem's or a pod's message, in bytes.
	MaxMessageLength = 512
	// MaxFieldLength is the maximum length of an AddedField's field and manager, in bytes.
	MaxFieldLength = 128
)

// FleetStatus contains the status fields that all workload kinds have.
type FleetStatus struct {
	// ObservedGeneration is the generation that this status describes. It is -1
	// until the hub first processes the object.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration"`

	// DesiredReplicas is the number of pods that should run across all clusters.
	// It equals the number of replicas in the spec, except with placement strategy
	// Duplicated, where each cluster runs that number.
	// +optional
	DesiredReplicas int32 `json:"desiredReplicas"`

	// Replicas is the number of pods on all clusters, except silent clusters.
	// +optional
	Replicas int32 `json:"replicas"`

	// ReadyReplicas is the number of ready pods on all clusters, except silent
	// clusters.
	// +optional
	ReadyReplicas int32 `json:"readyReplicas"`

	// UpdatedReplicas is the number of pods that run the current revision on all
	// clusters, except silent clusters.
	// +optional
	UpdatedReplicas int32 `json:"updatedReplicas"`

	// StoppingReplicas is the number of pods that have been told to stop and are
	// within their grace period, on all clusters except silent clusters. They count
	// neither as replicas nor as ready.
	// +optional
	StoppingReplicas int32 `json:"stoppingReplicas"`

	// UnplacedReplicas is the number of replicas that no cluster can take.
	// +optional
	UnplacedReplicas int32 `json:"unplacedReplicas"`

	// Revision is the ID of the current revision. A revision is one version of
	// what the workload runs. Changing the number of replicas, placement or
	// rollout does not create a revision. While the spec is invalid or an input is
	// missing, it is the last valid revision.
	// +optional
	Revision string `json:"revision,omitempty"`

	// Rollout is the progress of the current revision's rollout.
	// +optional
	Rollout *RolloutStatus `json:"rollout,omitempty"`

	// ObservedRebalance is the last value of the annotation flotilla.dev/rebalance
	// that the hub acted on, truncated to 128 bytes.
	// +optional
	ObservedRebalance string `json:"observedRebalance,omitempty"`

	// Selector is the label selector, in string form, that matches the workload's
	// pods on any cluster. The scale subresource uses it.
	// +optional
	Selector string `json:"selector,omitempty"`

	// Clusters has an entry for each cluster that is assigned replicas. Clusters
	// that are not ready come first. At most 256 are listed, but the totals in
	// this status include all clusters.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	Clusters []ClusterShare `json:"clusters,omitempty"`

	// Problems explains why pods are not ready, with one entry for each cluster
	// and reason. Transient problems come last. Otherwise the most common problem
	// comes first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	Problems []ClusterProblem `json:"problems,omitempty"`

	// KeptObjects lists up to 20 objects that were removed from a ManifestWorkload
	// but remain on its clusters, because Flotilla never deletes them.
	// PersistentVolumeClaims are an example.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	KeptObjects []ClusterObject `json:"keptObjects,omitempty"`

	// AddedFields lists up to 20 fields that someone has added to the workload's
	// containers on its clusters, such as a command. Flotilla leaves them in
	// place, and they do not affect the Ready condition.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	AddedFields []ClusterAddedField `json:"addedFields,omitempty"`

	// Conditions contains the Ready, Placed, Reconciling and Stalled conditions.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ShareState summarizes the state of a workload on one cluster.
type ShareState string

const (
	// ShareProgressing means that pods are starting, updating or stopping.
	ShareProgressing ShareState = "Progressing"
	// ShareReady means that all of the cluster's replicas are ready on the revision assigned to it.
	ShareReady ShareState = "Ready"
	// ShareFailing means that the cluster reports a problem that isn't transient.
	ShareFailing ShareState = "Failing"
	// ShareSilent means that the cluster has stopped sending heartbeats, so the state of its pods is
	// unknown.
	ShareSilent ShareState = "Silent"
	// ShareRemoving means that the cluster hasn't confirmed yet that its pods are gone.
	ShareRemoving ShareState = "Removing"
)

// ClusterShare is the state of a workload on one cluster.
type ClusterShare struct {
	// Name is the name of the RemoteCluster.
	Name string `json:"name"`

	// Replicas is the cluster's share: the number of replicas assigned to it.
	Replicas int32 `json:"replicas"`

	// LeavingReplicas is how many of the cluster's replicas have been replaced, or
	// are being replaced, on other clusters.
	// +optional
	LeavingReplicas int32 `json:"leavingReplicas,omitempty"`

	// ReadyReplicas is the number of ready pods on the cluster. It is 0 while the
	// cluster is silent.
	ReadyReplicas int32 `json:"readyReplicas"`

	// UpdatedReplicas is the number of pods on the cluster that run the current
	// revision. It is 0 while the cluster is silent.
	UpdatedReplicas int32 `json:"updatedReplicas"`

	// StoppingReplicas is the number of pods on the cluster that have been told to
	// stop and are within their grace period. It is 0 while the cluster is silent.
	// +optional
	StoppingReplicas int32 `json:"stoppingReplicas,omitempty"`

	// StoppingUntil is when the last of those pods' grace periods ends.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self > timestamp('1970-01-01T00:00:00Z')",message="must be after 1970"
	StoppingUntil metav1.Time `json:"stoppingUntil,omitzero"`

	// Revision is the ID of the revision assigned to the cluster.
	// +optional
	Revision string `json:"revision,omitempty"`

	// Stage is the name of the cluster's rollout stage. Set only if spec.rollout
	// has stages.
	// +optional
	Stage string `json:"stage,omitempty"`

	// State is Progressing, Ready, Failing, Silent or Removing. Silent means that
	// the cluster has stopped sending heartbeats, so the state of its pods is
	// unknown.
	State ShareState `json:"state"`

	Variant `json:",inline"`
}

// Variant records the choices that the hub made for one cluster when it
// rendered a workload.
type Variant struct {
	// Form is how a WorkerPool runs on the cluster: Native for an ate.dev
	// WorkerPool, or Deployment for a plain Deployment. Set only for a WorkerPool.
	// +optional
	Form Form `json:"form,omitempty"`

	// DNSSuffix is the DNS suffix of the exec nodes on the cluster. Each node
	// advertises the address <pod name>.<dnsSuffix>. Set only for RemoteExecNodes.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	DNSSuffix string `json:"dnsSuffix,omitempty"`
}

// Form is the kind of object that runs a WorkerPool on a spoke.
//
// +kubebuilder:validation:Enum=Native;Deployment
type Form string

const (
	// FormNative is an ate.dev WorkerPool, from which substrate's controller creates the Deployment.
	FormNative Form = "Native"
	// FormDeployment is a Deployment that Flotilla renders itself.
	FormDeployment Form = "Deployment"
)

// Problem is one reason why pods are not ready.
type Problem struct {
	// Reason is a CamelCase name for the problem, such as ImagePullBackOff.
	// +kubebuilder:validation:MaxLength=64
	Reason string `json:"reason"`

	// Count is the number of pods, or other objects, that have the problem.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000
	Count int32 `json:"count"`

	// Pod is the name of one pod that has the problem.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Pod string `json:"pod,omitempty"`

	// Message is a human-readable description of the problem.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	Message string `json:"message,omitempty"`

	// Transient is true while the problem may only need more time, as when pods
	// have just begun to wait for a node or a volume. A cluster that has only
	// transient problems is Progressing, and not Failing.
	// +optional
	Transient bool `json:"transient,omitempty"`
}

// ClusterProblem is a Problem on one cluster.
type ClusterProblem struct {
	// Cluster is the name of the RemoteCluster.
	Cluster string `json:"cluster"`

	Problem `json:",inline"`
}

// ClusterObject is an object on one cluster.
type ClusterObject struct {
	// Cluster is the name of the RemoteCluster.
	Cluster string `json:"cluster"`

	ObjectReference `json:",inline"`
}

// ClusterAddedField is an AddedField on one cluster.
type ClusterAddedField struct {
	// Cluster is the name of the RemoteCluster.
	Cluster string `json:"cluster"`

	AddedField `json:",inline"`
}
