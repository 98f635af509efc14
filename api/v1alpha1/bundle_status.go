package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// BundleStatus is the bundle state: what the agent observes of a Bundle's
// objects and pods on its cluster.
type BundleStatus struct {
	// ObservedGeneration is the generation of the Bundle that the agent has
	// acknowledged, and that this status describes.
	// +optional
	// +kubebuilder:validation:Minimum=0
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Revision is the ID of the revision whose pods updatedReplicas counts.
	// +optional
	// +kubebuilder:validation:MaxLength=32
	Revision string `json:"revision,omitempty"`

	// Ready is true when every object is applied, the number of pods equals
	// spec.replicas, and all of them are up to date and ready. For a Bundle with
	// no objects, it is true when every pod is ready or has succeeded.
	// +optional
	Ready bool `json:"ready"`

	// ProvenRevision is the ID of the last revision that was ready on this
	// cluster. The agent sets it to revision when ready is true and there is at
	// least one pod. Otherwise it keeps its previous value.
	// +optional
	// +kubebuilder:validation:MaxLength=32
	ProvenRevision string `json:"provenRevision,omitempty"`

	// ProvenSidecar is set if the pods of provenRevision ran Flotilla's sidecar.
	// A rollback returns to that image.
	// +optional
	ProvenSidecar *BundleSidecar `json:"provenSidecar,omitempty"`

	// Removed is true when the removal that spec.remove requested is complete: the
	// objects and their pods are gone.
	// +optional
	Removed bool `json:"removed,omitempty"`

	// Held is set when the agent's AppliedBundle did not come from an earlier
	// generation of this Bundle, for example after the hub was restored from a
	// backup or rebuilt. While it is set, the agent does not apply this Bundle's
	// spec, and the rest of this status describes the AppliedBundle.
	// +optional
	Held *HeldOrder `json:"held,omitempty"`

	// ResourceCount is the number of observed pods and Services.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2000000
	ResourceCount int32 `json:"resourceCount"`

	// Replicas is the number of observed pods. For a workload, it excludes pods
	// that are terminating or have finished.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	Replicas int32 `json:"replicas"`

	// ReadyReplicas is the number of observed pods that are ready.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	ReadyReplicas int32 `json:"readyReplicas"`

	// UpdatedReplicas is the number of observed pods that run the revision in this
	// status.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	UpdatedReplicas int32 `json:"updatedReplicas"`

	// StoppingReplicas is the number of pods that have been told to stop, and are
	// finishing their work. A pod that outstays its grace period by a minute no
	// longer counts, and is the problem StuckTerminating.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	StoppingReplicas int32 `json:"stoppingReplicas,omitempty"`

	// StoppingUntil is when the last of those pods' grace periods ends.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self > timestamp('1970-01-01T00:00:00Z')",message="must be after 1970"
	StoppingUntil metav1.Time `json:"stoppingUntil,omitzero"`

	// ScheduledReplicas is the number of observed pods, of any revision, that are
	// assigned to a node.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	ScheduledReplicas int32 `json:"scheduledReplicas,omitempty"`

	// UnschedulableReplicas is the number of replicas that the cluster does not
	// create or does not schedule. A replica counts at once if the cause is known,
	// such as a lack of capacity, a ResourceQuota or an object that cannot be
	// applied, and otherwise after 30 seconds. It does not count while it only
	// waits for another pod to stop or to become ready.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	UnschedulableReplicas int32 `json:"unschedulableReplicas,omitempty"`

	// ReadySpan is the lowest replica count that keeps every ready pod of a
	// StatefulSet. For example, it is 3 if only the pods with ordinals 0 and 2 are
	// ready. It is 0 if no pod is ready, and is set only for a StatefulSet.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	ReadySpan int32 `json:"readySpan,omitempty"`

	// UnhealthyObjects is the number of a ManifestWorkload's objects that are not
	// known to be applied and healthy. It excludes the object named by
	// spec.divide. While it is above 0, this cluster's replicas do not count as
	// replacements for replicas that are moving from another cluster.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	UnhealthyObjects int32 `json:"unhealthyObjects,omitempty"`

	// KeptObjects lists up to 20 objects that are no longer part of the workload
	// but remain on the cluster, because the agent never deletes them.
	// PersistentVolumeClaims are an example.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	KeptObjects []ObjectReference `json:"keptObjects,omitempty"`

	// AddedFields lists up to 20 fields that someone on the cluster has added to
	// the workload's containers. They do not affect ready.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	AddedFields []AddedField `json:"addedFields,omitempty"`

	// Resources lists up to 20 of the objects that the agent has applied.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	Resources []AppliedResource `json:"resources,omitempty"`

	// PodStatuses summarizes up to 20 pods. Pods with problems come first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	PodStatuses []PodSummary `json:"podStatuses,omitempty"`

	// ServiceStatuses summarizes up to 20 Services. Services that are not ready
	// come first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	ServiceStatuses []ServiceSummary `json:"serviceStatuses,omitempty"`

	// Problems explains why pods are not ready, with one entry for each reason.
	// Transient problems come last. Otherwise the most common reason comes first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	Problems []Problem `json:"problems,omitempty"`
}

