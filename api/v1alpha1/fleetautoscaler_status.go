package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// FleetAutoscalerStatus is what the hub last measured and decided.
type FleetAutoscalerStatus struct {
	// ObservedGeneration is the generation that this status describes. It is -1
	// until the hub first processes the object.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration"`

	// CurrentReplicas is the number of replicas in the target's spec.
	// +optional
	CurrentReplicas int32 `json:"currentReplicas"`

	// DesiredReplicas is the number of replicas that the autoscaler last decided on.
	// +optional
	DesiredReplicas int32 `json:"desiredReplicas"`

	// LastScaleTime is when the autoscaler last changed the number of replicas.
	// +optional
	LastScaleTime *metav1.Time `json:"lastScaleTime,omitempty"`

	// CurrentMetrics has the value of each metric that could be measured. While
	// nothing else in the status changes, it is refreshed once a minute if a value
	// has moved by more than a tenth, and otherwise every ten minutes.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=8
	CurrentMetrics []MetricStatus `json:"currentMetrics,omitempty"`

	// Conditions contains AbleToScale, ScalingActive and ScalingLimited, as on a
	// HorizontalPodAutoscaler, and Ready and Stalled.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// MetricStatus is the value of one metric.
type MetricStatus struct {
	// Type is Resource or ContainerResource.
	Type MetricSourceType `json:"type"`
	// Resource is set for type Resource.
	// +optional
	Resource *ResourceMetricStatus `json:"resource,omitempty"`
	// ContainerResource is set for type ContainerResource.
	// +optional
	ContainerResource *ContainerResourceMetricStatus `json:"containerResource,omitempty"`
}

// ResourceMetricStatus is the CPU or memory of whole pods.
type ResourceMetricStatus struct {
	// Name is cpu or memory.
	Name MetricResourceName `json:"name"`
	// Current is the measured value.
	Current MetricValueStatus `json:"current"`
}

// ContainerResourceMetricStatus is the CPU or memory of one container.
type ContainerResourceMetricStatus struct {
	// Name is cpu or memory.
	Name MetricResourceName `json:"name"`
	// Container is the name of the container.
	// +kubebuilder:validation:MaxLength=63
	Container string `json:"container"`
	// Current is the measured value.
	Current MetricValueStatus `json:"current"`
}

// MetricValueStatus is an average over the ready pods that have a sample, on all
// clusters.
type MetricValueStatus struct {
	// AverageUtilization is the pods' usage as a percentage of their requests. It
	// is set only for a target of type Utilization.
	// +optional
	AverageUtilization *int32 `json:"averageUtilization,omitempty"`

	// AverageValue is the usage for each pod.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^[0-9]+([mkMGTPE]|[KMGTPE]i)?$`
	AverageValue *resource.Quantity `json:"averageValue,omitempty"`
}

// Condition types of a FleetAutoscaler, beside Ready and Stalled. Ready is True while AbleToScale and
// ScalingActive are, and while the target is at zero.
const (
	// ConditionAbleToScale is True while the hub can read and write the target's scale.
	ConditionAbleToScale = "AbleToScale"
	// ConditionScalingActive is True while the target can be autoscaled, and its clusters supply metrics.
	ConditionScalingActive = "ScalingActive"
	// ConditionScalingLimited is True while a bound, a policy or pods out of sight keep the number of
	// replicas from what the metrics call for.
	ConditionScalingLimited = "ScalingLimited"
)

// Reasons on AbleToScale.
const (
	// ReasonReadyForNewScale means that no stabilization window holds the number of replicas.
	ReasonReadyForNewScale = "ReadyForNewScale"
	// ReasonScaleUpStabilized means that a recent recommendation was lower than the present one, or that
	// some reports are from before the ready pods changed.
	ReasonScaleUpStabilized = "ScaleUpStabilized"
	// ReasonScaleDownStabilized means that a recent recommendation was higher than the present one, or is unknown.
	ReasonScaleDownStabilized = "ScaleDownStabilized"
	// ReasonFailedGetScale means that the target doesn't exist, or can't be read.
	ReasonFailedGetScale = "FailedGetScale"
	// ReasonFailedUpdateScale means that the hub's API server rejects the new number of replicas.
	ReasonFailedUpdateScale = "FailedUpdateScale"
)

// Reasons on ScalingActive. It can also have ReasonInvalidSpec, ProblemAgentTooOld, UsageNoMetricsAPI,
// UsageForbidden and UsageFailing.
const (
	// ReasonValidMetricFound means that the hub has computed a number of replicas from a metric.
	ReasonValidMetricFound = "ValidMetricFound"
	// ReasonScalingDisabled means that the target has zero replicas.
	ReasonScalingDisabled = "ScalingDisabled"
	// ReasonTargetNotFound means that the target doesn't exist, or is being deleted.
	ReasonTargetNotFound = "TargetNotFound"
	// ReasonTargetDuplicated means that the target's placement strategy is Duplicated.
	ReasonTargetDuplicated = "TargetDuplicated"
	// ReasonTargetUndivided means that the target is a ManifestWorkload without spec.divide.
	ReasonTargetUndivided = "TargetUndivided"
	// ReasonAnotherAutoscaler means that another FleetAutoscaler, or a HorizontalPodAutoscaler at the hub, has the same target.
	ReasonAnotherAutoscaler = "AnotherAutoscaler"
	// ReasonMissingRequest means that a target of type Utilization covers a container with no request.
	ReasonMissingRequest = "MissingRequest"
	// ReasonFailedGetResourceMetric means that no ready pod has a sample.
	ReasonFailedGetResourceMetric = "FailedGetResourceMetric"
)

// Reasons on ScalingLimited. It can also have ReasonClusterSilent and ReasonFailoverHeld.
const (
	// ReasonDesiredWithinRange means that nothing limits the number of replicas.
	ReasonDesiredWithinRange = "DesiredWithinRange"
	// ReasonTooFewReplicas means that the metrics call for fewer than minReplicas.
	ReasonTooFewReplicas = "TooFewReplicas"
	// ReasonTooManyReplicas means that the metrics call for more than maxReplicas.
	ReasonTooManyReplicas = "TooManyReplicas"
	// ReasonScaleUpLimit means that a policy of behavior.scaleUp slows the change.
	ReasonScaleUpLimit = "ScaleUpLimit"
	// ReasonScaleDownLimit means that a policy of behavior.scaleDown slows the change.
	ReasonScaleDownLimit = "ScaleDownLimit"
	// ReasonUsageUnknown means that the autoscaler won't scale down, because a cluster's usage report is
	// stale or lacks the target, or because a metric can't be computed.
	ReasonUsageUnknown = "UsageUnknown"
)

// ReasonSuccessfulRescale is the reason of the event for each change that a FleetAutoscaler makes.
const ReasonSuccessfulRescale = "SuccessfulRescale"
