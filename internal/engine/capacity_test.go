package engine

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
)

// tenPods reports capacity for ten pods.
func tenPods() (*v1alpha1.Capacity, error) {
	return &v1alpha1.Capacity{NodeShapes: []v1alpha1.NodeShape{{Nodes: 1, Free: v1alpha1.Resources{Pods: 10}}}}, nil
}

type unbrakedClock struct{}

func (unbrakedClock) Observe([]plan.Cluster, time.Time) plan.Silence { return plan.Silence{} }

var explained = DecideOptions{FailoverClock: unbrakedClock{}, Explain: true}

// gather returns a snapshot of a new workload with six replicas, for a fleet of the one cluster "a".
func gather(t *testing.T, e *Engine, name string, strategy v1alpha1.Strategy, report func() (*v1alpha1.Capacity, error)) *Snapshot {
	t.Helper()
	var workload v1alpha1.PodSpecWorkload
	err := yaml.UnmarshalStrict(fmt.Appendf(nil, `
metadata: {namespace: team, name: %s}
spec: {replicas: 6, placement: {strategy: %s}, podSpec: {containers: [{name: main, image: example.com/web}]}}
`, name, strategy), &workload)
	if err != nil {
		t.Fatal(err)
	}
	rc := &v1alpha1.RemoteCluster{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	rc.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Reason: v1alpha1.ReasonHeartbeat}}
	kind, _ := kinds.Named("PodSpecWorkload")
	snapshot, err := e.Gather(t.Context(), &memoryReader{report: report},
		Request{Kind: kind, Workload: &workload, Fleet: NewFleet(map[string]*v1alpha1.RemoteCluster{"a": rc})})
	if err != nil {
		t.Fatal(err)
	}
	return snapshot
}

func decide(t *testing.T, snapshot *Snapshot) *Decision {
	t.Helper()
	decision, err := snapshot.Decide(t.Context(), explained)
	if err != nil {
		t.Error(err)
	}
	return &decision
}

func TestConcurrentPlansNeverCountOnTheSameCapacity(t *testing.T) {
	// A slow reader gives the plans time to overlap, if anything lets them.
	slowly := func() (*v1alpha1.Capacity, error) {
		for range 100 {
			runtime.Gosched()
		}
		return tenPods()
	}
	e, shares := New(), make([]int32, 8)
	var snapshots []*Snapshot
	for i := range shares {
		snapshots = append(snapshots, gather(t, e, fmt.Sprint("web-", i), v1alpha1.StrategyCapacity, slowly))
	}
	var group sync.WaitGroup
	for i, snapshot := range snapshots {
		group.Go(func() { shares[i] = decide(t, snapshot).Desired["a"].Replicas })
	}
	group.Wait()
	if slices.Sort(shares); !slices.Equal(shares, []int32{0, 0, 0, 0, 0, 0, 4, 6}) {
		t.Errorf("the shares of a cluster with capacity for 10 pods are %v", shares)
	}
}

func TestAPlanThatIgnoresCapacityWaitsForNoOtherPlan(t *testing.T) {
	e := New()
	weighted := gather(t, e, "weighted", v1alpha1.StrategyWeighted, nil)
	defer e.reservations.Begin("another").Commit(nil)
	done := make(chan *Decision, 1)
	go func() {
		e.Release(weighted.Current.Workload)
		done <- decide(t, weighted)
	}()
	select {
	case decision := <-done:
		if got := decision.Desired["a"].Replicas; got != 6 {
			t.Errorf("the share is %d, want 6", got)
		}
	case <-time.After(30 * time.Second):
		t.Error("the plan waits for another plan's transaction")
	}
}

func TestWhatALaterPlanCanCountOn(t *testing.T) {
	for name, tc := range map[string]struct {
		strategy        v1alpha1.Strategy
		assume, release bool
		want            int32
	}{
		"a plan by capacity reserves":          {strategy: v1alpha1.StrategyCapacity, want: 4},
		"Release frees the capacity":           {strategy: v1alpha1.StrategyCapacity, release: true, want: 6},
		"a plan by weight reserves nothing":    {strategy: v1alpha1.StrategyWeighted, want: 6},
		"Assume reserves for a plan by weight": {strategy: v1alpha1.StrategyWeighted, assume: true, want: 4},
		"Assume doesn't reserve twice":         {strategy: v1alpha1.StrategyCapacity, assume: true, want: 4},
	} {
		t.Run(name, func(t *testing.T) {
			e := New()
			first := gather(t, e, "first", tc.strategy, tenPods)
			decision := decide(t, first)
			if tc.assume {
				first.Assume(decision)
			}
			if tc.release {
				e.Release(first.Current.Workload)
			}
			if got := decide(t, gather(t, e, "second", v1alpha1.StrategyCapacity, tenPods)).Desired["a"].Replicas; got != tc.want {
				t.Errorf("the second workload gets %d replicas, want %d", got, tc.want)
			}
		})
	}
}

func TestAReasonIgnoresThePlansOwnReservation(t *testing.T) {
	decision := decide(t, gather(t, New(), "web", v1alpha1.StrategyCapacity, tenPods))
	if got, want := decision.Plan.Reasons["a"], "it has its part of the count"; got != want {
		t.Errorf("the reason for 6 replicas on a cluster with capacity for 10 is %q, want %q", got, want)
	}
}

func TestAFailedReadOfCapacityFailsOnlyThatDecision(t *testing.T) {
	e, unreadable := New(), errors.New("unreadable")
	decision, err := gather(t, e, "first", v1alpha1.StrategyCapacity, func() (*v1alpha1.Capacity, error) { return nil, unreadable }).Decide(t.Context(), explained)
	if !errors.Is(err, unreadable) || decision.Desired != nil {
		t.Errorf("got %v and the error %v", decision.Desired, err)
	}
	if got := decide(t, gather(t, e, "second", v1alpha1.StrategyCapacity, tenPods)).Desired["a"].Replicas; got != 6 {
		t.Errorf("the next workload gets %d replicas, want 6", got)
	}
}
