package health

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/sidecar"
)

// deleted returns a ready pod whose grace period ends after that time.
func deleted(t *testing.T, name string, left time.Duration, finalizers ...string) corev1.Pod {
	t.Helper()
	p := pod(t, name, "new", ready)
	p.DeletionTimestamp, p.Finalizers = new(metav1.NewTime(now.Add(left))), finalizers
	return *trimmed(t, &p)
}

func TestStoppingPods(t *testing.T) {
	ended := deleted(t, "e", time.Hour)
	ended.Status.Phase = corev1.PodSucceeded
	for name, c := range map[string]struct {
		pods           []corev1.Pod
		stopping       int32
		until, requeue time.Duration
		stuck          string
	}{
		"within their grace": {pods: []corev1.Pod{deleted(t, "a", time.Hour), deleted(t, "b", time.Minute)}, stopping: 2, until: time.Hour, requeue: 2 * time.Minute},
		"just past it":       {pods: []corev1.Pod{deleted(t, "a", -59*time.Second)}, stopping: 1, until: -59 * time.Second, requeue: time.Second},
		"a minute past it":   {pods: []corev1.Pod{deleted(t, "a", -time.Minute)}, stuck: "node node hasn't confirmed"},
		"with a finalizer":   {pods: []corev1.Pod{deleted(t, "a", -time.Hour, "example.com/hold")}, stuck: "finalizers example.com/hold"},
		"ended":              {pods: []corev1.Pod{ended}, requeue: 61 * time.Minute},
	} {
		state, timers := State(input(0, c.pods...))
		if state.Replicas+state.ReadyReplicas != 0 || state.StoppingReplicas != c.stopping || timers.RequeueAfter != c.requeue ||
			c.stopping > 0 && state.StoppingUntil.Sub(now) != c.until || c.stopping == 0 && !state.StoppingUntil.IsZero() {
			t.Errorf("%s: got %+v, %+v", name, state, timers)
		}
		if p := state.Problems; (len(p) > 0) != (c.stuck != "") || len(p) > 0 && (p[0].Reason != v1alpha1.ProblemStuckTerminating || !strings.Contains(p[0].Message, c.stuck)) {
			t.Errorf("%s: got the problems %+v", name, p)
		}
	}
}

func TestAStuckPodBlocksOnlyTheReplicasThatWaitForIt(t *testing.T) {
	for _, c := range []struct {
		kind, spec, ordinal string
		want                int32
	}{
		{"StatefulSet", "podManagementPolicy: Parallel", "1", 1},
		{"StatefulSet", "podManagementPolicy: Parallel", "2", 0},
		{"StatefulSet", "podManagementPolicy: OrderedReady", "0", 2},
		{"Deployment", "strategy: {type: Recreate}", "x", 2},
		{"Deployment", "strategy: {type: RollingUpdate}", "x", 0},
	} {
		in := input(2)
		divide(t, &in, c.kind, c.spec)
		in.Pods = []corev1.Pod{deleted(t, in.Spec.ScaleTarget.Name+"-"+c.ordinal, -time.Hour)}
		if state, _ := State(in); state.UnschedulableReplicas != c.want {
			t.Errorf("%+v: %d replicas are blocked", c, state.UnschedulableReplicas)
		}
	}
}

func TestReadyWaitsForMinReadySeconds(t *testing.T) {
	for seconds, want := range map[int32]bool{0: true, 10: true, 11: false} {
		in := input(1, pod(t, "a", "new", `conditions: [{type: Ready, status: "True", lastTransitionTime: "2030-01-01T00:09:50Z"}]`))
		in.Spec.UpdateStrategy = &v1alpha1.UpdateStrategy{MinReadySeconds: seconds}
		if state, timers := State(in); state.Ready != want || !want && timers.RequeueAfter != time.Second {
			t.Errorf("with %d seconds: Ready is %t, with %+v", seconds, state.Ready, timers)
		}
	}
}

func TestADrainThatFailsIsAProblem(t *testing.T) {
	in := input(0, deleted(t, "a", time.Minute), deleted(t, "b", time.Minute))
	failed := []corev1.Event{{Reason: "Unhealthy", Message: "Readiness probe failed: DrainFailed: the proxy is down\n"}}
	in.Warnings = map[types.UID][]corev1.Event{"a": failed, "b": failed}
	// The drain of a has recovered.
	in.Pods[1].Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: sidecar.Container, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
	want := v1alpha1.Problem{Reason: v1alpha1.ProblemDrainFailed, Count: 1, Pod: "b", Message: "The node may stop undrained: the proxy is down."}
	if state, _ := State(in); len(state.Problems) != 1 || state.Problems[0] != want || state.StoppingReplicas != 2 {
		t.Errorf("got %+v", state)
	}
}
