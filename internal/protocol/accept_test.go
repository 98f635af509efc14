package protocol

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func TestCompare(t *testing.T) {
	at := func(second int64) metav1.MicroTime { return metav1.NewMicroTime(time.Unix(second, 0)) }
	applied := func(remove bool) *v1alpha1.AppliedBundle {
		return &v1alpha1.AppliedBundle{Spec: v1alpha1.AppliedBundleSpec{
			Source: v1alpha1.BundleSource{UID: "a", Generation: 5}, BundleSpec: v1alpha1.BundleSpec{IssuedAt: at(50), Remove: remove},
		}}
	}
	token := DescribeApplied(applied(false)).Token
	// after is a spec that follows generations 4, 5 and so on, issued at those seconds.
	after := func(supersedes string, seconds ...int64) v1alpha1.BundleSpec {
		spec := v1alpha1.BundleSpec{IssuedAt: at(99), Supersedes: supersedes}
		for i, second := range seconds {
			spec.Predecessors = append(spec.Predecessors, v1alpha1.PastOrder{Generation: int64(4 + i), IssuedAt: at(second)})
		}
		return spec
	}
	forgetful := v1alpha1.BundleSpec{Predecessors: []v1alpha1.PastOrder{{Generation: 6, IssuedAt: at(60)}}}
	for name, c := range map[string]struct {
		applied    *v1alpha1.AppliedBundle
		uid        types.UID
		generation int64
		spec       v1alpha1.BundleSpec
		want       Relation
	}{
		"the first spec":                       {nil, "a", 1, v1alpha1.BundleSpec{}, Newer},
		"the same spec":                        {applied(false), "a", 5, v1alpha1.BundleSpec{IssuedAt: at(50)}, Same},
		"the next spec":                        {applied(false), "a", 6, v1alpha1.BundleSpec{IssuedAt: at(60)}, Newer},
		"a hub whose clock went back":          {applied(false), "a", 6, v1alpha1.BundleSpec{IssuedAt: at(10)}, Newer},
		"a restored hub":                       {applied(false), "a", 3, v1alpha1.BundleSpec{IssuedAt: at(30)}, Diverged},
		"a replayed removal":                   {applied(false), "a", 3, v1alpha1.BundleSpec{IssuedAt: at(30), Remove: true}, Diverged},
		"a restored hub that caught up":        {applied(false), "a", 5, v1alpha1.BundleSpec{IssuedAt: at(70)}, Diverged},
		"a rebuilt hub":                        {applied(false), "b", 9, v1alpha1.BundleSpec{IssuedAt: at(90)}, Diverged},
		"an acknowledgement of the report":     {applied(false), "b", 2, v1alpha1.BundleSpec{Supersedes: token}, Newer},
		"an acknowledgement of another report": {applied(false), "b", 2, v1alpha1.BundleSpec{Supersedes: "other"}, Diverged},
		"anything after a removal":             {applied(true), "b", 1, v1alpha1.BundleSpec{}, Newer},

		"specs that the agent missed":       {applied(false), "a", 8, after("", 40, 50, 60, 70), Newer},
		"missed while the clock went back":  {applied(false), "a", 8, after("", 40, 50, 20, 60), Newer},
		"too many missed to tell":           {applied(false), "a", 7, forgetful, Newer},
		"a restored hub that overtook":      {applied(false), "a", 7, after("", 40, 70, 80), Diverged},
		"one with a slow clock":             {applied(false), "a", 7, after("", 40, 10, 20), Diverged},
		"its acknowledgement of the report": {applied(false), "a", 7, after(token, 40, 70, 80), Newer},
		"one that overtook a removal":       {applied(true), "a", 7, after("", 40, 70, 80), Newer},
	} {
		b := &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{UID: c.uid, Generation: c.generation}, Spec: c.spec}
		if got := Compare(b, c.applied); got != c.want {
			t.Errorf("%s: relation %d, want %d", name, got, c.want)
		}
	}
}
