// Package render defines the inputs and outputs of rendering, and the steps that the workload kinds share.
package render

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/substrate"
)

// Context is everything that rendering may depend on, except the kind's own fields.
type Context struct {
	Workload v1alpha1.WorkloadReference
	// Labels and Annotations are the workload's metadata that the rendered objects inherit.
	Labels, Annotations map[string]string
	Inputs              Inputs
	Cluster             Cluster
	// RestartedAt is the workload's spec.restartedAt in RFC 3339, or empty.
	RestartedAt string
}

// Cluster describes the spoke to render for.
type Cluster struct {
	Name   string
	Domain string
	// NativeWorkerPools asks for an ate.dev WorkerPool instead of a Deployment.
	NativeWorkerPools bool
	// WorkerPools describes the ate.dev WorkerPool API that the spoke serves.
	WorkerPools substrate.Dialect
}

// InputNames names the hub objects, in the workload's namespace, that rendering reads.
type InputNames struct {
	Ytsaurus   []string
	ConfigMaps []string
	// Keys are the entries that rendering may read, in any of the ConfigMaps.
	Keys []string
}

// Inputs contains the objects that InputNames lists, by name.
type Inputs struct {
	Ytsaurus   map[string]v1alpha1.RemoteYtsaurusSpec `json:"ytsaurus,omitempty"`
	ConfigMaps map[string]map[string]string           `json:"configMaps,omitempty"`
}

// Object is a Kubernetes object, typed or unstructured.
type Object interface {
	metav1.Object
	runtime.Object
}

// Constraints are what a workload's own spec requires of its placement.
type Constraints struct {
	// Undivided is true if every selected cluster gets one copy, whatever the placement strategy.
	Undivided bool
	// StatefulSet is true if the replicas belong to a StatefulSet, which removes its highest ordinals first, ready or not.
	StatefulSet bool
	// Volumes says whether a share that has volume claims may move. Pinned shares never move.
	Volumes v1alpha1.VolumePolicy
}

// Output is a workload rendered for one cluster.
type Output struct {
	// Objects have their apiVersion, kind and name set.
	Objects []Object
	// ScaleTarget is the object whose spec.replicas the agent sets to the share, or nil.
	ScaleTarget Object
	// AsWritten is true for a user's own objects, whose names and pod templates must be left alone.
	AsWritten bool
	// Secrets names the hub Secrets to propagate under their own names into the workload's namespace.
	Secrets []string
	Claims  Claims
	// Selector matches the pods.
	Selector map[string]string
	// PullSecretVolumes names the Secret volumes from which a container runtime inside the pod reads its
	// credentials at every pull. These Secrets are updated in place, as imagePullSecrets are.
	PullSecretVolumes []string
	// HubImage, unless nil, points at the empty image of a container that runs Flotilla's own image.
	// The caller fills it in after hashing the pod, so that an upgrade of the hub changes no hash.
	HubImage *string
	// Delegate is set when a controller on the spoke makes the Deployment.
	Delegate *Delegate
	Variant  v1alpha1.Variant
	// UpdateStrategy is the workload's. WithUpdateStrategy sets it.
	UpdateStrategy *v1alpha1.UpdateStrategy
}

// Delegate describes a Deployment that a controller on the spoke makes from our objects.
type Delegate struct {
	Deployment string
	// PodSpec contains fields that the Deployment has once that controller has reconciled it.
	PodSpec corev1.PodSpec
}
