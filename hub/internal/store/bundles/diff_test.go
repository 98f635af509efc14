package bundles

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
)

var (
	ref    = v1alpha1.WorkloadReference{Kind: "Runner", Namespace: "team", Name: "ci"}
	issued = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	now    = issued.Add(time.Hour)
)

func order(replicas int32) engine.DesiredBundle {
	return engine.DesiredBundle{Replicas: replicas, Rendered: v1alpha1.Rendered{Revision: "r1", Secrets: []string{"token"}}}
}

// bundle has been answered, unless a change says otherwise.
func bundle(cluster string, replicas int32, changes ...func(*v1alpha1.Bundle)) *v1alpha1.Bundle {
	b := blank(ref, cluster)
	b.Generation, b.Status.ObservedGeneration = 1, 1
	b.Spec = v1alpha1.BundleSpec{Workload: ref, Replicas: replicas, Rendered: order(0).Rendered, IssuedAt: metav1.NewMicroTime(issued)}
	for _, change := range changes {
		change(b)
	}
	return b
}

func viewOf(have Set) *View {
	return &View{Ref: ref, Bundles: have, Fleet: engine.NewFleet(map[string]*v1alpha1.RemoteCluster{"a": {}})}
}

func removing(b *v1alpha1.Bundle)   { b.Spec.Remove, b.Spec.Secrets = true, nil }
func confirmed(b *v1alpha1.Bundle)  { b.Status.Removed = true }
func unanswered(b *v1alpha1.Bundle) { b.Generation++ }

func holding(replicas int32, since time.Time) func(*v1alpha1.Bundle) {
	return func(b *v1alpha1.Bundle) {
		b.Status.Held = &v1alpha1.HeldOrder{Token: "t", Replicas: replicas, IssuedAt: metav1.NewMicroTime(since)}
	}
}

// told lists the writes in their order.
func told(c Changes) []string {
	var lines []string
	for i, list := range [][]*v1alpha1.Bundle{c.Raise, c.Lower, c.Drop} {
		for _, b := range list {
			line := fmt.Sprint([]string{"raise ", "lower ", "drop "}[i], b.Labels[v1alpha1.LabelCluster], "=", b.Spec.Replicas)
			if b.Spec.Remove {
				line += " remove"
			}
			if b.Spec.Replaced {
				line += " replaced"
			}
			if b.Spec.Supersedes != "" {
				line += " supersedes"
			}
			lines = append(lines, line)
		}
	}
	return lines
}

func TestAnyAgentCanRemoveAPool(t *testing.T) {
	pool := &v1alpha1.Bundle{Spec: v1alpha1.BundleSpec{MinProtocol: 2}}
	pool.Spec.Observe.Delegate = &v1alpha1.Delegate{}
	pool.Spec.Workload = v1alpha1.WorkloadReference{Kind: "WorkerPool", Name: "pool"}
	if removal := RemoveAll(Set{"a": pool}, now, now).Lower[0].Spec; removal.MinProtocol != 0 || removal.Observe.Delegate == nil {
		t.Errorf("got %+v", removal)
	}
}

func TestDiff(t *testing.T) {
	replaced := order(2)
	replaced.Replaced = true
	for name, tc := range map[string]struct {
		have *v1alpha1.Bundle
		want map[string]engine.DesiredBundle
		told []string
	}{
		"nothing new":           {bundle("a", 2), map[string]engine.DesiredBundle{"a": order(2)}, nil},
		"increases first":       {bundle("a", 2), map[string]engine.DesiredBundle{"a": order(1), "b": order(1)}, []string{"raise b=1", "lower a=1"}},
		"a mark is an order":    {bundle("a", 2), map[string]engine.DesiredBundle{"a": replaced}, []string{"raise a=2 replaced"}},
		"removal is ordered":    {bundle("a", 2), nil, []string{"lower a=0 remove"}},
		"and awaited":           {bundle("a", 0, removing), nil, nil},
		"an old confirmation":   {bundle("a", 0, removing, confirmed, unanswered), nil, nil},
		"then the Bundle goes":  {bundle("a", 0, removing, confirmed), nil, []string{"drop a=0 remove"}},
		"removal is called off": {bundle("a", 0, removing), map[string]engine.DesiredBundle{"a": order(1)}, []string{"raise a=1"}},
		"held as ordered":       {bundle("a", 2, holding(2, issued)), map[string]engine.DesiredBundle{"a": order(2)}, []string{"raise a=2 supersedes"}},
		"held above the order":  {bundle("a", 2, holding(9, issued)), map[string]engine.DesiredBundle{"a": order(5)}, []string{"lower a=5 supersedes"}},
	} {
		t.Run(name, func(t *testing.T) {
			cached := tc.have.DeepCopy()
			changes := Diff(viewOf(Set{"a": tc.have}), tc.want, now)
			if diff := cmp.Diff(tc.told, told(changes)) + cmp.Diff(cached, tc.have); diff != "" {
				t.Error(diff)
			}
			for _, b := range append(changes.Raise, changes.Lower...) {
				if !b.Spec.IssuedAt.Time.Equal(now) || b.Spec.Remove && len(b.Spec.Secrets) > 0 {
					t.Errorf("it writes %+v", b.Spec)
				}
			}
		})
	}
}

