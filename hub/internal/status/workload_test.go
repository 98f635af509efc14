package status

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
)

// healthy returns a workload with two ready replicas on each of those clusters.
func healthy(clusters ...string) *Workload {
	w := &Workload{
		Generation: 1, Revision: "new", Previous: &v1alpha1.FleetStatus{}, Now: time.Now(),
		Fleet: &engine.Fleet{RemoteClusters: map[string]*v1alpha1.RemoteCluster{}}, Bundles: map[string]*v1alpha1.Bundle{},
		Plan: plan.Result{Desired: int64(2 * len(clusters)), Placed: true, Reason: v1alpha1.ReasonPlaced},
	}
	for _, name := range clusters {
		w.Fleet.RemoteClusters[name] = &v1alpha1.RemoteCluster{Status: v1alpha1.RemoteClusterStatus{
			Conditions: []metav1.Condition{{Type: v1alpha1.ConditionReady, Reason: v1alpha1.ReasonHeartbeat}},
		}}
		w.Bundles[name] = &v1alpha1.Bundle{
			Spec:   v1alpha1.BundleSpec{Replicas: 2, Rendered: v1alpha1.Rendered{Revision: "new"}},
			Status: v1alpha1.BundleStatus{Revision: "new", Ready: true, Replicas: 2, ReadyReplicas: 2, UpdatedReplicas: 2},
		}
	}
	return w
}

func TestACaveatChangesOnlyTheMessageOfReady(t *testing.T) {
	w := healthy("a")
	w.ReadyCaveat = "Unchecked."
	c := meta.FindStatusCondition(w.Status().Conditions, v1alpha1.ConditionReady)
	if c.Status != metav1.ConditionTrue || c.Reason != v1alpha1.ReasonReady || c.Message != "2 of 2 replicas ready. Unchecked." {
		t.Errorf("got %+v", c)
	}
}

func (w *Workload) silence(cluster string) {
	w.Fleet.RemoteClusters[cluster].Status.Conditions[0].Reason = v1alpha1.ReasonSilent
}

func (w *Workload) crash(cluster, message string) {
	status := &w.Bundles[cluster].Status
	status.Ready, status.ReadyReplicas = false, 0
	status.Problems = []v1alpha1.Problem{{Reason: "CrashLoopBackOff", Count: 2, Message: message}}
}

// await gives a cluster three pods that have just begun to wait for a node.
func (w *Workload) await(cluster string) {
	status := &w.Bundles[cluster].Status
	status.Ready, status.ReadyReplicas = false, 0
	status.Problems = []v1alpha1.Problem{{Reason: "Unschedulable", Count: 3, Message: "Insufficient cpu.", Transient: true}}
}

func (w *Workload) leaveBehind(phase v1alpha1.RolloutPhase) {
	b := w.Bundles["a"]
	b.Spec.Revision, b.Status.Revision, w.Plan.Rollout.Phase = "old", "old", phase
}

