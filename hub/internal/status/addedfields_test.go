package status

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func TestAddedFieldsAreBoundedAndLeaveReadyAlone(t *testing.T) {
	w := healthy("a", "b")
	long := strings.Repeat("x", 1000)
	w.Bundles["a"].Status.AddedFields = slices.Repeat([]v1alpha1.AddedField{{Container: long, Field: long, Manager: long}}, 100)
	w.Bundles["b"].Status.AddedFields = []v1alpha1.AddedField{{Container: "c", Field: "command"}}
	fromB := func(f v1alpha1.ClusterAddedField) bool { return f.Cluster == "b" }

	s := w.Status()
	if len(s.AddedFields) != v1alpha1.MaxSummaries || !slices.ContainsFunc(s.AddedFields, fromB) {
		t.Fatalf("got %d fields, and want %d with b's among them", len(s.AddedFields), v1alpha1.MaxSummaries)
	}
	if f := s.AddedFields[0]; len(f.Container) > 63 || len(f.Field) > v1alpha1.MaxFieldLength || len(f.Manager) > v1alpha1.MaxFieldLength {
		t.Errorf("the CRD would refuse %v", f)
	}
	if !meta.IsStatusConditionTrue(s.Conditions, v1alpha1.ConditionReady) || len(s.Problems) > 0 {
		t.Errorf("got %v and %v", s.Conditions, s.Problems)
	}
	if w.silence("b"); slices.ContainsFunc(w.Status().AddedFields, fromB) {
		t.Error("a silent cluster's report is listed")
	}
}