func TestManifestsWithNoScaleTargetLeaveADrainedClusterLast(t *testing.T) {
	view := viewOf(Set{"a": bundle("a", 1, func(b *v1alpha1.Bundle) { b.Spec.Workload.Kind = v1alpha1.ManifestWorkloadKind })})
	for _, taints := range [][]clusterv1.Taint{nil, {{Key: v1alpha1.TaintDrain, Effect: clusterv1.TaintEffectNoSelect}}} {
		view.Fleet.RemoteClusters["a"].Spec.Taints = taints
		if got := Diff(view, nil, now).Lower[0].Spec.RemoveLast; got != (taints != nil) {
			t.Errorf("with taints %v, removeLast is %t", taints, got)
		}
	}
}

func TestPredecessors(t *testing.T) {
	const most = v1alpha1.MaxPredecessors
	at := func(generation int64) time.Time { return issued.Add(time.Duration(generation) * time.Minute) }
	for name, tc := range map[string]struct {
		// The agent answers each order up to answered, and the last lists those from oldest on.
		orders, answered, oldest int64
	}{
		"the first order":         {1, 0, 1},
		"each answered":           {5, 4, 4},
		"a cut link":              {5, 2, 2},
		"none answered":           {5, 0, 1},
		"more than can be listed": {most + 9, 2, 9},
	} {
		t.Run(name, func(t *testing.T) {
			have, want := Set{}, map[string]engine.DesiredBundle{}
			var listed []v1alpha1.PastOrder
			for generation := int64(1); generation <= tc.orders; generation++ {
				want["a"] = order(want["a"].Replicas + 1)
				cached := have["a"].DeepCopy()
				b := Diff(viewOf(have), want, at(generation)).Raise[0]
				if diff := cmp.Diff(cached, have["a"]); diff != "" {
					t.Fatalf("it changes the cache: %s", diff)
				}
				b.Generation, b.Status.ObservedGeneration = generation, min(generation, tc.answered)
				have["a"] = b
				if writes := told(Diff(viewOf(have), want, now)); writes != nil {
					t.Fatalf("order %d costs more writes: %v", generation, writes)
				}
				if generation >= tc.oldest && generation < tc.orders {
					listed = append(listed, v1alpha1.PastOrder{Generation: generation, IssuedAt: metav1.NewMicroTime(at(generation))})
				}
			}
			if diff := cmp.Diff(listed, have["a"].Spec.Predecessors); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestDeletion(t *testing.T) {
	have := Set{
		"running":  bundle("running", 2),
		"ordered":  bundle("ordered", 0, removing),
		"replayed": bundle("replayed", 0, removing, holding(3, issued.Add(time.Minute))),
		"newer":    bundle("newer", 0, removing, holding(3, issued.Add(-time.Minute))),
	}
	want := []string{"lower newer=0 remove supersedes", "lower running=0 remove", "drop replayed=0 remove"}
	if diff := cmp.Diff(want, told(RemoveAll(have, now, now))); diff != "" {
		t.Errorf("RemoveAll: %s", diff)
	}
	want = []string{"lower newer=0 remove supersedes", "drop replayed=0 remove", "drop running=2"}
	if diff := cmp.Diff(want, told(Abandon(have, now))); diff != "" {
		t.Errorf("Abandon: %s", diff)
	}

	// A snapshot caught the deletion before its order was written, and the name has since been used again.
	restored := Set{"successor": bundle("successor", 0, removing, holding(3, issued.Add(-time.Minute)))}
	if diff := cmp.Diff([]string{"drop successor=0 remove"}, told(RemoveAll(restored, issued.Add(-time.Hour), now))); diff != "" {
		t.Errorf("after a restore: %s", diff)
	}
}
