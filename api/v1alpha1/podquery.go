package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

func init() { register(&PodQuery{}, &PodQueryList{}) }

// PodQuery asks one cluster for a workload's pods, events or logs. The kubectl
// plugin creates it in the workload's namespace, and the hub passes a copy to
// the cluster's namespace. The hub deletes both within a minute.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Type",type=string,JSONPath=`.spec.type`
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.spec.cluster`
// +kubebuilder:printcolumn:name="Result",type=string,JSONPath=`.status.reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type PodQuery struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the question. It cannot be changed.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a query can't be changed"
	// +kubebuilder:validation:XValidation:rule="self.type == 'Logs' || !has(self.logs)",message="logs is only for type Logs"
	Spec PodQuerySpec `json:"spec"`
	// Status is the answer, or the reason that there is none.
	// +optional
	Status PodQueryStatus `json:"status,omitzero"`
}

// PodQueryType is what a PodQuery asks for.
type PodQueryType string

// The types of PodQuery.
const (
	QueryPods   PodQueryType = "Pods"
	QueryEvents PodQueryType = "Events"
	QueryLogs   PodQueryType = "Logs"
)

// PodQuerySpec is a question to one cluster.
type PodQuerySpec struct {
	// Type is Pods, Events or Logs. Later versions may add values.
	// +kubebuilder:validation:MaxLength=64
	Type PodQueryType `json:"type"`

	// Workload is the workload whose pods to look at. It must be in the query's
	// namespace.
	Workload WorkloadReference `json:"workload"`

	// Cluster is the name of the RemoteCluster to ask.
	// +kubebuilder:validation:MaxLength=46
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Cluster string `json:"cluster"`

	// PublicKey is a one-time X25519 key, in base64. The answer is encrypted to
	// it, so the hub's storage and backups contain no log text.
	// +kubebuilder:validation:MaxLength=2048
	PublicKey string `json:"publicKey"`

	// Logs selects the log, for a query of type Logs.
	// +optional
	Logs LogSelection `json:"logs,omitzero"`
}

// LogSelection selects a part of one container's log.
type LogSelection struct {
	// Pod is the name of the pod. By default, the agent picks the most troubled
	// pod that has a log.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Pod string `json:"pod,omitempty"`

	// Container is the name of the container. By default, the agent picks a
	// container that is crashing, and otherwise the pod's default container.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Container string `json:"container,omitempty"`

	// Previous selects the log of the container's last run before a restart.
	// +optional
	Previous bool `json:"previous,omitempty"`

	// TailLines selects only that many lines from the end.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4294967296
	TailLines *int64 `json:"tailLines,omitempty"`

	// SinceSeconds selects only the lines that are at most that old.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4294967296
	SinceSeconds int64 `json:"sinceSeconds,omitempty"`

	// After is the cursor from an earlier answer, and selects the lines that
	// follow that answer. It overrules tailLines and sinceSeconds.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	After string `json:"after,omitempty"`

	// WaitSeconds is how long the agent waits for a line if there is none yet.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=15
	WaitSeconds int32 `json:"waitSeconds,omitempty"`
}

// PodQueryStatus is the result of a PodQuery.
type PodQueryStatus struct {
	// Reason is Answered, or the reason that there is no answer. It is unset until
	// the query has ended.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	Reason string `json:"reason,omitempty"`

	// Message explains a failure.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	Message string `json:"message,omitempty"`

	// Answer is at most 256 KiB, encrypted to spec.publicKey, in base64.
	// +optional
	// +kubebuilder:validation:MaxLength=350000
	Answer string `json:"answer,omitempty"`
}

// Values of a PodQuery's status.reason.
const (
	// QueryAnswered means that status.answer is set.
	QueryAnswered = "Answered"
	// QueryClusterSilent means that the cluster sends no heartbeats.
	QueryClusterSilent = "ClusterSilent"
	// QueryNotEnabled means that the spoke's owner hasn't opted in, or has closed the namespace.
	QueryNotEnabled = "NotEnabled"
	// QueryAgentTooOld means that the cluster's agent doesn't know this query.
	QueryAgentTooOld = "AgentTooOld"
	// QueryPodNotFound means that the workload has no such pod on the cluster.
	QueryPodNotFound = "PodNotFound"
	// QueryContainerNotFound means that the pod has no such container.
	QueryContainerNotFound = "ContainerNotFound"
	// QueryNoLog means that the container hasn't started, has no previous run, or has been removed.
	QueryNoLog = "NoLog"
	// QueryTooMany means that the namespace has too many open queries, or has read too much.
	QueryTooMany = "TooManyQueries"
	// QueryTimeout means that the cluster didn't answer in time.
	QueryTimeout = "Timeout"
	// QueryReadFailed means that the spoke's API server or the pod's kubelet returned an error.
	QueryReadFailed = "ReadFailed"
	// QueryHubError means that the hub's API server refuses the copy of the query.
	QueryHubError = "HubError"
	// QueryInvalid means that the query names another namespace, or that its key or cursor is damaged.
	QueryInvalid = "InvalidQuery"
)

// PodQueryList is a list of PodQueries.
//
// +kubebuilder:object:root=true
type PodQueryList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []PodQuery `json:"items"`
}
