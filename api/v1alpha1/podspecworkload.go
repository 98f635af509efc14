package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func init() { register(&PodSpecWorkload{}, &PodSpecWorkloadList{}) }

// PodSpecWorkload runs replicas of any pod across clusters. Each cluster that
// is assigned replicas gets a Deployment, and also a Service if a container
// declares a port. The labels and annotations of this object are copied to the
// pods.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=flotilla,shortName=flpsw
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.replicas,selectorpath=.status.selector
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="metadata.name must be at most 63 characters"
// +kubebuilder:printcolumn:name="Desired",type=integer,JSONPath=`.status.desiredReplicas`
// +kubebuilder:printcolumn:name="Ready",type=integer,JSONPath=`.status.readyReplicas`
// +kubebuilder:printcolumn:name="Up-to-date",type=integer,JSONPath=`.status.updatedReplicas`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
type PodSpecWorkload struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec defines the pod to run, the number of replicas and the clusters to run
	// them on.
	// +required
	Spec PodSpecWorkloadSpec `json:"spec"`
	// Status is the observed state of the workload across all clusters. Pods on
	// silent clusters, which have stopped sending heartbeats, are not counted.
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	// +structType=atomic
	Status FleetStatus `json:"status,omitzero"`
}

// Count implements Workload.
func (w *PodSpecWorkload) Count() int32 { return ptr.Deref(w.Spec.Replicas, 1) }

// FleetSpec implements Workload.
func (w *PodSpecWorkload) FleetSpec() *FleetSpec { return &w.Spec.FleetSpec }

// FleetStatus implements Workload.
func (w *PodSpecWorkload) FleetStatus() *FleetStatus { return &w.Status }

// PodSpecWorkloadSpec is the desired state of a PodSpecWorkload.
type PodSpecWorkloadSpec struct {
	PodSpecWorkloadFields `json:",inline"`

	// Replicas is the total number of pods across all clusters. With placement
	// strategy Duplicated, it is the number of pods on each cluster. Defaults to
	// 1.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100000
	Replicas *int32 `json:"replicas,omitempty"`

	FleetSpec `json:",inline"`
}

// PodSpecWorkloadFields are the fields that are specific to a PodSpecWorkload.
// They are rendered into each cluster's objects, and overrides may patch them.
type PodSpecWorkloadFields struct {
	// PodSpec is the spec of the pods, as in a Deployment's spec.template.spec.
	// Run "kubectl explain pod.spec" for its fields.
	// +required
	// +kubebuilder:validation:XValidation:rule="self.containers.size() > 0",fieldPath=".containers",reason=FieldValueRequired,message="a pod needs at least one container"
	// +kubebuilder:validation:XValidation:rule="self.containers.all(c, has(c.image) && c.image.size() > 0)",fieldPath=".containers",reason=FieldValueRequired,message="every container needs an image",messageExpression="'every container needs an image, and %s has none'.format([self.containers.filter(c, !has(c.image) || c.image.size() == 0)[0].name])"
	// +kubebuilder:validation:XValidation:rule="!has(self.initContainers) || self.initContainers.all(c, has(c.image) && c.image.size() > 0)",fieldPath=".initContainers",reason=FieldValueRequired,message="every container needs an image",messageExpression="'every container needs an image, and %s has none'.format([self.initContainers.filter(c, !has(c.image) || c.image.size() == 0)[0].name])"
	// +kubebuilder:validation:XValidation:rule="!has(self.ephemeralContainers) || self.ephemeralContainers.size() == 0",fieldPath=".ephemeralContainers",reason=FieldValueForbidden,message="a Deployment's pods can't have them"
	// +kubebuilder:validation:XValidation:rule="!has(self.activeDeadlineSeconds)",fieldPath=".activeDeadlineSeconds",reason=FieldValueForbidden,message="a Deployment's pods can't have it"
	// +kubebuilder:validation:XValidation:rule="!has(self.restartPolicy) || self.restartPolicy.size() == 0 || self.restartPolicy == 'Always'",fieldPath=".restartPolicy",reason=FieldValueForbidden,message="a Deployment's pods allow only Always"
	PodSpec corev1.PodSpec `json:"podSpec"`

	// ServicePorts is how the ports of the Service are numbered. Sequential
	// numbers them 8080, 8081 and so on, in the order that the containers declare
	// their ports. Container uses the container port numbers. Defaults to
	// Sequential.
	// +optional
	// +kubebuilder:default=Sequential
	ServicePorts ServicePorts `json:"servicePorts,omitempty"`

	// UpdateStrategy is how the pods within one cluster are replaced. Changing it
	// makes a new revision, and restarts no pod.
	// +optional
	UpdateStrategy *UpdateStrategy `json:"updateStrategy,omitempty"`
}

// ServicePorts is a method of numbering a Service's ports.
//
// +kubebuilder:validation:Enum=Sequential;Container
type ServicePorts string

const (
	// ServicePortsSequential numbers the ports from 8080, in the order that they are declared.
	ServicePortsSequential ServicePorts = "Sequential"
	// ServicePortsContainer gives each port the number of its container port.
	ServicePortsContainer ServicePorts = "Container"
)

// PodSpecWorkloadList is a list of PodSpecWorkloads.
//
// +kubebuilder:object:root=true
type PodSpecWorkloadList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []PodSpecWorkload `json:"items"`
}
