package sync

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func TestJudge(t *testing.T) {
	at := func(second int64) metav1.MicroTime { return metav1.NewMicroTime(time.Unix(second, 0)) }
	holding := func(remove bool) *v1alpha1.AppliedBundle {
		return &v1alpha1.AppliedBundle{Spec: v1alpha1.AppliedBundleSpec{
			Source: v1alpha1.BundleSource{UID: "a", Generation: 5}, BundleSpec: v1alpha1.BundleSpec{IssuedAt: at(50), Remove: remove},
		}}
	}
	token := Describe(holding(false)).Token
	// after is an order that follows generations 4, 5 and so on, issued at those seconds.
	after := func(supersedes string, seconds ...int64) v1alpha1.BundleSpec {
		spec := v1alpha1.BundleSpec{IssuedAt: at(99), Supersedes: supersedes}
		for i, second := range seconds {
			spec.Predecessors = append(spec.Predecessors, v1alpha1.PastOrder{Generation: int64(4 + i), IssuedAt: at(second)})
		}
		return spec
	}
	forgetful := v1alpha1.BundleSpec{Predecessors: []v1alpha1.PastOrder{{Generation: 6, IssuedAt: at(60)}}}
	for name, c := range map[string]struct {
		held       *v1alpha1.AppliedBundle
		uid        types.UID
		generation int64
		spec       v1alpha1.BundleSpec
		want       Verdict
	}{
		"the first order":               {nil, "a", 1, v1alpha1.BundleSpec{}, Accept},
		"the same order":                {holding(false), "a", 5, v1alpha1.BundleSpec{IssuedAt: at(50)}, Current},
		"the next order":                {holding(false), "a", 6, v1alpha1.BundleSpec{IssuedAt: at(60)}, Accept},
		"a hub whose clock went back":   {holding(false), "a", 6, v1alpha1.BundleSpec{IssuedAt: at(10)}, Accept},
		"a restored hub":                {holding(false), "a", 3, v1alpha1.BundleSpec{IssuedAt: at(30)}, Hold},
		"a replayed removal":            {holding(false), "a", 3, v1alpha1.BundleSpec{IssuedAt: at(30), Remove: true}, Hold},
		"a restored hub that caught up": {holding(false), "a", 5, v1alpha1.BundleSpec{IssuedAt: at(70)}, Hold},
		"a rebuilt hub":                 {holding(false), "b", 9, v1alpha1.BundleSpec{IssuedAt: at(90)}, Hold},
		"an answer to the report":       {holding(false), "b", 2, v1alpha1.BundleSpec{Supersedes: token}, Accept},
		"an answer to another report":   {holding(false), "b", 2, v1alpha1.BundleSpec{Supersedes: "other"}, Hold},
		"anything after a removal":      {holding(true), "b", 1, v1alpha1.BundleSpec{}, Accept},

		"orders that the agent missed":     {holding(false), "a", 8, after("", 40, 50, 60, 70), Accept},
		"missed while the clock went back": {holding(false), "a", 8, after("", 40, 50, 20, 60), Accept},
		"too many missed to tell":          {holding(false), "a", 7, forgetful, Accept},
		"a restored hub that overtook":     {holding(false), "a", 7, after("", 40, 70, 80), Hold},
		"one with a slow clock":            {holding(false), "a", 7, after("", 40, 10, 20), Hold},
		"its answer to the report":         {holding(false), "a", 7, after(token, 40, 70, 80), Accept},
		"one that overtook a removal":      {holding(true), "a", 7, after("", 40, 70, 80), Accept},
	} {
		b := &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{UID: c.uid, Generation: c.generation}, Spec: c.spec}
		if got := Judge(b, c.held); got != c.want {
			t.Errorf("%s: verdict %d, want %d", name, got, c.want)
		}
	}
}
