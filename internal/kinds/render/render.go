// Package render is the vocabulary shared by the workload kinds: what goes into rendering, what
// comes out, and the steps that they have in common.
package render

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/substrate"
)

// Context is all that rendering may depend on besides the kind's own fields.
type Context struct {
	Workload v1alpha1.WorkloadReference
	// Labels and Annotations are those of the workload that its kind passes on.
	Labels, Annotations map[string]string
	Inputs              Inputs
	Cluster             Cluster
}

// Cluster is what rendering knows of the spoke.
type Cluster struct {
	Name   string
	Domain string
	// NativeWorkerPools asks for an ate.dev WorkerPool in place of a Deployment.
	NativeWorkerPools bool
	// WorkerPools says how to write an ate.dev WorkerPool there.
	WorkerPools substrate.Dialect
}

// Needs names the hub objects, in the workload's namespace, that rendering reads.
type Needs struct {
	Ytsaurus   []string
	ConfigMaps []string
	// Keys are the entries that it may read, in any of the ConfigMaps.
	Keys []string
}

// Inputs holds the objects that Needs named, by name.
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
	// ScaleTarget is the one of them whose spec.replicas the agent sets to the share, or nil.
	ScaleTarget Object
	// AsWritten is true for a user's own objects, whose names and pod templates must be left alone.
	AsWritten bool
	// Secrets names hub Secrets that must travel, and keep their names in the workload's namespace.
	Secrets []string
	Claims  Claims
	// Selector matches the pods.
	Selector map[string]string
	// PullSecretVolumes name the Secret volumes from which a container runtime inside the pod reads its
	// credentials at every pull. Like those of imagePullSecrets, their Secrets are updated in place.
	PullSecretVolumes []string
	// Delegate is set when a controller on the spoke makes the Deployment.
	Delegate *Delegate
	Variant  v1alpha1.Variant
}

// Delegate describes a Deployment that a controller on the spoke makes from our objects.
type Delegate struct {
	Deployment string
	// PodSpec holds fields that the Deployment has once that controller has caught up.
	PodSpec corev1.PodSpec
}
