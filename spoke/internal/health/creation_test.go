package health

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/health/outcome"
)

// unscheduledPod returns a pod that was created now, and has no node.
func unscheduledPod(t *testing.T, scheduler, conditions string) corev1.Pod {
	t.Helper()
	p := pod(t, "u", "new", "phase: Pending, conditions: ["+conditions+"]")
	p.CreationTimestamp, p.Spec = metav1.NewTime(now), corev1.PodSpec{SchedulerName: scheduler}
	return *trimmed(t, &p)
}

func trimmed[T any](t *testing.T, obj *T) *T {
	t.Helper()
	if _, err := cache.Trim(obj); err != nil {
		t.Fatal(err)
	}
	return obj
}

// divide makes in that of a ManifestWorkload, whose scale target has that kind and spec.
func divide(t *testing.T, in *Input, kind, spec string) {
	t.Helper()
	m := manifest(t, "apps/v1", kind, "spec: {"+spec+"}, status: {observedGeneration: 1}")
	in.Spec.Workload.Kind, in.Spec.ScaleTarget = v1alpha1.ManifestWorkloadKind, &m.ObjectReference
	in.Outcome.ScaleTarget, in.Deployment = outcome.ScaleTarget{UID: m.UID, Generation: 1}, &appsv1.Deployment{}
	var target runtime.Object = in.Deployment
	if kind == "StatefulSet" {
		in.Deployment, in.StatefulSet = nil, &appsv1.StatefulSet{}
		target = in.StatefulSet
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(m.Live.Object, target); err != nil {
		t.Fatal(err)
	}
}

func TestReplicasThatAreNotCreatedOrScheduled(t *testing.T) {
	running := pod(t, "a", "new", `conditions: [{type: Ready, status: "True", lastTransitionTime: "2030-01-01T00:10:00Z"}]`)
	crashing := pod(t, "c", "new", "containerStatuses: [{name: c, state: {terminated: {exitCode: 1}}}]")
	unpulled := pod(t, "i", "new", "containerStatuses: [{name: c, state: {waiting: {reason: ErrImagePull}}}]")
	terminating := pod(t, "t", "old", ready)
	terminating.DeletionTimestamp = new(metav1.NewTime(now))
	noNodeFits := unscheduledPod(t, "", `{type: PodScheduled, status: "False", reason: Unschedulable}`)

	type change = func(*Input)
	with := func(pods ...corev1.Pod) change { return func(in *Input) { in.Pods = append(in.Pods, pods...) } }
	as := func(kind, spec string) change { return func(in *Input) { divide(t, in, kind, spec) } }
	condition := func(c appsv1.DeploymentCondition) change {
		return func(in *Input) {
			in.Deployment.Status.Conditions = []appsv1.DeploymentCondition{c}
			trimmed(t, in.Deployment)
		}
	}
	refused := func(why string) change {
		return condition(appsv1.DeploymentCondition{Type: appsv1.DeploymentReplicaFailure, Status: "True", Reason: "FailedCreate", Message: why})
	}
	unapplied := func(reason string) change {
		return func(in *Input) {
			in.Deployment, in.Outcome = nil, outcome.Outcome{Problems: []v1alpha1.Problem{{Reason: reason, Count: 1}}}
		}
	}
	unobserved := func(in *Input) { in.Deployment.Status.ObservedGeneration = 1 }
	execNodes := func(in *Input) {
		in.Deployment, in.StatefulSet = nil, trimmed(t, &appsv1.StatefulSet{
			ObjectMeta: metav1.ObjectMeta{UID: "d"}, Spec: appsv1.StatefulSetSpec{PodManagementPolicy: appsv1.ParallelPodManagement},
			Status: appsv1.StatefulSetStatus{ObservedGeneration: 2},
		})
	}
	failedCreateEvent := func(in *Input) {
		in.Warnings = map[types.UID][]corev1.Event{"d": {{Reason: "FailedCreate", Message: "denied"}}}
	}

	// The share is 3, and one pod runs. The counts are of unschedulable replicas.
	for name, c := range map[string]struct {
		changes       []change
		atOnce, later int32
		problem       string
	}{
		"a stopped scheduler": {[]change{with(running, unscheduledPod(t, "", ""))}, 0, 1, `NotScheduled: No scheduler has tried to place the pod. Is the scheduler "default-scheduler"`},
		"another scheduler":   {[]change{with(running, unscheduledPod(t, "volcano", ""))}, 0, 1, `"volcano"`},
		"a scheduling gate":   {[]change{with(running, unscheduledPod(t, "", `{type: PodScheduled, status: "False", reason: SchedulingGated}`))}, 1, 1, "SchedulingGated"},
		"no node fits":        {[]change{with(running, noNodeFits)}, 1, 1, "Unschedulable"},
		"crashes and pulls":   {[]change{with(crashing, unpulled)}, 0, 0, "CrashLoopBackOff"},

		"a stopped controller":       {[]change{unobserved}, 0, 2, "NoController: Deployment"},
		"the same, with all pods":    {[]change{unobserved, with(running, running)}, 0, 0, "NoController"},
		"lost pods":                  {nil, 0, 2, "NotCreated"},
		"a missing account":          {[]change{refused(`serviceaccount "typo" not found`)}, 2, 2, "FailedCreate"},
		"a missing default account":  {[]change{refused(`serviceaccount "default" not found`)}, 0, 2, "NotCreated"},
		"a refused ReplicaSet":       {[]change{unobserved, condition(appsv1.DeploymentCondition{Type: appsv1.DeploymentProgressing, Reason: "ReplicaSetCreateError"})}, 2, 2, "FailedCreate"},
		"a refused surge pod":        {[]change{refused("denied"), with(running, pod(t, "o", "old", ready))}, 0, 0, "FailedCreate"},
		"a refused Deployment":       {[]change{unapplied(v1alpha1.ProblemApplyFailed)}, 2, 2, "ApplyFailed"},
		"pods in a closed namespace": {[]change{unapplied(v1alpha1.ProblemNamespaceNotAllowed), func(in *Input) { in.Pods, in.PodsHidden = nil, true }}, 0, 0, "NamespaceNotAllowed"},
		"someone else's Deployment":  {[]change{unapplied(v1alpha1.ProblemConflict)}, 0, 0, "Conflict"},
		"an adoption that must wait": {[]change{unapplied(v1alpha1.ProblemForbidden), func(in *Input) { in.Spec.Adopt = true }}, 0, 0, "Forbidden"},
		"an unfinished apply":        {[]change{func(in *Input) { in.Outcome.Done = false }}, 0, 0, ""},

		"a rolling update replaces a stopping pod": {[]change{as("Deployment", ""), with(terminating)}, 0, 2, "NotCreated"},
		"Recreate waits for it":                    {[]change{as("Deployment", "strategy: {type: Recreate}"), with(terminating)}, 0, 0, ""},
		"a paused Deployment":                      {[]change{as("Deployment", "paused: true")}, 0, 0, "UpdateHeld"},

		"Parallel waits for a stopping pod's name": {[]change{execNodes, with(terminating)}, 0, 1, "NotCreated"},
		"Parallel is refused":                      {[]change{execNodes, failedCreateEvent}, 2, 2, "FailedCreate"},
		"OrderedReady has no pod to wait for":      {[]change{as("StatefulSet", "")}, 0, 2, "NotCreated"},
		"OrderedReady waits for a crashing pod":    {[]change{as("StatefulSet", ""), with(crashing)}, 0, 0, "CrashLoopBackOff"},
		"OrderedReady waits for a stopping pod":    {[]change{as("StatefulSet", ""), with(terminating)}, 0, 0, ""},
		"OrderedReady waits for minReadySeconds":   {[]change{as("StatefulSet", "minReadySeconds: 60")}, 0, 0, ""},
		"OrderedReady waits for a node":            {[]change{as("StatefulSet", ""), with(noNodeFits)}, 2, 2, "Unschedulable"},
	} {
		t.Run(name, func(t *testing.T) {
			in := input(3, running)
			for _, apply := range c.changes {
				apply(&in)
			}
			first, timers := State(in)
			in.Now, in.WaitingSince = now.Add(controlPlaneDelay), timers.WaitingSince
			later, _ := State(in)
			if first.UnschedulableReplicas != c.atOnce || later.UnschedulableReplicas != c.later {
				t.Errorf("%d replicas count at once and %d later, want %d and %d", first.UnschedulableReplicas, later.UnschedulableReplicas, c.atOnce, c.later)
			}
			if len(first.Problems) < len(later.Problems) && timers.RequeueAfter != controlPlaneDelay {
				t.Errorf("the next state is due after %s", timers.RequeueAfter)
			}
			var got string
			if len(later.Problems) > 0 {
				got = later.Problems[0].Reason + ": " + later.Problems[0].Message
			}
			if !strings.Contains(got, c.problem) || (got == "") != (c.problem == "") {
				t.Errorf("the first problem is %q, want %q", got, c.problem)
			}
		})
	}
}

func TestTheWaitForMissingPods(t *testing.T) {
	in := input(3, pod(t, "a", "new", ready))
	in.FirstSeen = now.Add(-time.Hour)
	var state v1alpha1.BundleStatus
	expect := func(when string, after time.Duration, want int32) {
		t.Helper()
		var timers Timers
		in.Now = in.Now.Add(after)
		state, timers = State(in)
		if in.WaitingSince = timers.WaitingSince; state.UnschedulableReplicas != want || (len(state.Problems) > 0) != (want > 0) {
			t.Errorf("%s: %d replicas count, want %d; the problems are %v", when, state.UnschedulableReplicas, want, state.Problems)
		}
	}
	create := func(name string) {
		p := pod(t, name, "new", ready)
		p.CreationTimestamp = metav1.NewTime(in.Now)
		in.Pods = append(in.Pods, p)
	}
	expect("as an old spec loses pods", 0, 0)
	expect("just before the delay ends", controlPlaneDelay-time.Second, 0)
	create("b")
	expect("just before the delay ends again", controlPlaneDelay-time.Second, 0)
	expect("as it ends", time.Second, 1)
	in.WaitingSince = ResumeWaiting(&state, in.Now)
	expect("after a restart of the agent", 0, 1)
	create("c")
	expect("with all pods", 0, 0)
	in.Pods = in.Pods[1:]
	expect("as another pod is lost", time.Hour, 0)
}

func TestAPoolThatSubstrateDoesNotRunSpills(t *testing.T) {
	in := nativePool(t, "")
	in.Pool.Deployments, in.Pods = nil, nil
	if state, _ := State(in); state.UnschedulableReplicas != 1 || len(state.Problems) != 1 {
		t.Errorf("%+v", state)
	}
}
