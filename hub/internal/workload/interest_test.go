package workload

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/plan"
)

func TestAChangeWakesOnlyThoseItCanAffect(t *testing.T) {
	in := func(region string) *plan.Policy {
		policy, err := plan.Compile(&v1alpha1.FleetSpec{Placement: &v1alpha1.Placement{ClusterMatch: v1alpha1.ClusterMatch{
			ClusterSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"region": region}},
		}}})
		if err != nil {
			t.Fatal(err)
		}
		return &policy
	}
	// None of them has a Bundle on the cluster, which is in eu.
	workloads := []struct {
		letter string
		interest
	}{
		{"e", interest{policy: in("eu")}},
		{"u", interest{policy: in("us")}},
		{"b", interest{policy: in("asia"), brake: true}},
		{"r", interest{policy: in("eu"), room: true}},
		{"f", interest{}},
	}
	before := &v1alpha1.RemoteCluster{ObjectMeta: metav1.ObjectMeta{Name: "eu-1", Labels: map[string]string{"region": "eu"}}}
	for name, tc := range map[string]struct {
		edit func(*v1alpha1.RemoteCluster)
		want string
	}{
		"a new version":      {func(rc *v1alpha1.RemoteCluster) { rc.Status.Version = "v2" }, ""},
		"a capacity report":  {func(rc *v1alpha1.RemoteCluster) { rc.Status.Free.Pods++ }, "r"},
		"an unrelated label": {func(rc *v1alpha1.RemoteCluster) { rc.Labels["owner"] = "ops" }, "rf"},
		"a new region":       {func(rc *v1alpha1.RemoteCluster) { rc.Labels["region"] = "us" }, "eurf"},
		"a taint":            {func(rc *v1alpha1.RemoteCluster) { rc.Generation++ }, "ebrf"},
		"its first heartbeat": {func(rc *v1alpha1.RemoteCluster) {
			rc.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Reason: v1alpha1.ReasonHeartbeat}}
		}, "ebrf"},
	} {
		after := before.DeepCopy()
		tc.edit(after)
		var woken string
		for _, w := range workloads {
			if c := changeOf(before, after); w.affectedBy(&c) {
				woken += w.letter
			}
		}
		if woken != tc.want {
			t.Errorf("%s wakes %q, want %q", name, woken, tc.want)
		}
	}
}
