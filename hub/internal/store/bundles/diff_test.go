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

func desired(replicas int32) engine.DesiredBundle {
	return engine.DesiredBundle{Replicas: replicas, Rendered: v1alpha1.Rendered{Revision: "r1", Secrets: []string{"token"}}}
}

// bundle returns an acknowledged Bundle with those changes applied.
func bundle(cluster string, replicas int32, changes ...func(*v1alpha1.Bundle)) *v1alpha1.Bundle {
	b := newBundle(ref, cluster)
	b.Generation, b.Status.ObservedGeneration = 1, 1
	b.Spec = v1alpha1.BundleSpec{Workload: ref, Replicas: replicas, Rendered: desired(0).Rendered, IssuedAt: metav1.NewMicroTime(issued)}
	for _, change := range changes {
		change(b)
	}
	return b
}

func viewOf(have Set) *View {
	return &View{Ref: ref, Bundles: have, Fleet: engine.NewFleet(map[string]*v1alpha1.RemoteCluster{"a": {}})}
}

func removing(b *v1alpha1.Bundle)       { b.Spec.Remove, b.Spec.Secrets = true, nil }
func confirmed(b *v1alpha1.Bundle)      { b.Status.Removed = true }
func unacknowledged(b *v1alpha1.Bundle) { b.Generation++ }

func agentRuns(replicas int32, since time.Time) func(*v1alpha1.Bundle) {
	return func(b *v1alpha1.Bundle) {
		b.Status.Held = &v1alpha1.HeldOrder{Token: "t", Replicas: replicas, IssuedAt: metav1.NewMicroTime(since)}
	}
}

// describe lists the writes in their order.
func describe(c Changes) []string {
	var lines []string
	for i, list := range [][]*v1alpha1.Bundle{c.Raise, c.Lower, c.Delete} {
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
	replaced := desired(2)
	replaced.Replaced = true
	for name, tc := range map[string]struct {
		have   *v1alpha1.Bundle
		want   map[string]engine.DesiredBundle
		writes []string
	}{
		"nothing new":                   {bundle("a", 2), map[string]engine.DesiredBundle{"a": desired(2)}, nil},
		"increases first":               {bundle("a", 2), map[string]engine.DesiredBundle{"a": desired(1), "b": desired(1)}, []string{"raise b=1", "lower a=1"}},
		"marking as replaced":           {bundle("a", 2), map[string]engine.DesiredBundle{"a": replaced}, []string{"raise a=2 replaced"}},
		"a removal starts":              {bundle("a", 2), nil, []string{"lower a=0 remove"}},
		"a removal is pending":          {bundle("a", 0, removing), nil, nil},
		"an old confirmation":           {bundle("a", 0, removing, confirmed, unacknowledged), nil, nil},
		"then the Bundle goes":          {bundle("a", 0, removing, confirmed), nil, []string{"drop a=0 remove"}},
		"removal is called off":         {bundle("a", 0, removing), map[string]engine.DesiredBundle{"a": desired(1)}, []string{"raise a=1"}},
		"the agent runs the same count": {bundle("a", 2, agentRuns(2, issued)), map[string]engine.DesiredBundle{"a": desired(2)}, []string{"raise a=2 supersedes"}},
		"the agent runs a higher count": {bundle("a", 2, agentRuns(9, issued)), map[string]engine.DesiredBundle{"a": desired(5)}, []string{"lower a=5 supersedes"}},
	} {
		t.Run(name, func(t *testing.T) {
			cached := tc.have.DeepCopy()
			changes := Diff(viewOf(Set{"a": tc.have}), tc.want, now)
			if diff := cmp.Diff(tc.writes, describe(changes)) + cmp.Diff(cached, tc.have); diff != "" {
				t.Error(diff)
			}
			for _, b := range append(changes.Raise, changes.Lower...) {
				if !b.Spec.IssuedAt.Time.Equal(now) || b.Spec.Remove && len(b.Spec.Secrets) > 0 {
					t.Errorf("Diff writes %+v", b.Spec)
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
	const limit = v1alpha1.MaxPredecessors
	at := func(generation int64) time.Time { return issued.Add(time.Duration(generation) * time.Minute) }
	for name, tc := range map[string]struct {
		// The agent acknowledges each generation up to acknowledged. The last generation lists the predecessors from oldest on.
		generations, acknowledged, oldest int64
	}{
		"the first generation":    {1, 0, 1},
		"each acknowledged":       {5, 4, 4},
		"a lost connection":       {5, 2, 2},
		"none acknowledged":       {5, 0, 1},
		"more than can be listed": {limit + 9, 2, 9},
	} {
		t.Run(name, func(t *testing.T) {
			have, want := Set{}, map[string]engine.DesiredBundle{}
			var listed []v1alpha1.PastOrder
			for generation := int64(1); generation <= tc.generations; generation++ {
				want["a"] = desired(want["a"].Replicas + 1)
				cached := have["a"].DeepCopy()
				b := Diff(viewOf(have), want, at(generation)).Raise[0]
				if diff := cmp.Diff(cached, have["a"]); diff != "" {
					t.Fatalf("Diff changes the cache: %s", diff)
				}
				b.Generation, b.Status.ObservedGeneration = generation, min(generation, tc.acknowledged)
				have["a"] = b
				if writes := describe(Diff(viewOf(have), want, now)); writes != nil {
					t.Fatalf("generation %d costs more writes: %v", generation, writes)
				}
				if generation >= tc.oldest && generation < tc.generations {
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
		"removing": bundle("removing", 0, removing),
		"outdated": bundle("outdated", 0, removing, agentRuns(3, issued.Add(time.Minute))),
		"newer":    bundle("newer", 0, removing, agentRuns(3, issued.Add(-time.Minute))),
	}
	want := []string{"lower newer=0 remove supersedes", "lower running=0 remove", "drop outdated=0 remove"}
	if diff := cmp.Diff(want, describe(RemoveAll(have, now, now))); diff != "" {
		t.Errorf("RemoveAll: %s", diff)
	}
	want = []string{"lower newer=0 remove supersedes", "drop outdated=0 remove", "drop running=2"}
	if diff := cmp.Diff(want, describe(Abandon(have, now))); diff != "" {
		t.Errorf("Abandon: %s", diff)
	}

	// A snapshot caught the deletion before its removal was written, and the name has since been used again.
	restored := Set{"successor": bundle("successor", 0, removing, agentRuns(3, issued.Add(-time.Minute)))}
	if diff := cmp.Diff([]string{"drop successor=0 remove"}, describe(RemoveAll(restored, issued.Add(-time.Hour), now))); diff != "" {
		t.Errorf("after a restore: %s", diff)
	}
}
