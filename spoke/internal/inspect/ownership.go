package inspect

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// FieldManager owns the fields that an agent applies.
const FieldManager = names.Agent

// BundleOf returns the name of the Bundle that obj is labelled with, if any.
func BundleOf(obj metav1.Object) string {
	return obj.GetLabels()[v1alpha1.LabelBundle]
}

// AppliedFields returns the fields of obj that an agent has applied, as the JSON of a FieldsV1, or "".
func AppliedFields(obj metav1.Object) string {
	entries := obj.GetManagedFields()
	if i := slices.IndexFunc(entries, IsAgentEntry); i >= 0 && entries[i].FieldsV1 != nil {
		return entries[i].FieldsV1.GetRawString()
	}
	return ""
}

// IsAgentEntry reports whether an entry of managedFields is an agent's apply.
func IsAgentEntry(e metav1.ManagedFieldsEntry) bool {
	return e.Manager == FieldManager && e.Operation == metav1.ManagedFieldsOperationApply
}

// IsForeignSpecEntry reports whether an entry of managedFields is someone else's, and has fields of a spec. It leaves out the scale subresource.
func IsForeignSpecEntry(e metav1.ManagedFieldsEntry) bool {
	return !IsAgentEntry(e) && e.Subresource == "" && e.FieldsV1 != nil && strings.Contains(e.FieldsV1.GetRawString(), `"f:spec"`)
}

// SameSpec reports whether two versions of an object differ in nothing that the agent applies.
func SameSpec(before, after metav1.Object) bool {
	return before.GetUID() == after.GetUID() && before.GetGeneration() == after.GetGeneration() &&
		before.GetDeletionTimestamp().Equal(after.GetDeletionTimestamp()) &&
		maps.Equal(before.GetLabels(), after.GetLabels()) && AppliedFields(before) == AppliedFields(after)
}
