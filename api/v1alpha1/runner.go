package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func init() { register(&Runner{}, &RunnerList{}) }

// Runner runs replicas of one container, such as a CI runner, across clusters.
// Each cluster that is assigned replicas gets a Deployment and a Service.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=flotilla,shortName=flr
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

	// Spec defines the container to run, the number of replicas and the clusters
	// to run them on.
	// +required
	Spec RunnerSpec `json:"spec"`
	// Status is the observed state of the workload across all clusters. Pods on
	// silent clusters, which have stopped sending heartbeats, are not counted.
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

// RunnerSpec is the desired state of a Runner.
type RunnerSpec struct {
	RunnerFields `json:",inline"`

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

// RunnerFields are the fields that are specific to a Runner. They are rendered
// into each cluster's objects, and overrides may patch them.
type RunnerFields struct {
	// Image is the container image to run.
	// +required
	// +kubebuilder:validation:MinLength=1
	Image string `json:"image"`

	// Port is the TCP port that the container listens on. A pod is ready when this
	// port accepts connections, and the Service exposes the same port. Set it to 0
	// if the container does not listen on any port: the Runner then has no
	// readiness probe and no Service. Defaults to 80.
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

	// Env lists environment variables to set in the container.
	// +optional
	// +listType=map
	// +listMapKey=name
	Env []corev1.EnvVar `json:"env,omitempty" patchStrategy:"merge" patchMergeKey:"name"`

	// EnvFrom lists ConfigMaps and Secrets whose keys become environment variables
	// in the container.
	// +optional
	// +listType=atomic
	EnvFrom []corev1.EnvFromSource `json:"envFrom,omitempty"`

	// Resources are the resource requests and limits of the container.
	// +optional
	// +kubebuilder:validation:XValidation:rule="!has(self.claims)",fieldPath=".claims",reason=FieldValueForbidden,message="a Runner has no resource claims; use a PodSpecWorkload"
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`

	// VolumeMounts lists the volumes to mount in the container.
	// +optional
	// +listType=map
	// +listMapKey=mountPath
	VolumeMounts []corev1.VolumeMount `json:"volumeMounts,omitempty" patchStrategy:"merge" patchMergeKey:"mountPath"`

	// SecurityContext is the security context of the container.
	// +optional
	SecurityContext *corev1.SecurityContext `json:"securityContext,omitempty"`

	// Lifecycle contains the lifecycle hooks of the container. For example, a
	// preStop hook can wait for a running job to finish, for up to
	// terminationGracePeriodSeconds.
	// +optional
	Lifecycle *corev1.Lifecycle `json:"lifecycle,omitempty"`

	// InitContainers run in order before the main container starts. An init
	// container with restartPolicy Always keeps running as a sidecar.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:XValidation:rule="self.all(c, has(c.image) && c.image.size() > 0)",reason=FieldValueRequired,message="every container needs an image",messageExpression="'every container needs an image, and %s has none'.format([self.filter(c, !has(c.image) || c.image.size() == 0)[0].name])"
	// +kubebuilder:validation:XValidation:rule="self.all(c, c.name != 'runtime')",message="the name runtime is the main container's"
	InitContainers []corev1.Container `json:"initContainers,omitempty" patchStrategy:"merge" patchMergeKey:"name"`

	// Volumes lists the volumes of the pod. A ConfigMap or Secret that a volume
	// refers to is propagated from the hub if it has the label
	// flotilla.dev/propagate=true.
	// +optional
	// +listType=map
	// +listMapKey=name
	Volumes []corev1.Volume `json:"volumes,omitempty" patchStrategy:"merge,retainKeys" patchMergeKey:"name"`

	// PodSecurityContext is the security context of the pod.
	// +optional
	PodSecurityContext *corev1.PodSecurityContext `json:"podSecurityContext,omitempty"`

	// NodeSelector contains the labels that a node must have to run the pods.
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// Tolerations allow the pods to run on nodes with matching taints.
	// +optional
	// +listType=atomic
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// Affinity contains the scheduling constraints of the pods within a cluster.
	// It does not select clusters: use placement for that.
	// +optional
	Affinity *corev1.Affinity `json:"affinity,omitempty"`

	// PriorityClassName is the name of the pods' PriorityClass, which must exist
	// on each cluster.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	PriorityClassName string `json:"priorityClassName,omitempty"`

	// ServiceAccountName is the name of the pods' ServiceAccount, which must exist
	// on each cluster.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	ServiceAccountName string `json:"serviceAccountName,omitempty"`

	// ImagePullSecrets lists the Secrets to use for pulling images.
	// +optional
	// +listType=map
	// +listMapKey=name
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty" patchStrategy:"merge" patchMergeKey:"name"`

	// TerminationGracePeriodSeconds is how long a terminating pod has to finish
	// its job. Defaults to 30.
	// +optional
	// +kubebuilder:validation:Minimum=0
	TerminationGracePeriodSeconds *int64 `json:"terminationGracePeriodSeconds,omitempty"`

	// UpdateStrategy is how the pods within one cluster are replaced. Changing it
	// makes a new revision, and restarts no pod.
	// +optional
	UpdateStrategy *UpdateStrategy `json:"updateStrategy,omitempty"`
}

// RunnerList is a list of Runners.
//
// +kubebuilder:object:root=true
type RunnerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Runner `json:"items"`
}
