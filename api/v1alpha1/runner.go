package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func init() { register(&Runner{}, &RunnerList{}) }

// Runner runs one container, such as a CI runner, across the fleet. Each cluster with a share gets
// a Deployment and a Service.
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
type Runner struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec RunnerSpec `json:"spec"`
	// Status is what the live clusters report.
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	// +structType=atomic
	Status FleetStatus `json:"status,omitzero"`
}

// Count implements Workload.
func (r *Runner) Count() int32 { return ptr.Deref(r.Spec.Replicas, 1) }

// FleetSpec implements Workload.
func (r *Runner) FleetSpec() *FleetSpec { return &r.Spec.FleetSpec }

// FleetStatus implements Workload.
func (r *Runner) FleetStatus() *FleetStatus { return &r.Status }

// RunnerSpec says what to run, how many and where.
type RunnerSpec struct {
	RunnerFields `json:",inline"`

	// Replicas is the number of pods in the whole fleet, or on each cluster under strategy Duplicated.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100000
	Replicas *int32 `json:"replicas,omitempty"`

	FleetSpec `json:",inline"`
}

// RunnerFields are a Runner's own fields: those that are rendered, and that overrides may patch.
type RunnerFields struct {
	// Image is the container's image.
	// +required
	// +kubebuilder:validation:MinLength=1
	Image string `json:"image"`

	// Port is the TCP port that the container listens on. A pod is ready once it accepts
	// connections, and the Service offers the same number. 0 is for a runner that listens on
	// nothing: it gets no readiness probe and no Service.
	// +optional
	// +kubebuilder:default=80
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=65535
	Port *int32 `json:"port,omitempty"`

	// Command replaces the image's entrypoint.
	// +optional
	// +listType=atomic
	Command []string `json:"command,omitempty"`

	// Args replaces the image's arguments.
	// +optional
	// +listType=atomic
	Args []string `json:"args,omitempty"`

	// Env sets environment variables, as in a pod's container.
	// +optional
	// +listType=map
	// +listMapKey=name
	Env []corev1.EnvVar `json:"env,omitempty" patchStrategy:"merge" patchMergeKey:"name"`

	// EnvFrom sets environment variables from whole ConfigMaps and Secrets.
	// +optional
	// +listType=atomic
	EnvFrom []corev1.EnvFromSource `json:"envFrom,omitempty"`

	// Resources holds the container's requests and limits.
	// +optional
	// +kubebuilder:validation:XValidation:rule="!has(self.claims)",fieldPath=".claims",reason=FieldValueForbidden,message="a Runner has no resource claims; use a PodSpecWorkload"
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`

	// VolumeMounts mount volumes into the container.
	// +optional
	// +listType=map
	// +listMapKey=mountPath
	VolumeMounts []corev1.VolumeMount `json:"volumeMounts,omitempty" patchStrategy:"merge" patchMergeKey:"mountPath"`

	// SecurityContext is the container's.
	// +optional
	SecurityContext *corev1.SecurityContext `json:"securityContext,omitempty"`

	// Lifecycle holds the container's hooks. A preStop hook can wait for a job to finish, within
	// terminationGracePeriodSeconds.
	// +optional
	Lifecycle *corev1.Lifecycle `json:"lifecycle,omitempty"`

	// InitContainers run in order before the container. One with restartPolicy Always keeps running beside it.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:XValidation:rule="self.all(c, has(c.image) && c.image.size() > 0)",reason=FieldValueRequired,message="every container needs an image"
	// +kubebuilder:validation:XValidation:rule="self.all(c, c.name != 'runtime')",message="the name runtime is the main container's"
	InitContainers []corev1.Container `json:"initContainers,omitempty" patchStrategy:"merge" patchMergeKey:"name"`

	// Volumes are the pod's. A ConfigMap or Secret that one names can travel from the hub.
	// +optional
	// +listType=map
	// +listMapKey=name
	Volumes []corev1.Volume `json:"volumes,omitempty" patchStrategy:"merge,retainKeys" patchMergeKey:"name"`

	// PodSecurityContext is the pod's securityContext.
	// +optional
	PodSecurityContext *corev1.PodSecurityContext `json:"podSecurityContext,omitempty"`

	// NodeSelector holds labels that a pod's node must have.
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// Tolerations let the pods run on tainted nodes.
	// +optional
	// +listType=atomic
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// Affinity says which nodes of a cluster the pods need or prefer. It doesn't choose clusters.
	// +optional
	Affinity *corev1.Affinity `json:"affinity,omitempty"`

	// PriorityClassName names the pods' PriorityClass, which must exist on each spoke.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	PriorityClassName string `json:"priorityClassName,omitempty"`

	// ServiceAccountName names the pods' ServiceAccount, which must exist on each spoke.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	ServiceAccountName string `json:"serviceAccountName,omitempty"`

	// ImagePullSecrets names the Secrets with which to pull the image.
	// +optional
	// +listType=map
	// +listMapKey=name
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty" patchStrategy:"merge" patchMergeKey:"name"`

	// TerminationGracePeriodSeconds is how long a stopping pod has to finish its job. Without it,
	// Kubernetes allows 30.
	// +optional
	// +kubebuilder:validation:Minimum=0
	TerminationGracePeriodSeconds *int64 `json:"terminationGracePeriodSeconds,omitempty"`
}

// RunnerList is a list of Runners.
//
// +kubebuilder:object:root=true
type RunnerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Runner `json:"items"`
}
