package protocol

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

var podTemplates = map[schema.GroupKind][]string{
	{Kind: "Pod"}:                        {},
	{Kind: "PodTemplate"}:                {"template"},
	{Kind: "ReplicationController"}:      {"spec", "template"},
	{Group: "apps", Kind: "DaemonSet"}:   {"spec", "template"},
	{Group: "apps", Kind: "Deployment"}:  {"spec", "template"},
	{Group: "apps", Kind: "ReplicaSet"}:  {"spec", "template"},
	{Group: "apps", Kind: "StatefulSet"}: {"spec", "template"},
	{Group: "batch", Kind: "Job"}:        {"spec", "template"},
	{Group: "batch", Kind: "CronJob"}:    {"spec", "jobTemplate", "spec", "template"},
}

// PodTemplatePath returns the fields that lead to the pod template of a built-in kind. For a Pod there are none.
func PodTemplatePath(kind schema.GroupKind) (fields []string, makesPods bool) {
	fields, makesPods = podTemplates[kind]
	return fields, makesPods
}

// ReferenceTo names an object.
func ReferenceTo(o interface {
	runtime.Object
	GetName() string
},
) v1alpha1.ObjectReference {
	apiVersion, kind := o.GetObjectKind().GroupVersionKind().ToAPIVersionAndKind()
	return v1alpha1.ObjectReference{APIVersion: apiVersion, Kind: kind, Name: o.GetName()}
}

// KindOf returns the kind that a reference names.
func KindOf(ref v1alpha1.ObjectReference) schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
}

// ObjectID identifies an object of a Bundle, in any version of its kind.
type ObjectID struct {
	Kind schema.GroupKind
	Name string
}

// IDOf returns the identity of the object that a reference names.
func IDOf(ref v1alpha1.ObjectReference) ObjectID {
	return ObjectID{Kind: KindOf(ref).GroupKind(), Name: ref.Name}
}

// SameObject reports whether two references have the same ObjectID.
func SameObject(a, b v1alpha1.ObjectReference) bool {
	return a.Name == b.Name && IDOf(a) == IDOf(b) // Comparing the names first saves parsing most API versions.
}

// ScaleTarget returns the object whose replicas are the share of a workload, or nil.
func ScaleTarget(rendered *v1alpha1.Rendered) *v1alpha1.ObjectReference {
	// Only a ManifestWorkload has no selector, and it names its target if it has one.
	if rendered.ScaleTarget != nil || rendered.Observe.Selector == nil {
		return rendered.ScaleTarget
	}
	// Release 1 named none, and its AppliedBundle CRD drops the field. All that it rendered beside the target is in the core group.
	for _, raw := range rendered.Objects {
		var object metav1.PartialObjectMetadata
		if json.Unmarshal(raw.Raw, &object) == nil && object.GroupVersionKind().Group != "" {
			return new(ReferenceTo(&object))
		}
	}
	return nil
}