// HeldOrder describes the AppliedBundle that an agent keeps running when it
// does not accept the Bundle's spec, as after the hub was restored or rebuilt.
type HeldOrder struct {
	// Token identifies the AppliedBundle's spec. The hub copies the token to
	// spec.supersedes to let the agent replace that spec.
	// +kubebuilder:validation:MaxLength=64
	Token string `json:"token"`

	// Replicas is the AppliedBundle's spec.replicas.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100000
	Replicas int32 `json:"replicas"`

	// Form is the AppliedBundle's spec.form. Set only for a WorkerPool.
	// +optional
	Form Form `json:"form,omitempty"`

	// Sidecar is set if the AppliedBundle's pods run Flotilla's sidecar.
	// +optional
	Sidecar *BundleSidecar `json:"sidecar,omitempty"`

	// RestartedAt is the workload's spec.restartedAt that the AppliedBundle's pods
	// were rendered with, if any. A rebuilt hub restores that field from it.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self > timestamp('1970-01-01T00:00:00Z')",message="must be after 1970"
	RestartedAt *metav1.Time `json:"restartedAt,omitempty"`

	// IssuedAt is the AppliedBundle's spec.issuedAt.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self > timestamp('1970-01-01T00:00:00Z')",message="must be after 1970"
	IssuedAt metav1.MicroTime `json:"issuedAt,omitzero"`
}

// BundleSidecar lets the hub keep a sidecar's image, and so restart no pod.
type BundleSidecar struct {
	// Image is the sidecar's image.
	// +kubebuilder:validation:MaxLength=1024
	Image string `json:"image"`

	// TemplateHash is the spec.observe.templateHash of the pods that run it.
	// +kubebuilder:validation:MaxLength=64
	TemplateHash string `json:"templateHash"`
}

// AppliedResource identifies an object that the agent has applied on a spoke.
type AppliedResource struct {
	// APIVersion is the API group and version of the object, such as apps/v1.
	// +kubebuilder:validation:MaxLength=317
	APIVersion string `json:"apiVersion"`
	// Kind is the kind of the object.
	// +kubebuilder:validation:MaxLength=64
	Kind string `json:"kind"`
	// Name is the name of the object.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// UID is the UID of the object on the spoke.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	UID types.UID `json:"uid"`
}

// AddedField is a field of one of the workload's containers that the workload
// does not set, and that someone has set on a spoke. Its value is never reported.
type AddedField struct {
	// Object is the object that has the container, such as a Deployment.
	Object ObjectReference `json:"object"`

	// Container is the name of the container or init container. It is absent for
	// a field of the pod spec: a serviceAccountName that an earlier agent failed
	// to remove.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Container string `json:"container,omitempty"`

	// Field is the path of the field within the container, such as command or
	// resources.limits. For an entry of a list, it is the path of the list, such
	// as env.
	// +kubebuilder:validation:MaxLength=128
	Field string `json:"field"`

	// Manager is the field manager that set the field, such as kubectl-edit.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	Manager string `json:"manager,omitempty"`
}

// PodSummary is a summary of a pod's status.
type PodSummary struct {
	// Name is the name of the pod.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// Ready is true if the pod's Ready condition is True and the pod is not
	// terminating.
	Ready bool `json:"ready"`

	// Phase is the pod's status.phase, or Terminating if the pod is being deleted.
	// +optional
	// +kubebuilder:validation:MaxLength=16
	Phase string `json:"phase,omitempty"`

	// Node is the name of the node that the pod is assigned to.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Node string `json:"node,omitempty"`

	// Restarts is the total number of restarts of the pod's containers.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Restarts int32 `json:"restarts,omitempty"`

	// Reason is the reason for the pod's problem, such as ImagePullBackOff. Empty
	// if the pod has no problem.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	Reason string `json:"reason,omitempty"`

	// Message is a human-readable description of the problem.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	Message string `json:"message,omitempty"`
}

// ServiceSummary is a summary of a Service.
type ServiceSummary struct {
	// Name is the name of the Service.
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`

	// Ready is true unless the Service is of type LoadBalancer and has no address
	// yet.
	Ready bool `json:"ready"`

	// Type is the type of the Service, such as ClusterIP.
	// +optional
	// +kubebuilder:validation:MaxLength=16
	Type string `json:"type,omitempty"`

	// Address is the first of these that the Service has: a load balancer address,
	// an external name or a cluster IP.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Address string `json:"address,omitempty"`

	// Ports lists the ports of the Service. For example, "80/TCP,443/TCP".
	// +optional
	// +kubebuilder:validation:MaxLength=128
	Ports string `json:"ports,omitempty"`
}
