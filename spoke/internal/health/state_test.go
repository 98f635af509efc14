package health

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/health/outcome"
)

var now = time.Date(2030, 1, 1, 0, 10, 0, 0, time.UTC)

const ready = `conditions: [{type: Ready, status: "True"}]`

// pod returns a pod, trimmed as in the cache.
func pod(t *testing.T, name, hash, status string) corev1.Pod {
	t.Helper()
	p := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Annotations: map[string]string{v1alpha1.AnnotationTemplateHash: hash}}}
	if err := yaml.UnmarshalStrict([]byte("{"+status+"}"), &p.Status); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(status, "PodScheduled") {
		p.Spec.NodeName = "node"
	}
	if _, err := cache.Trim(&p); err != nil {
		t.Fatal(err)
	}
	return p
}

func input(share int32, pods ...corev1.Pod) Input {
	return Input{
		Spec:       &v1alpha1.BundleSpec{Replicas: share, Rendered: v1alpha1.Rendered{Observe: v1alpha1.Observation{TemplateHash: "new"}}},
		Outcome:    outcome.Outcome{Done: true, ScaleTarget: outcome.ScaleTarget{UID: "d", Generation: 2}},
		Deployment: &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{UID: "d"}, Status: appsv1.DeploymentStatus{ObservedGeneration: 2}},
		Pods:       pods, Now: now, FirstSeen: now,
	}
}

func restarted(at string) string {
	return ready + `, containerStatuses: [{name: c, ready: true, restartCount: 2, lastState: {terminated: {exitCode: 1}},
  state: {running: {startedAt: "2030-01-01T` + at + `Z"}}}]`
}

func TestReadyNeedsExactlyTheShareAllCurrentAndReady(t *testing.T) {
	current, old := pod(t, "a", "new", ready), pod(t, "b", "old", ready)
	terminating := *old.DeepCopy()
	terminating.DeletionTimestamp = &metav1.Time{Time: now}
	for name, c := range map[string]struct {
		change func(*Input)
		want   bool
	}{
		"as desired":                {func(*Input) {}, true},
		"beside one that stops":     {func(in *Input) { in.Pods = append(in.Pods, terminating) }, true},
		"beside one that ended":     {func(in *Input) { in.Pods = append(in.Pods, pod(t, "c", "new", "phase: Failed, reason: Evicted")) }, true},
		"beside an old one":         {func(in *Input) { in.Pods = append(in.Pods, old) }, false},
		"only an old one":           {func(in *Input) { in.Pods = []corev1.Pod{old} }, false},
		"between crashes":           {func(in *Input) { in.Pods[0] = pod(t, "a", "new", restarted("00:09:50")) }, false},
		"long after its crashes":    {func(in *Input) { in.Pods[0] = pod(t, "a", "new", restarted("00:05:00")) }, true},
		"too few":                   {func(in *Input) { in.Spec.Replicas = 2 }, false},
		"unready":                   {func(in *Input) { in.Pods[0].Status.Conditions = nil }, false},
		"not all applied":           {func(in *Input) { in.Outcome.Done = false }, false},
		"its controller is behind":  {func(in *Input) { in.Deployment.Status.ObservedGeneration = 1 }, false},
		"its controller is another": {func(in *Input) { in.Deployment.UID = "earlier" }, false},
		"it has no controller":      {func(in *Input) { in.Deployment = nil }, false},
	} {
		in := input(1, current)
		c.change(&in)
		if state, _ := State(in); state.Ready != c.want {
			t.Errorf("%s: %+v", name, state)
		}
	}
}

