package bundles

import (
	"fmt"
	goruntime "runtime"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func compacted(t *testing.T, c *Compactor, cluster, revision string, objects ...string) *v1alpha1.Bundle {
	t.Helper()
	b := newBundle(v1alpha1.WorkloadReference{Kind: "Runner", Namespace: "team", Name: "ci"}, cluster)
	b.Spec.Revision = revision
	for _, object := range objects {
		b.Spec.Objects = append(b.Spec.Objects, runtime.RawExtension{Raw: []byte(object)})
	}
	want := b.DeepCopy()
	for range 2 {
		if _, err := c.Transform(b); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(want, b); diff != "" {
		t.Errorf("compacting changes the Bundle of %s:\n%s", cluster, diff)
	}
	return b
}

func TestEqualObjectsAreKeptOnce(t *testing.T) {
	c := NewCompactor()
	first := compacted(t, c, "a", "r1", "config", "deployment")
	overridden := compacted(t, c, "b", "r1", "overridden", "config")
	updated := compacted(t, c, "c", "r2", "config", "deployment")
	same := func(a, b runtime.RawExtension) bool { return &a.Raw[0] == &b.Raw[0] }
	if !same(first.Spec.Objects[0], overridden.Spec.Objects[1]) || !same(first.Spec.Objects[1], updated.Spec.Objects[1]) {
		t.Error("equal objects have copies of their own")
	}
	goruntime.KeepAlive([]*v1alpha1.Bundle{first, overridden, updated})
}

func TestACompactorForgetsBundlesThatAreGone(t *testing.T) {
	const rounds, each = 20, 50
	c := NewCompactor()
	for i := range rounds * each {
		if compacted(t, c, "a", "r", fmt.Sprint("object ", i)); i%each == 0 {
			goruntime.GC()
		}
	}
	if len(c.holders) > 5*each {
		t.Errorf("%d holders are left", len(c.holders))
	}
}

func TestOnlyExactlyTheUsualLabelsAreShared(t *testing.T) {
	ref := v1alpha1.WorkloadReference{Kind: "Runner", Namespace: "team", Name: "ci"}
	for name, tc := range map[string]struct {
		change         func(map[string]string)
		shared, intact bool
	}{
		"as written":        {func(map[string]string) {}, true, true},
		"someone added one": {func(l map[string]string) { l["backup"] = "yes" }, false, true},
		"one is lost":       {func(l map[string]string) { delete(l, v1alpha1.LabelName) }, false, false},
		"one is wrong":      {func(l map[string]string) { l[v1alpha1.LabelCluster] = "b" }, false, false},
	} {
		b := newBundle(ref, "a")
		b.Spec.Workload = ref
		tc.change(b.Labels)
		want := b.DeepCopy().Labels
		if _, err := NewCompactor().Transform(b); err != nil {
			t.Fatal(err)
		}
		if tc.shared {
			want = usualLabels
		}
		if !cmp.Equal(b.Labels, want) || hasItsLabels(b, ref) != tc.intact {
			t.Errorf("%s: the cache has %v, and intact is %t", name, b.Labels, !tc.intact)
		}
	}
}
