package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func init() { register(&UsageReport{}, &UsageReportList{}) }

// FeatureUsage means that the agent understands a Bundle's spec.reportUsage, and that the cluster has a recent AppliedBundle
// CRD and lets the agent list pods.metrics.k8s.io. It doesn't depend on the metrics API: the UsageReport says if that is missing.
const FeatureUsage Feature = "Usage"

const (
	// UsageReportName is the name of the UsageReport in each cluster namespace.
	UsageReportName = "flotilla-agent"
	// UsageInterval is the shortest time between two writes of a UsageReport.
	UsageInterval = 30 * time.Second
	// MaxUsageEntries is the maximum length of a UsageReport's status.entries.
	MaxUsageEntries = 4096
	// MaxUsageBytes is the maximum size of a UsageReport's status, as JSON.
	MaxUsageBytes = 1 << 20
	// MaxUsagePods is the maximum of each count of pods in a UsageReport.
	MaxUsagePods = 1_000_000
	// MaxUsageAmount is the maximum of each sum in a UsageReport. The agent reports a larger sum as this value.
	MaxUsageAmount = 1 << 53
	// MaxUsageContainers is the maximum length of a Bundle's spec.reportUsage.containers.
	MaxUsageContainers = 8
)

// UsageReport is the CPU and memory that one cluster's autoscaled workloads use.
// The hub creates it with the name flotilla-agent in the cluster's namespace, and
// the cluster's agent patches its status.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Result",type=string,JSONPath=`.status.reason`
// +kubebuilder:printcolumn:name="Omitted",type=integer,JSONPath=`.status.omittedBundles`
// +kubebuilder:printcolumn:name="Reported",type=date,JSONPath=`.status.reportedAt`
type UsageReport struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Status is the latest measurement. The agent replaces all of it every 30
	// seconds, and never more often, while a Bundle has spec.reportUsage. When the
	// last such Bundle has gone, the last measurement stays.
	// +optional
	// +structType=atomic
	Status UsageReportStatus `json:"status,omitzero"`
}

// UsageRequest asks an agent to include a Bundle in its UsageReport.
type UsageRequest struct {
	// Containers lists the containers that get an entry of their own, beside the
	// entry for whole pods.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:items:MaxLength=63
	Containers []string `json:"containers,omitempty"`
}

// UsageReportStatus is one measurement of a cluster.
type UsageReportStatus struct {
	// ReportedAt is the time of the write, by the agent's clock. It differs in
	// every write. The hub only checks that it has changed, and takes the report
	// as stale when 90 seconds of its own clock have passed without a change.
	// +optional
	ReportedAt metav1.MicroTime `json:"reportedAt,omitzero"`

	// Reason is Measured, or the reason that the agent could read no metrics:
	// NoMetricsAPI, MetricsForbidden or MetricsFailing. Later versions may add
	// values. If only some reads fail, it is Measured, and the pods concerned
	// count as missing.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[A-Za-z]*$`
	Reason string `json:"reason,omitempty"`

	// Message explains a failure. Every tenant with an autoscaled workload on the
	// cluster may see it, so it names no namespace and no pod.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	Message string `json:"message,omitempty"`

	// Entries has, for each Bundle that asks, one entry for its whole pods and one
	// for each container that it names. A Bundle with no pods has its entries too.
	// The list is empty unless reason is Measured.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=4096
	Entries []UsageEntry `json:"entries,omitempty"`

	// OmittedBundles is the number of Bundles that were left out to keep the report
	// within 4,096 entries and 1 MiB. A Bundle has all of its entries or none. The
	// agent takes Bundles from each workload namespace in turn, so the namespace
	// with the most Bundles is cut first.
	// +optional
	// +kubebuilder:validation:Minimum=0
	OmittedBundles int32 `json:"omittedBundles,omitempty"`
}

// Values of a UsageReport's status.reason. The failures are also reasons of a FleetAutoscaler's conditions.
const (
	// UsageMeasured means that the agent has read metrics.k8s.io, or had nothing to read.
	UsageMeasured = "Measured"
	// UsageNoMetricsAPI means that the spoke doesn't serve metrics.k8s.io.
	UsageNoMetricsAPI = "NoMetricsAPI"
	// UsageForbidden means that the agent may not list pods.metrics.k8s.io.
	UsageForbidden = "MetricsForbidden"
	// UsageFailing means that metrics.k8s.io returns another error, or doesn't answer in time.
	UsageFailing = "MetricsFailing"
)

// UsageEntry sums up the pods of one Bundle, or one container of those pods. It
// covers the pods that the Bundle's status.replicas counts, of every revision,
// and so no pod that is terminating or has finished.
type UsageEntry struct {
	// Bundle is the name of the Bundle.
	// +kubebuilder:validation:MaxLength=63
	Bundle string `json:"bundle"`

	// Container is the name of the container. A pod that has no such container
	// counts as missing, with no request. If unset, the entry is for whole pods:
	// their containers and their init containers with restartPolicy Always. A
	// pod-level request then replaces the sum of the containers' requests.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Container string `json:"container,omitempty"`

	// CPU is in thousandths of a core.
	// +optional
	CPU ResourceUsage `json:"cpu,omitzero"`

	// Memory is in bytes.
	// +optional
	Memory ResourceUsage `json:"memory,omitzero"`
}

// ResourceUsage divides pods into three groups for one resource, as a
// HorizontalPodAutoscaler does. Each pod is in the first group that fits, in the
// order unready because Pending, missing, unready for CPU, ready.
type ResourceUsage struct {
	// Usage is the sum of the samples of the pods in ready.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=9007199254740992
	Usage int64 `json:"usage,omitempty"`

	// Ready is the pods whose samples count: those in neither other group.
	// +optional
	Ready PodGroup `json:"ready,omitzero"`

	// Unready is the pods that are Pending. For CPU, it also has the pods whose
	// sample may show their start-up. In a pod's first five minutes, that is so if
	// it is not ready, or if its sample's window began before it became ready.
	// Later, it is so only if the pod is not ready and its Ready condition last
	// changed within 30 seconds of its start. A pod with no start time or no Ready
	// condition is unready too.
	// +optional
	Unready PodGroup `json:"unready,omitzero"`

	// Missing is the pods that are not Pending and have no sample, or whose sample
	// lacks this resource for a container.
	// +optional
	Missing PodGroup `json:"missing,omitzero"`

	// NoRequest names one container that has no request for this resource, in a pod
	// of any group. Utilization is then undefined. In an entry for whole pods, a
	// pod-level request makes up for it.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	NoRequest string `json:"noRequest,omitempty"`
}

// PodGroup is a number of pods, and what they request of one resource.
type PodGroup struct {
	// Pods is the number of pods.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	Pods int32 `json:"pods,omitempty"`

	// Requests is the sum of their requests.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=9007199254740992
	Requests int64 `json:"requests,omitempty"`
}

// UsageReportList is a list of UsageReports.
//
// +kubebuilder:object:root=true
type UsageReportList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []UsageReport `json:"items"`
}
