package workload

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/clustercache"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/workloads"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
)

func TestAClusterChangeEnqueuesOnlyAffectedWorkloads(t *testing.T) {
	in := func(region string) *plan.Policy {
		policy, err := plan.Compile(&v1alpha1.FleetSpec{Placement: &v1alpha1.Placement{ClusterMatch: v1alpha1.ClusterMatch{
			ClusterSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"region": region}},
		}}})
		if err != nil {
			t.Fatal(err)
		}
		return &policy
	}
	// None of these workloads has a Bundle on the cluster, which is in eu.
	workloads := []struct {
		letter string
		dependencies
	}{
		{"e", dependencies{policy: in("eu")}},
		{"u", dependencies{policy: in("us")}},
		{"b", dependencies{policy: in("asia"), onSilentCluster: true}},
		{"r", dependencies{policy: in("eu"), wantsCapacity: true}},
		{"w", dependencies{policy: in("asia"), wantsCapacity: true, unplaced: true}},
		{"o", dependencies{policy: in("eu"), labelKeys: []string{"gpu"}}},
		{"f", dependencies{}},
	}
	before := &v1alpha1.RemoteCluster{ObjectMeta: metav1.ObjectMeta{Name: "eu-1", Labels: map[string]string{"region": "eu"}}}
	for name, tc := range map[string]struct {
		edit func(*v1alpha1.RemoteCluster)
		want string
	}{
		"a new version":          {func(rc *v1alpha1.RemoteCluster) { rc.Status.Version = "v2" }, ""},
		"a capacity report":      {func(rc *v1alpha1.RemoteCluster) { rc.Status.Free.Pods++ }, "r"},
		"an unrelated label":     {func(rc *v1alpha1.RemoteCluster) { rc.Labels["owner"] = "ops" }, "f"},
		"a label of an override": {func(rc *v1alpha1.RemoteCluster) { rc.Labels["gpu"] = "" }, "of"},
		"a new region":           {func(rc *v1alpha1.RemoteCluster) { rc.Labels["region"] = "us" }, "eurof"},
		"a taint":                {func(rc *v1alpha1.RemoteCluster) { rc.Spec.Taints = []clusterv1.Taint{{Key: "gpu"}} }, "ebrof"},
		"its deletion":           {func(rc *v1alpha1.RemoteCluster) { rc.DeletionTimestamp = new(metav1.Now()) }, "ebrwof"},
		"its first heartbeat": {func(rc *v1alpha1.RemoteCluster) {
			rc.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Reason: v1alpha1.ReasonHeartbeat}}
		}, "ebrof"},
	} {
		after := before.DeepCopy()
		tc.edit(after)
		var enqueued string
		for _, w := range workloads {
			if c := clustercache.ChangeOf(before, after); c.Capacity && w.wantsCapacity && w.selects(c) || (c.State || c.Labels) && w.affectedBy(c) {
				enqueued += w.letter
			}
		}
		if enqueued != tc.want {
			t.Errorf("%s enqueues %q, want %q", name, enqueued, tc.want)
		}
	}
}

func TestCapacityFreedDuringAPlanIsNotMissed(t *testing.T) {
	tracker, key := newDependencyTracker(), client.ObjectKey{Name: "web"}
	for _, waits := range []bool{false, true} {
		events := tracker.begin(key)
		tracker.capacityFreed(func(dependencies) bool { return true })
		if missed := tracker.end(key, dependencies{wantsCapacity: waits}, events); missed != waits {
			t.Errorf("wants capacity: %t, is requeued: %t", waits, missed)
		}
	}
	if tracker.end(key, dependencies{wantsCapacity: true}, tracker.begin(key)) {
		t.Error("the workload is requeued, though nothing changed")
	}
}

func TestOnlyASettledWorkloadWaitsAtStartUp(t *testing.T) {
	for _, tc := range []struct {
		observed      int
		ready, placed string
		want          bool
	}{{2, "Ready", "Placed", true}, {1, "Ready", "Placed", false}, {2, "ClusterSilent", "Placed", false}, {2, "Ready", "Moving", false}} {
		var w unstructured.Unstructured
		err := w.UnmarshalJSON(fmt.Appendf(nil, `{"kind": "Runner", "metadata": {"generation": 2}, "status": {"observedGeneration": %d,
			"conditions": [{"type": "Ready", "reason": %q}, {"type": "Placed", "reason": %q}]}}`, tc.observed, tc.ready, tc.placed))
		if err == nil {
			_, err = workloads.Pack(&w)
		}
		if err != nil || settled(&w) != tc.want {
			t.Errorf("%+v: settled is %t (%v)", tc, settled(&w), err)
		}
	}
}
