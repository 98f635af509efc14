package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func init() { register(&FleetQuota{}, &FleetQuotaList{}) }

// FleetQuota limits the pods and the resource requests of a namespace's
// workloads, added up over the clusters. Replicas beyond it are not placed, and
// a revision that would pass it waits. It never stops a pod.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=fleetquotas,categories=flotilla,shortName=flq
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Used",type=string,JSONPath=`.status.summary`
// +kubebuilder:printcolumn:name="Limiting",type=string,JSONPath=`.status.conditions[?(@.type=="Limiting")].status`
// +kubebuilder:printcolumn:name="Exceeded",type=string,JSONPath=`.status.conditions[?(@.type=="Exceeded")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type FleetQuota struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec contains the limits.
	// +required
	Spec FleetQuotaSpec `json:"spec"`
	// Status says how much of the quota is used.
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	// +structType=atomic
	Status FleetQuotaStatus `json:"status,omitzero"`
}

// FleetQuotaSpec contains a quota's limits, and the clusters that it covers.
type FleetQuotaSpec struct {
	// Hard is the limit for each resource. A key is "pods", or "requests."
	// followed by the name of a resource, as in requests.cpu and
	// requests.nvidia.com/gpu.
	// +required
	// +kubebuilder:validation:MinProperties=1
	// +kubebuilder:validation:MaxProperties=16
	// +kubebuilder:validation:XValidation:rule="self.all(k, k == 'pods' || k.size() <= 105 && k.matches('^requests[.](cpu|memory|ephemeral-storage|hugepages-[0-9A-Za-z]+|[-.0-9a-z]+/[-._0-9A-Za-z]+)$'))",message="a key must be pods, requests.cpu, requests.memory, requests.ephemeral-storage, requests.hugepages-SIZE, or requests. and an extended resource, such as requests.nvidia.com/gpu"
	Hard corev1.ResourceList `json:"hard"`

	// ClusterSelector is a label query over RemoteClusters. Only the replicas on
	// matching clusters count. Defaults to the empty selector, which matches all
	// clusters.
	// +optional
	// +kubebuilder:default={}
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`
}

// FleetQuotaStatus says how much of a quota is used.
type FleetQuotaStatus struct {
	// ObservedGeneration is the generation that this status describes. It is -1
	// until the hub first processes the object.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Used is what the namespace is charged, for each key of spec.hard.
	// +optional
	// +kubebuilder:validation:MaxProperties=16
	Used corev1.ResourceList `json:"used,omitempty"`

	// Summary compares used with spec.hard in one line, as in "pods: 7/9".
	// +optional
	// +kubebuilder:validation:MaxLength=512
	Summary string `json:"summary,omitempty"`

	// Conditions contains Ready, Limiting and Exceeded. Ready is False if the
	// clusterSelector is invalid; the quota then covers every cluster. Limiting is
	// True while the quota holds back replicas or a revision. Exceeded is True
	// while more is used than spec.hard allows.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Condition types of a FleetQuota, beside Ready.
const (
	// ConditionLimiting is True while the quota holds back replicas or a revision.
	ConditionLimiting = "Limiting"
	// ConditionExceeded is True while more is used than the quota allows, for example after it was lowered.
	ConditionExceeded = "Exceeded"
)

// Reasons that concern a FleetQuota.
const (
	// ReasonFleetQuotaExceeded, on a workload, means that a FleetQuota has no room for some of its replicas or for its revision.
	ReasonFleetQuotaExceeded = "FleetQuotaExceeded"
	// ReasonWorkloadsWaiting means that workloads wait for room in the quota.
	ReasonWorkloadsWaiting = "WorkloadsWaiting"
	// ReasonNoneWaiting means that no workload waits for room in the quota.
	ReasonNoneWaiting = "NoneWaiting"
	// ReasonOverQuota means that more is used than the quota allows.
	ReasonOverQuota = "OverQuota"
	// ReasonWithinQuota means that no more is used than the quota allows.
	ReasonWithinQuota = "WithinQuota"
)

// FleetQuotaList is a list of FleetQuotas.
//
// +kubebuilder:object:root=true
type FleetQuotaList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []FleetQuota `json:"items"`
}
