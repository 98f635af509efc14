package apply

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestReplicasToKeep(t *testing.T) {
	var age int64
	set := func(name string, replicas, ready int32) *appsv1.StatefulSet {
		s := &appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{Replicas: &replicas}, Status: appsv1.StatefulSetStatus{ReadyReplicas: ready}}
		// The sets are made from the oldest to the newest.
		age++
		s.Name, s.CreationTimestamp = name, metav1.Unix(age, 0)
		return s
	}
	for missing, want := range map[int32]map[string]int32{
		-1: {},
		0:  {},
		2:  {"working": 2},
		4:  {"working": 3, "half": 1},
		9:  {"working": 3, "half": 2, "restarting": 3, "broken": 1},
	} {
		got := map[string]int32{}
		for s, replicas := range replicasToKeep([]*appsv1.StatefulSet{set("restarting", 3, 0), set("broken", 3, 0), set("half", 2, 1), set("working", 3, 3)}, missing) {
			got[s.Name] = replicas
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("with %d missing (-want +got):\n%s", missing, diff)
		}
	}
}
