package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func init() { register(&WorkerPool{}, &WorkerPoolList{}) }

// WorkerPool runs Agent Substrate workers across clusters. A cluster that has
// substrate installed gets an ate.dev WorkerPool with this object's labels, in
// the API version and with the fields that the cluster serves. A cluster
// without substrate gets a plain Deployment, but only if the pool sets
// ateomImage rather than workerImage.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=flotilla,shortName=flwp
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

	// Spec defines the workers to run, their number and the clusters to run them
	// on.
	// +required
	Spec WorkerPoolSpec `json:"spec"`
	// Status is the observed state of the workload across all clusters. Pods on
	// silent clusters, which have stopped sending heartbeats, are not counted.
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

// WorkerPoolSpec is the desired state of a WorkerPool.
//
// +kubebuilder:validation:XValidation:rule="has(self.ateomImage) != has(self.workerImage)",message="exactly one of spec.workerImage and spec.ateomImage is required"
// +kubebuilder:validation:XValidation:rule="!has(self.sandboxClasses) || !has(self.sandboxConfigName) || size(self.sandboxConfigName) == 0",message="spec.sandboxConfigName can't be set beside spec.sandboxClasses: use configRef there"
// +kubebuilder:validation:XValidation:rule="!has(self.sandboxClasses) || self.sandboxClass == 'gvisor' || self.sandboxClasses.all(c, c.name == self.sandboxClass)",message="spec.sandboxClass contradicts spec.sandboxClasses: remove it"
type WorkerPoolSpec struct {
	WorkerPoolFields `json:",inline"`

	// Replicas is the total number of workers across all clusters. With placement
	// strategy Duplicated, it is the number of workers on each cluster.
	// +required
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100000
	Replicas int32 `json:"replicas"`

	FleetSpec `json:",inline"`
}

// WorkerPoolFields are the fields that are specific to a WorkerPool. They are
// rendered into each cluster's objects, and overrides may patch them.
type WorkerPoolFields struct {
	// WorkerImage is the container image of the workers. A pool that sets it needs
	// substrate's controller, so it runs only on clusters that have substrate
	// installed. Set exactly one of workerImage and ateomImage.
	// +optional
	// +kubebuilder:validation:MinLength=1
	WorkerImage string `json:"workerImage,omitempty"`

	// AteomImage is the container image of the workers, under the field name that
	// earlier versions of substrate use. A pool that sets it can also run on
	// clusters without substrate, as a plain Deployment.
	// +optional
	// +kubebuilder:validation:MinLength=1
	AteomImage string `json:"ateomImage,omitempty"`

	// Template configures the workers' pods, including their nodes and resources.
	// +optional
	Template *WorkerTemplate `json:"template,omitempty"`

	// SandboxClasses is a pointer so that WorkerPoolFields stays comparable with ==.

	// SandboxClasses lists the sandbox class of the pool, and must have exactly
	// one entry. It replaces sandboxClass and sandboxConfigName. Versions of
	// substrate that have this field do not allow the class's name to change.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1
	SandboxClasses *[]WorkerSandboxClass `json:"sandboxClasses,omitempty"`

	// SandboxClass is how workers isolate their actors: gvisor or microvm. Workers
	// of class microvm need /dev/kvm. The default is ignored if sandboxClasses is
	// set. Defaults to gvisor.
	// +optional
	// +kubebuilder:default=gvisor
	SandboxClass SandboxClass `json:"sandboxClass,omitempty"`

	// SandboxConfigName is the name of a SandboxConfig of the same class on each
	// cluster. It is passed to the ate.dev WorkerPool, and does not affect the
	// pods. If unset, substrate uses the default config of the class.
	// +optional
	SandboxConfigName string `json:"sandboxConfigName,omitempty"`

	// UpdateStrategy is how the pods within one cluster are replaced. Changing it
	// makes a new revision, and restarts no pod. An ate.dev WorkerPool has no such
	// setting, so a pool that sets it runs only as a plain Deployment.
	// +optional
	UpdateStrategy *UpdateStrategy `json:"updateStrategy,omitempty"`

	// RunDir is the host directory that the workers share with substrate's daemon
	// on the node. It is mounted at the same path in the pod. It applies only on
	// clusters that get a plain Deployment: for an ate.dev WorkerPool, substrate's
	// controller chooses the directory. Defaults to /var/lib/ateom-gvisor.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="self.matches('^(/[^/:]+)+$') && !self.matches('/[.][.]?(/|$)')",message="must be an absolute path below /, with no colon, dot segment or trailing slash"
	RunDir string `json:"runDir,omitempty"`
}

