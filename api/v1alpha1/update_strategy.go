package v1alpha1

import "k8s.io/apimachinery/pkg/util/intstr"

// UpdateStrategyType is the order in which a cluster replaces its pods.
//
// +kubebuilder:validation:Enum=RollingUpdate;Recreate
type UpdateStrategyType string

const (
	// UpdateRolling replaces a few pods at a time.
	UpdateRolling UpdateStrategyType = "RollingUpdate"
	// UpdateRecreate stops all of a cluster's old pods before it starts a new one.
	UpdateRecreate UpdateStrategyType = "Recreate"
)

// UpdateStrategy is how the pods within one cluster are replaced, as in a
// Deployment. spec.rollout decides when it is a cluster's turn.
//
// +kubebuilder:validation:XValidation:rule="!has(self.type) || self.type != 'Recreate' || !has(self.maxSurge) && !has(self.maxUnavailable)",message="type Recreate takes neither maxSurge nor maxUnavailable"
// +kubebuilder:validation:XValidation:rule="!has(self.maxSurge) || !has(self.maxUnavailable) || !(self.maxSurge in [dyn(0), dyn('0%')] && self.maxUnavailable in [dyn(0), dyn('0%')])",message="maxSurge and maxUnavailable can't both be 0"
type UpdateStrategy struct {
	// Type is RollingUpdate or Recreate. Recreate waits until all old pods have
	// gone before it starts a new one, which suits a ReadWriteOnce volume.
	// Defaults to RollingUpdate.
	// +optional
	Type UpdateStrategyType `json:"type,omitempty"`

	// MaxSurge is how many pods a cluster may run beyond its share during an
	// update, as a number or a percentage of the share, rounded up. Defaults to
	// 25%.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 100000 : self.matches('^(100|[1-9]?[0-9])%$')",message="must be a number from 0 to 100000, or a percentage from 0% to 100%"
	MaxSurge *intstr.IntOrString `json:"maxSurge,omitempty"`

	// MaxUnavailable is how many of a cluster's pods may be unavailable during an
	// update, as a number or a percentage of the share, rounded down. Set it to 1
	// if a new pod can't be scheduled beside an old one, as under required
	// anti-affinity. Defaults to 25%, or to 1 while the cluster has no capacity for
	// a new pod.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 100000 : self.matches('^(100|[1-9]?[0-9])%$')",message="must be a number from 0 to 100000, or a percentage from 0% to 100%"
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`

	// MinReadySeconds is how long a new pod must be ready before the update goes
	// on, and before the cluster counts as ready. Keep it below
	// rollout.progressDeadlineSeconds. Defaults to 0.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=86400
	MinReadySeconds int32 `json:"minReadySeconds,omitempty"`
}

// ExecNodeUpdateStrategy is how the exec nodes within one cluster are replaced,
// as in a StatefulSet.
type ExecNodeUpdateStrategy struct {
	// MaxUnavailable is how many of a cluster's nodes are replaced at once, as a
	// number or a percentage of the share. It needs Kubernetes' feature gate
	// MaxUnavailableStatefulSet on that cluster. Defaults to 1, which is also what
	// a cluster without that feature uses.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 && self <= 100000 : self.matches('^(100|[1-9][0-9]?)%$')",message="must be a number from 1 to 100000, or a percentage from 1% to 100%"
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`

	// MinReadySeconds is how long a new node must be ready before the update goes
	// on, and before the cluster counts as ready. Keep it below
	// rollout.progressDeadlineSeconds. Defaults to 0.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=86400
	MinReadySeconds int32 `json:"minReadySeconds,omitempty"`
}
