package engine

import (
	"maps"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

func TestOrphansCountAsAShareWhetherOrNotTheirClusterIsLive(t *testing.T) {
	now := time.Unix(1e9, 0)
	var runner v1alpha1.Runner
	if err := yaml.UnmarshalStrict([]byte(`{metadata: {namespace: team, name: ci}, spec: {image: a, replicas: 4}}`), &runner); err != nil {
		t.Fatal(err)
	}
	kind, _ := kinds.Named("Runner")
	ref := kind.Reference(&runner)
	tally := capacity.NewTally()
	for range 2 {
		tally.AddPod(&corev1.Pod{Spec: corev1.PodSpec{NodeName: "node"}}, names.Bundle(ref))
	}
	cluster := func(name, reason string, since time.Duration) *v1alpha1.RemoteCluster {
		rc := &v1alpha1.RemoteCluster{ObjectMeta: metav1.ObjectMeta{Name: name}}
		rc.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Reason: reason, LastTransitionTime: metav1.NewTime(now.Add(-since))}}
		return rc
	}
	for name, c := range map[string]struct {
		reason string
		since  time.Duration
		// assigned is what the other cluster's Bundle has already.
		assigned int32
		want     map[string]int32
	}{
		"live":               {v1alpha1.ReasonHeartbeat, time.Hour, 2, map[string]int32{"orphans": 2, "other": 2}},
		"briefly Silent":     {v1alpha1.ReasonSilent, time.Second, 2, map[string]int32{"orphans": 2, "other": 2}},
		"past its failover":  {v1alpha1.ReasonSilent, time.Hour, 2, map[string]int32{"orphans": 2, "other": 4}},
		"already replaced":   {v1alpha1.ReasonSilent, time.Second, 4, map[string]int32{"other": 4}},
		"has not yet joined": {v1alpha1.ReasonNeverJoined, time.Second, 2, map[string]int32{"other": 4}},
	} {
		withOrphans := cluster("orphans", c.reason, c.since)
		withOrphans.Status.Orphans, withOrphans.Status.Capacity = []v1alpha1.WorkloadReference{ref}, tally.Report()
		fleet := NewFleet(map[string]*v1alpha1.RemoteCluster{"orphans": withOrphans, "other": cluster("other", v1alpha1.ReasonHeartbeat, time.Hour)})
		bundles := map[string]*v1alpha1.Bundle{"other": {Spec: v1alpha1.BundleSpec{Replicas: c.assigned}}}
		snapshot, err := New().Gather(t.Context(), &memoryReader{}, Request{Kind: kind, Workload: &runner, Fleet: fleet, Bundles: bundles})
		if err != nil {
			t.Fatal(err)
		}
		decision, err := snapshot.Decide(t.Context(), DecideOptions{Now: now, FailoverClock: unbrakedClock{}})
		got := map[string]int32{}
		for cluster, desired := range decision.Desired {
			got[cluster] = desired.Replicas
		}
		if err != nil || !maps.Equal(got, c.want) {
			t.Errorf("%s: shares %v, %v; want %v", name, got, err, c.want)
		}
	}
}
