package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func init() { register(&WorkerPool{}, &WorkerPoolList{}) }

// WorkerPool runs Agent Substrate workers across the fleet. A cluster that serves ate.dev
// WorkerPools gets one of those, with this object's labels. Any other gets the Deployment itself.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=flotilla
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.replicas,selectorpath=.status.selector
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="metadata.name must be at most 63 characters"
// +kubebuilder:printcolumn:name="Desired",type=integer,JSONPath=`.status.desiredReplicas`
// +kubebuilder:printcolumn:name="Ready",type=integer,JSONPath=`.status.readyReplicas`
// +kubebuilder:printcolumn:name="Up-to-date",type=integer,JSONPath=`.status.updatedReplicas`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
type WorkerPool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec WorkerPoolSpec `json:"spec"`
	// Status is what the live clusters report.
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	// +structType=atomic
	Status FleetStatus `json:"status,omitzero"`
}

// Count implements Workload.
func (p *WorkerPool) Count() int32 { return p.Spec.Replicas }

// FleetSpec implements Workload.
func (p *WorkerPool) FleetSpec() *FleetSpec { return &p.Spec.FleetSpec }

// FleetStatus implements Workload.
func (p *WorkerPool) FleetStatus() *FleetStatus { return &p.Status }

// WorkerPoolSpec says which workers to run, how many and where.
type WorkerPoolSpec struct {
	WorkerPoolFields `json:",inline"`

	// Replicas is the number of workers in the whole fleet, or on each cluster under strategy Duplicated.
	// +required
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100000
	Replicas int32 `json:"replicas"`

	FleetSpec `json:",inline"`
}

// WorkerPoolFields are a WorkerPool's own fields: those that are rendered, and that overrides may patch.
type WorkerPoolFields struct {
	// AteomImage is the workers' image.
	// +required
	// +kubebuilder:validation:MinLength=1
	AteomImage string `json:"ateomImage"`

	// Template says which nodes the workers run on, and what they take there.
	// +optional
	Template *WorkerTemplate `json:"template,omitempty"`

	// SandboxClass is gvisor or microvm. Workers of class microvm mount /dev/kvm, and run only on
	// nodes labelled ate.dev/sandboxClass=microvm.
	// +optional
	// +kubebuilder:default=gvisor
	SandboxClass SandboxClass `json:"sandboxClass,omitempty"`

	// SandboxConfigName names a SandboxConfig of the same class on each spoke. Without it, substrate
	// takes the class's default. It is passed to the ate.dev object, and has no effect on pods.
	// +optional
	SandboxConfigName string `json:"sandboxConfigName,omitempty"`

	// RunDir is the host directory that workers share with the node's daemon, mounted at the same
	// path. Without it, that is /var/lib/ateom-gvisor. It applies where a cluster gets the
	// Deployment; for an ate.dev object, substrate's own controller chooses the directory.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="self.matches('^(/[^/:]+)+$') && !self.matches('/[.][.]?(/|$)')",message="must be an absolute path below /, with no colon, dot segment or trailing slash"
	RunDir string `json:"runDir,omitempty"`
}

// SandboxClass is a way to isolate a worker's actors.
//
// +kubebuilder:validation:Enum=gvisor;microvm
type SandboxClass string

const (
	// SandboxGVisor isolates actors with gVisor.
	SandboxGVisor SandboxClass = "gvisor"
	// SandboxMicroVM isolates actors in virtual machines.
	SandboxMicroVM SandboxClass = "microvm"
)

// WorkerTemplate holds the parts of a worker's pod that a WorkerPool may set.
type WorkerTemplate struct {
	// NodeSelector holds labels that a worker's node must have.
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// Tolerations let the workers run on tainted nodes.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// PriorityClassName names a PriorityClass, which must exist on each spoke.
	// +optional
	PriorityClassName string `json:"priorityClassName,omitempty"`

	// NodeAffinity is the pod's affinity.nodeAffinity.
	// +optional
	NodeAffinity *corev1.NodeAffinity `json:"nodeAffinity,omitempty"`

	// Resources holds a worker's requests and limits. As in substrate, claims have no effect.
	// +optional
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`
}

// WorkerPoolList is a list of WorkerPools.
//
// +kubebuilder:object:root=true
type WorkerPoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []WorkerPool `json:"items"`
}
