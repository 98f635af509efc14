// Package outcome describes the result of applying a Bundle. The apply controller produces it, and package health reads it.
package outcome

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
)

// Outcome is the result of applying one version of a Bundle's spec.
type Outcome struct {
	Version protocol.BundleVersion
	// Done is true when every object matches the spec or, for a removal, when the objects and their pods are gone.
	Done bool
	// SkipObservation keeps the report controller from looking at the namespace's pods and Services. It is
	// true when the spoke's owner hasn't allowed the namespace, or when there is nothing to observe.
	SkipObservation bool
	Problems        []v1alpha1.Problem
	Resources       []v1alpha1.AppliedResource
	ScaleTarget     ScaleTarget
	// Manifests lists a ManifestWorkload's objects as they were last applied, except the scale target.
	Manifests []Manifest
	// Kept lists the objects that the spec no longer has, and that the agent never deletes.
	Kept []v1alpha1.ObjectReference
	// AddedFields lists the fields that others have added to the workload's containers.
	AddedFields []v1alpha1.AddedField
}

// Manifest is one object of a ManifestWorkload.
type Manifest struct {
	v1alpha1.ObjectReference
	// UID is empty for a Job that has been cleaned up. Failure then says why it doesn't count as completed.
	UID        types.UID
	Generation int64
	Failure    string
	// BindsLazily is true for a claim that gets its volume only once a pod uses it.
	BindsLazily bool
}

// ScaleTarget is the object that runs the pods, as it was last applied. It is zero if there is none.
type ScaleTarget struct {
	Kind, Name string
	UID        types.UID
	Generation int64
}
