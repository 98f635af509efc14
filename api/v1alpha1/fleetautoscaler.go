package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func init() { register(&FleetAutoscaler{}, &FleetAutoscalerList{}) }

// FleetAutoscaler sets a workload's number of replicas from the CPU or memory that
// its pods use on all clusters. It follows the rules of a HorizontalPodAutoscaler,
// and never scales down while some of the pods are out of sight.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=flotilla,shortName=flas
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Kind",type=string,JSONPath=`.spec.scaleTargetRef.kind`
// +kubebuilder:printcolumn:name="Target",type=string,JSONPath=`.spec.scaleTargetRef.name`
// +kubebuilder:printcolumn:name="Min",type=integer,JSONPath=`.spec.minReplicas`
// +kubebuilder:printcolumn:name="Max",type=integer,JSONPath=`.spec.maxReplicas`
// +kubebuilder:printcolumn:name="Replicas",type=integer,JSONPath=`.status.desiredReplicas`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type FleetAutoscaler struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what to scale, and by which metrics.
	// +required
	// +kubebuilder:validation:XValidation:rule="!has(self.minReplicas) || self.minReplicas <= self.maxReplicas",message="minReplicas must not be more than maxReplicas"
	Spec FleetAutoscalerSpec `json:"spec"`
	// Status is what the hub last measured and decided.
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	Status FleetAutoscalerStatus `json:"status,omitzero"`
}

// Target identifies the workload that the autoscaler scales.
func (a *FleetAutoscaler) Target() WorkloadReference {
	return WorkloadReference{Kind: a.Spec.ScaleTargetRef.Kind, Namespace: a.Namespace, Name: a.Spec.ScaleTargetRef.Name}
}

// FleetAutoscalerSpec has the fields of an autoscaling/v2 HorizontalPodAutoscaler.
type FleetAutoscalerSpec struct {
	// ScaleTargetRef is the workload to scale, in the same namespace.
	ScaleTargetRef ScaleTargetReference `json:"scaleTargetRef"`

	// MinReplicas is the lowest number of replicas to scale to, across all clusters.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100000
	MinReplicas *int32 `json:"minReplicas,omitempty"`

	// MaxReplicas is the highest number of replicas to scale to, across all clusters.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100000
	MaxReplicas int32 `json:"maxReplicas"`

	// Metrics each propose a number of replicas, and the highest number wins.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=8
	Metrics []MetricSpec `json:"metrics"`

	// Behavior limits how fast the number changes. By default, it may double or
	// grow by 4 every 15 seconds, and falls to the highest recommendation of the
	// last five minutes.
	// +optional
	Behavior *ScalingBehavior `json:"behavior,omitempty"`
}

// ScaleTargetReference identifies a workload in the same namespace.
type ScaleTargetReference struct {
	// Kind is the kind of the workload, in API group flotilla.dev. For example,
	// Runner.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]+$`
	Kind string `json:"kind"`

	// Name is the name of the workload.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[-a-z0-9.]+$`
	Name string `json:"name"`
}

// MetricSourceType says what a metric measures.
//
// +kubebuilder:validation:Enum=Resource;ContainerResource
type MetricSourceType string

// The types of metric.
const (
	MetricResource          MetricSourceType = "Resource"
	MetricContainerResource MetricSourceType = "ContainerResource"
)

// MetricResourceName is a resource that metrics.k8s.io measures.
//
// +kubebuilder:validation:Enum=cpu;memory
type MetricResourceName string

// The resources that a metric can measure.
const (
	MetricCPU    MetricResourceName = "cpu"
	MetricMemory MetricResourceName = "memory"
)

// MetricSpec is one metric and its target.
//
// +kubebuilder:validation:XValidation:rule="has(self.resource) == (self.type == 'Resource')",message="resource is required for type Resource, and is only for that type"
// +kubebuilder:validation:XValidation:rule="has(self.containerResource) == (self.type == 'ContainerResource')",message="containerResource is required for type ContainerResource, and is only for that type"
type MetricSpec struct {
	// Type is Resource or ContainerResource.
	Type MetricSourceType `json:"type"`

	// Resource measures whole pods.
	// +optional
	Resource *ResourceMetricSource `json:"resource,omitempty"`

	// ContainerResource measures one container of each pod.
	// +optional
	ContainerResource *ContainerResourceMetricSource `json:"containerResource,omitempty"`
}

// ResourceMetricSource is a target for the CPU or memory of whole pods.
type ResourceMetricSource struct {
	// Name is cpu or memory.
	Name MetricResourceName `json:"name"`
	// Target is the value to keep the metric at.
	Target MetricTarget `json:"target"`
}

