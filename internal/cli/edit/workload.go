package edit

import (
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

// SetChangeCause sets a workload's change-cause. With an empty cause it removes the annotation, which
// describes an earlier change.
func SetChangeCause(workload *unstructured.Unstructured, cause string) {
	annotations := render.Merge(workload.GetAnnotations(), map[string]string{v1alpha1.AnnotationChangeCause: cause})
	if cause == "" {
		delete(annotations, v1alpha1.AnnotationChangeCause)
	}
	workload.SetAnnotations(annotations)
}

// Restart sets a workload's spec.restartedAt to now. The value always rises, so that a second restart within
// one second, or one from a slower clock, is a new revision too.
func Restart(workload *unstructured.Unstructured, now time.Time) error {
	previous, _, _ := unstructured.NestedString(workload.Object, "spec", "restartedAt")
	if last, err := time.Parse(time.RFC3339, previous); err == nil && now.Unix() <= last.Unix() {
		now = last.Add(time.Second)
	}
	return unstructured.SetNestedField(workload.Object, now.UTC().Format(time.RFC3339), "spec", "restartedAt")
}
