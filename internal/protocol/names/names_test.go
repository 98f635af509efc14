package names

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// Objects on hubs and spokes are stored under this name, so it must never change.
func TestBundleNameIsStable(t *testing.T) {
	if got := Bundle(v1alpha1.WorkloadReference{Kind: "Runner", Namespace: "demo", Name: "ci"}); got != "runner-ci-24f87748acc46b4aeb91" {
		t.Errorf("got %s", got)
	}
}

func TestBundleNamesAreDistinctLabels(t *testing.T) {
	long := strings.Repeat("a.", 31)
	seen := map[string]bool{}
	for _, ref := range []v1alpha1.WorkloadReference{
		{Kind: "Runner", Namespace: "a", Name: "b-c"},
		{Kind: "Runner", Namespace: "a", Name: "b.c"},
		{Kind: "Runner", Namespace: "ab", Name: "c"},
		{Kind: "Runner", Namespace: "a", Name: "bc"},
		{Kind: "WorkerPool", Namespace: "a", Name: "bc"},
		{Kind: "ResourceBundleState", Namespace: "a", Name: long + "x"},
		{Kind: "ResourceBundleState", Namespace: "a", Name: long + "y"},
	} {
		name := Bundle(ref)
		if faults := validation.IsDNS1123Label(name); len(faults) > 0 || seen[name] {
			t.Errorf("%s: %s is taken or invalid: %v", ref, name, faults)
		}
		seen[name] = true
	}
}