// ContainerResourceMetricSource is a target for the CPU or memory of one container.
type ContainerResourceMetricSource struct {
	// Name is cpu or memory.
	Name MetricResourceName `json:"name"`
	// Container is the name of the container.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Container string `json:"container"`
	// Target is the value to keep the metric at.
	Target MetricTarget `json:"target"`
}

// MetricTargetType says how a target is expressed.
//
// +kubebuilder:validation:Enum=Utilization;AverageValue
type MetricTargetType string

// The types of target.
const (
	TargetUtilization  MetricTargetType = "Utilization"
	TargetAverageValue MetricTargetType = "AverageValue"
)

// MetricTarget is the value to keep a metric at.
//
// +kubebuilder:validation:XValidation:rule="has(self.averageUtilization) == (self.type == 'Utilization')",message="averageUtilization is required for type Utilization, and is only for that type"
// +kubebuilder:validation:XValidation:rule="has(self.averageValue) == (self.type == 'AverageValue')",message="averageValue is required for type AverageValue, and is only for that type"
type MetricTarget struct {
	// Type is Utilization or AverageValue.
	Type MetricTargetType `json:"type"`

	// AverageUtilization is the pods' total usage, as a percentage of their total
	// requests.
	// +optional
	// +kubebuilder:validation:Minimum=1
	AverageUtilization *int32 `json:"averageUtilization,omitempty"`

	// AverageValue is the usage for each pod, such as 500m or 1Gi. It is more than
	// zero, and has no exponent.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^[0-9.]*[1-9][0-9.]*([numkMGTPE]|[KMGTPE]i)?$`
	// +kubebuilder:validation:XValidation:rule="type(self) == string || self > 0",message="must be more than zero"
	AverageValue *resource.Quantity `json:"averageValue,omitempty"`
}

// ScalingBehavior has the rules for each direction.
type ScalingBehavior struct {
	// ScaleUp has the rules for adding replicas.
	// +optional
	ScaleUp *ScalingRules `json:"scaleUp,omitempty"`
	// ScaleDown has the rules for removing replicas.
	// +optional
	ScaleDown *ScalingRules `json:"scaleDown,omitempty"`
}

// ScalingPolicySelect chooses among policies.
//
// +kubebuilder:validation:Enum=Max;Min;Disabled
type ScalingPolicySelect string

// The ways to choose among policies.
const (
	SelectMaxChange ScalingPolicySelect = "Max"
	SelectMinChange ScalingPolicySelect = "Min"
	SelectDisabled  ScalingPolicySelect = "Disabled"
)

// ScalingRules limit scaling in one direction.
type ScalingRules struct {
	// StabilizationWindowSeconds is how long every recommendation must have called
	// for a change before it is made. Defaults to 0 for scaleUp, and 300 for
	// scaleDown.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=3600
	StabilizationWindowSeconds *int32 `json:"stabilizationWindowSeconds,omitempty"`

	// SelectPolicy is Max for the policy that allows the largest change, Min for
	// the smallest, or Disabled for no change in this direction. Defaults to Max.
	// +optional
	SelectPolicy ScalingPolicySelect `json:"selectPolicy,omitempty"`

	// Policies limit the change in a period. Defaults to 4 pods or 100 percent in
	// 15 seconds for scaleUp, and 100 percent in 15 seconds for scaleDown.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=8
	Policies []ScalingPolicy `json:"policies,omitempty"`

	// Tolerance is how far a metric may be from its target, in this direction,
	// without a change. For example, "0.05" or 50m is 5 percent. Defaults to 10
	// percent.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^[0-9.]*[0-9][num]?$`
	// +kubebuilder:validation:XValidation:rule="type(self) == string || self >= 0",message="must not be negative"
	Tolerance *resource.Quantity `json:"tolerance,omitempty"`
}

// ScalingPolicyType is the unit of a policy's value.
//
// +kubebuilder:validation:Enum=Pods;Percent
type ScalingPolicyType string

// The types of policy.
const (
	PolicyPods    ScalingPolicyType = "Pods"
	PolicyPercent ScalingPolicyType = "Percent"
)

// ScalingPolicy is the largest change that is allowed in a period.
type ScalingPolicy struct {
	// Type is Pods or Percent.
	Type ScalingPolicyType `json:"type"`
	// Value is a number of pods, or a percentage of the replicas at the start of
	// the period.
	// +kubebuilder:validation:Minimum=1
	Value int32 `json:"value"`
	// PeriodSeconds is the length of the period.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1800
	PeriodSeconds int32 `json:"periodSeconds"`
}

// FleetAutoscalerList is a list of FleetAutoscalers.
//
// +kubebuilder:object:root=true
type FleetAutoscalerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []FleetAutoscaler `json:"items"`
}
