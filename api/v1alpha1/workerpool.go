package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func init() { register(&WorkerPool{}, &WorkerPoolList{}) }

// WorkerPool runs Agent Substrate workers across the fleet. A cluster that serves ate.dev
// WorkerPools gets one of those, in the version and fields that it serves, with this object's labels.
// Any other cluster gets the Deployment itself, unless the pool has a workerImage.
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
//
// +kubebuilder:validation:XValidation:rule="has(self.ateomImage) != has(self.workerImage)",message="exactly one of spec.workerImage and spec.ateomImage is required"
// +kubebuilder:validation:XValidation:rule="!has(self.sandboxClasses) || !has(self.sandboxConfigName) || size(self.sandboxConfigName) == 0",message="spec.sandboxConfigName can't be set beside spec.sandboxClasses: use configRef there"
// +kubebuilder:validation:XValidation:rule="!has(self.sandboxClasses) || self.sandboxClass == 'gvisor' || self.sandboxClasses.all(c, c.name == self.sandboxClass)",message="spec.sandboxClass contradicts spec.sandboxClasses: remove it"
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
	// WorkerImage is the workers' image. Such workers need substrate's controller, so the pool goes
	// only to clusters that run substrate.
	// +optional
	// +kubebuilder:validation:MinLength=1
	WorkerImage string `json:"workerImage,omitempty"`

	// AteomImage is substrate's earlier name for workerImage. A pool that uses it also goes to
	// clusters without substrate, as a Deployment.
	// +optional
	// +kubebuilder:validation:MinLength=1
	AteomImage string `json:"ateomImage,omitempty"`

	// Template says which nodes the workers run on, and what they take there.
	// +optional
	Template *WorkerTemplate `json:"template,omitempty"`

	// A pointer keeps this struct comparable.

	// SandboxClasses holds the pool's one sandbox class. It takes the place of sandboxClass and
	// sandboxConfigName. A substrate that serves this field refuses a change of the class's name.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1
	SandboxClasses *[]WorkerSandboxClass `json:"sandboxClasses,omitempty"`

	// SandboxClass is gvisor or microvm. Workers of class microvm need /dev/kvm. The default has no
	// effect beside sandboxClasses.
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

// WorkerSandboxClass is a sandbox class that a pool runs.
type WorkerSandboxClass struct {
	// Name is gvisor or microvm.
	// +required
	Name SandboxClass `json:"name"`

	// ConfigRef names a SandboxConfig of that class on each spoke. Without it, substrate takes the
	// class's default.
	// +optional
	ConfigRef *SandboxConfigReference `json:"configRef,omitempty"`
}

// SandboxConfigReference names one of substrate's SandboxConfigs.
type SandboxConfigReference struct {
	// Name is the SandboxConfig's.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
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
	// Labels go onto the workers' Deployment and pods.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule="self.all(key, !key.matches('(^|[.])(ate|flotilla)[.]dev/'))",message="keys under ate.dev and flotilla.dev are reserved"
	Labels map[string]string `json:"labels,omitempty"`

	// Annotations go onto the workers' Deployment and pods.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule="self.all(key, !key.matches('(^|[.])(ate|flotilla)[.]dev/'))",message="keys under ate.dev and flotilla.dev are reserved"
	Annotations map[string]string `json:"annotations,omitempty"`

	// ServiceAccountName names a ServiceAccount, which must exist on each spoke.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	ServiceAccountName string `json:"serviceAccountName,omitempty"`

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

// WorkerPoolAPI describes the ate.dev WorkerPool that a spoke serves.
type WorkerPoolAPI struct {
	// Version is the one that the agent uses: v1alpha1 while that is served, or else the preferred one.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
	Version string `json:"version"`

	// Fields lists the fields of its spec, two levels deep, such as "template.labels". It is absent if
	// the spoke publishes no schema.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=128
	Fields []string `json:"fields,omitempty"`
}

// WorkerPoolList is a list of WorkerPools.
//
// +kubebuilder:object:root=true
type WorkerPoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []WorkerPool `json:"items"`
}