func TestConditions(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*Workload)
		// want is the ready count, Ready, and which of the kstatus conditions is true.
		want, says string
	}{
		"ready":          {func(*Workload) {}, "4 True Ready", "4 of 4"},
		"unacknowledged": {func(w *Workload) { w.Bundles["a"].Generation++ }, "4 False Progressing Reconciling", "Waiting for a"},
		"a false claim":  {func(w *Workload) { w.Bundles["a"].Status.Replicas = 0 }, "2 False Progressing Reconciling", ""},
		"failing":        {func(w *Workload) { w.crash("b", "exit\x1b[2J 1") }, "2 False Failing Reconciling", "on b: exit [2J 1"},
		"waiting":        {func(w *Workload) { w.await("a") }, "2 False Progressing Reconciling", "Waiting for a. Unschedulable on a: Insufficient cpu."},
		"both":           {func(w *Workload) { w.await("a"); w.crash("b", "") }, "0 False Failing Reconciling", "ready. CrashLoopBackOff on b"},
		"silent":         {func(w *Workload) { w.crash("a", ""); w.silence("a") }, "2 Unknown ClusterSilent Reconciling", "2 on a"},
		"failed over":    {func(w *Workload) { w.silence("a"); w.Plan.Desired = 2 }, "2 True Ready", ""},
		"unplaced":       {func(w *Workload) { w.Plan.Desired, w.Plan.Unplaced = 5, 1 }, "4 False Unplaced Reconciling", ""},
		"being written":  {func(w *Workload) { w.Unwritten = 70 }, "4 False Progressing Reconciling", "yet to tell 70 clusters"},
		"paused":         {func(w *Workload) { w.leaveBehind(v1alpha1.RolloutPaused) }, "4 False Paused Reconciling", ""},
		"gated":          {func(w *Workload) { w.leaveBehind(v1alpha1.RolloutAwaitingApproval) }, "4 False AwaitingApproval Reconciling", ""},
		"rolled back":    {func(w *Workload) { w.leaveBehind(v1alpha1.RolloutRolledBack) }, "4 False RolledBack Stalled", ""},
		"halted": {func(w *Workload) { w.leaveBehind(v1alpha1.RolloutHalted); w.crash("b", "exit 1") },
			"2 False RolloutHalted Stalled", "CrashLoopBackOff on b"},
		"invalid":     {func(w *Workload) { w.Fault = &Fault{v1alpha1.ReasonInvalidSpec, "spec.x"} }, "4 False InvalidSpec Stalled", "spec.x"},
		"a hub error": {func(w *Workload) { w.Fault = &Fault{v1alpha1.ReasonHubError, "down"} }, "4 False HubError Reconciling", "down"},
	} {
		t.Run(name, func(t *testing.T) {
			w := healthy("a", "b")
			tc.change(w)
			status := w.Status()
			ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
			got := fmt.Sprint(status.ReadyReplicas, " ", ready.Status, " ", ready.Reason)
			for _, condition := range []string{v1alpha1.ConditionReconciling, v1alpha1.ConditionStalled} {
				if meta.IsStatusConditionTrue(status.Conditions, condition) {
					got += " " + condition
				}
			}
			if got != tc.want || !strings.Contains(ready.Message, tc.says) {
				t.Errorf("got %q (%s), want %q (%s)", got, ready.Message, tc.want, tc.says)
			}

			w.Previous, w.Now = &status, w.Now.Add(time.Hour)
			if again := w.Status(); !equality.Semantic.DeepEqual(status, again) {
				t.Errorf("an hour later the status is %+v", again)
			}
		})
	}
}

func TestALargeFleetHasASmallStatusWithExactTotals(t *testing.T) {
	var clusters []string
	for i := range 1000 {
		clusters = append(clusters, fmt.Sprintf("%046d", i))
	}
	w := healthy(clusters...)
	w.Plan.Shares = map[string]plan.Share{}
	for _, cluster := range clusters {
		w.Plan.Shares[cluster] = plan.Share{Target: 1, Stage: strings.Repeat("s", 32)}
		w.Bundles[cluster].Spec.DNSSuffix = strings.Repeat("d", 64)
	}
	for _, cluster := range clusters[900:] {
		w.crash(cluster, strings.Repeat("<", 4096))
	}
	status := w.Status()
	data, err := json.Marshal(status)
	if err != nil || len(data) > 128<<10 {
		t.Errorf("the status has %d bytes: %v", len(data), err)
	}
	if first := status.Clusters[0]; status.ReadyReplicas != 1800 || first.State != v1alpha1.ShareFailing || first.LeavingReplicas != 1 {
		t.Errorf("%d are ready, and the first row is %+v", status.ReadyReplicas, first)
	}
}

func TestTheHubTimesTheWaitsOfAnAgentOfRelease1(t *testing.T) {
	for name, tc := range map[string]struct {
		protocol int32
		reason   string
		age      time.Duration
		want     v1alpha1.ShareState
	}{
		"a new wait":          {0, "Unschedulable", 5*time.Minute - time.Second, v1alpha1.ShareProgressing},
		"a wait that lasts":   {0, "Unschedulable", 5 * time.Minute, v1alpha1.ShareFailing},
		"a crash":             {0, "CrashLoopBackOff", 0, v1alpha1.ShareFailing},
		"a newer agent knows": {v1alpha1.Protocol, "Unschedulable", 0, v1alpha1.ShareFailing},
	} {
		w := healthy("a")
		w.crash("a", "")
		b := w.Bundles["a"]
		w.Fleet.RemoteClusters["a"].Status.Protocol, b.Status.Problems[0].Reason = tc.protocol, tc.reason
		b.Spec.IssuedAt = metav1.NewMicroTime(w.Now.Add(-tc.age))
		status := w.Status()
		if status.Clusters[0].State != tc.want || status.Problems[0].Transient != (tc.want == v1alpha1.ShareProgressing) || b.Status.Problems[0].Transient {
			t.Errorf("%s: %+v", name, status)
		}
	}
}

func TestABundleStateWhosePodsWaitIsProgressing(t *testing.T) {
	w := healthy("a")
	w.await("a")
	status := BundleState{Fleet: w.Fleet, Bundles: w.Bundles, Now: w.Now}.Status()
	if c := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady); c.Reason != v1alpha1.ReasonProgressing || !strings.Contains(c.Message, "Insufficient cpu") {
		t.Errorf("got %+v", c)
	}
}