func TestProblemsNameTheCause(t *testing.T) {
	container := func(fields string) string { return "phase: Pending, containerStatuses: [{name: app, " + fields + "}]" }
	waiting := func(reason, message string) string {
		return container(fmt.Sprintf("state: {waiting: {reason: %s, message: %q}}", reason, message))
	}
	unscheduled := func(message string) string {
		return `conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: ` + message + `}]`
	}
	const exit3 = "lastState: {terminated: {exitCode: 3, message: no database}}"
	for name, c := range map[string]struct{ status, event, want string }{
		"starting":        {waiting("ContainerCreating", ""), "", ""},
		"a first pull":    {waiting("ErrImagePull", "not found"), "", "ImagePullBackOff: not found"},
		"a private image": {waiting("ImagePullBackOff", "401"), "FailedToRetrieveImagePullSecret:No secret.", "label it flotilla.dev/propagate=true"},
		"a crash loop":    {container("state: {waiting: {reason: CrashLoopBackOff}}, " + exit3), "", "CrashLoopBackOff: Container app exited with code 3: no database"},
		"between crashes": {container("state: {running: {}}, " + exit3), "", "CrashLoopBackOff: Container app exited with code 3"},
		"a long log":      {container("state: {terminated: {exitCode: 1, message: " + strings.Repeat("x", 4000) + " the end}}"), "", "x the end"},
		"out of memory":   {container("state: {terminated: {exitCode: 137, reason: OOMKilled}}"), "", "OOMKilled: Container app ran out of memory"},
		"an init crash":   {"initContainerStatuses: [{name: init, state: {terminated: {exitCode: 2}}}]", "", "Container init exited with code 2"},
		"no capacity":     {unscheduled("Insufficient cpu"), "", "Unschedulable: Insufficient cpu"},
		"no volume":       {unscheduled("pod has unbound immediate PersistentVolumeClaims"), "", "UnboundClaim: pod has unbound"},
		"no variable":     {waiting("CreateContainerConfigError", `configmap "c" not found`), "", `MissingConfig: configmap "c" not found. Create it`},
		"no mount":        {waiting("ContainerCreating", ""), `FailedMount:SetUp failed for "v" : secret "s" not found`, `MissingConfig: secret "s" not found`},
		"a failing probe": {container(`state: {running: {startedAt: "2030-01-01T00:00:00Z"}}`), "Unhealthy:connection refused", "Unhealthy: connection refused"},
		"a young probe":   {container(`state: {running: {startedAt: "2030-01-01T00:09:50Z"}}`), "Unhealthy:connection refused", ""},
		"a spoke's clock": {container(`state: {running: {startedAt: "2030-01-01T00:20:00Z"}}`), "Unhealthy:connection refused", "Unhealthy"},
		"a fatal probe":   {container("state: {terminated: {exitCode: 143}}"), "Unhealthy:Liveness probe failed", "Liveness probe failed. Container app exited"},
		"a mild probe":    {container("state: {terminated: {exitCode: 1}}"), "Unhealthy:Readiness probe failed", "CrashLoopBackOff: Container app exited"},
		"clean exits":     {container("state: {terminated: {exitCode: 0}}, lastState: {terminated: {exitCode: 0}}"), "", "exited with code 0"},
		"a finished task": {container("state: {terminated: {exitCode: 0}}, " + exit3), "", ""},
		"a past problem":  {ready + ", " + container("state: {running: {}}, "+exit3), "FailedMount:timed out", ""},
	} {
		in := input(1, pod(t, "p", "new", c.status))
		reason, message, _ := strings.Cut(c.event, ":")
		in.Warnings = map[types.UID][]corev1.Event{"p": {{Reason: reason, Message: message, InvolvedObject: corev1.ObjectReference{FieldPath: "spec.containers{app}"}}}}
		state, _ := State(in)
		var got string
		for _, p := range state.Problems {
			got += p.Reason + ": " + p.Message
		}
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAQuotaCountsAsUnschedulableAndItsRetriesChangeNothing(t *testing.T) {
	var states []v1alpha1.BundleStatus
	for _, name := range []string{"w-abc", "w-def"} {
		in := input(3, pod(t, "a", "new", ready))
		in.Deployment.Status.Conditions = []appsv1.DeploymentCondition{{
			Type: appsv1.DeploymentReplicaFailure, Status: "True", Reason: "FailedCreate", Message: `pods "` + name + `" is forbidden: exceeded quota: q`,
		}}
		state, _ := State(in)
		states = append(states, state)
	}
	want := []v1alpha1.Problem{{Reason: v1alpha1.ProblemQuotaExceeded, Count: 2, Message: "exceeded quota: q"}}
	if diff := cmp.Diff(want, states[0].Problems) + cmp.Diff(states[0], states[1]); diff != "" || states[0].UnschedulableReplicas != 2 {
		t.Errorf("%d unschedulable\n%s", states[0].UnschedulableReplicas, diff)
	}
}

func TestStateIsBoundedAndIndependentOfOrder(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var pods []corev1.Pod
		var readyPods int32
		for i := range random.IntN(200) {
			status := fmt.Sprintf("containerStatuses: [{name: c, state: {waiting: {reason: R%d, message: %q}}}]", random.IntN(30), strings.Repeat("<é", random.IntN(1000)))
			if random.IntN(3) == 0 {
				status, readyPods = ready, readyPods+1
			}
			pods = append(pods, pod(t, fmt.Sprint("p", i), "new", status))
		}
		state, _ := State(input(1, pods...))
		random.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
		again, _ := State(input(1, pods...))
		stored, err := json.Marshal(state)
		if diff := cmp.Diff(state, again); diff != "" || err != nil || len(stored) > 128<<10 || int(state.Replicas) != len(pods) || state.ReadyReplicas != readyPods {
			t.Fatalf("seed %d: %d bytes, %d of %d ready, %v\n%s", seed, len(stored), state.ReadyReplicas, state.Replicas, err, diff)
		}
	}
}