// WorkerSandboxClass is a sandbox class and its config.
type WorkerSandboxClass struct {
	// Name is the sandbox class: gvisor or microvm.
	// +required
	Name SandboxClass `json:"name"`

	// ConfigRef refers to a SandboxConfig of this class on each cluster. If unset,
	// substrate uses the default config of the class.
	// +optional
	ConfigRef *SandboxConfigReference `json:"configRef,omitempty"`
}

// SandboxConfigReference refers to an Agent Substrate SandboxConfig.
type SandboxConfigReference struct {
	// Name is the name of the SandboxConfig.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// SandboxClass is a method of isolating a worker's actors.
//
// +kubebuilder:validation:Enum=gvisor;microvm
type SandboxClass string

const (
	// SandboxGVisor isolates actors with gVisor.
	SandboxGVisor SandboxClass = "gvisor"
	// SandboxMicroVM isolates actors in virtual machines.
	SandboxMicroVM SandboxClass = "microvm"
)

// WorkerTemplate contains the fields of a worker's pod that a WorkerPool may
// set.
type WorkerTemplate struct {
	// Labels are added to the workers' Deployment and pods.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule="self.all(key, !key.matches('(^|[.])(ate|flotilla)[.]dev/'))",message="keys under ate.dev and flotilla.dev are reserved",messageExpression="'keys under ate.dev and flotilla.dev are reserved, and %s is one'.format([self.filter(key, key.matches('(^|[.])(ate|flotilla)[.]dev/'))[0]])"
	Labels map[string]string `json:"labels,omitempty"`

	// Annotations are added to the workers' Deployment and pods.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule="self.all(key, !key.matches('(^|[.])(ate|flotilla)[.]dev/'))",message="keys under ate.dev and flotilla.dev are reserved",messageExpression="'keys under ate.dev and flotilla.dev are reserved, and %s is one'.format([self.filter(key, key.matches('(^|[.])(ate|flotilla)[.]dev/'))[0]])"
	Annotations map[string]string `json:"annotations,omitempty"`

	// ServiceAccountName is the name of the pods' ServiceAccount, which must exist
	// on each cluster.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	ServiceAccountName string `json:"serviceAccountName,omitempty"`

	// NodeSelector contains the labels that a node must have to run the pods.
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// Tolerations allow the pods to run on nodes with matching taints.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// PriorityClassName is the name of the pods' PriorityClass, which must exist
	// on each cluster.
	// +optional
	PriorityClassName string `json:"priorityClassName,omitempty"`

	// NodeAffinity is the node affinity of the pods, as in a pod's
	// spec.affinity.nodeAffinity.
	// +optional
	NodeAffinity *corev1.NodeAffinity `json:"nodeAffinity,omitempty"`

	// Resources are the resource requests and limits of each worker. The claims
	// field is ignored, as it is in substrate.
	// +optional
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`
}

// WorkerPoolAPI describes the ate.dev WorkerPool API that a spoke serves.
type WorkerPoolAPI struct {
	// Version is the API version that the agent uses: v1alpha1 if the cluster
	// serves it, and otherwise the cluster's preferred version.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
	Version string `json:"version"`

	// Fields lists the fields of the ate.dev WorkerPool's spec, up to two levels
	// deep, such as "template.labels". It is unset if the cluster publishes no
	// schema.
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
