package health

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// ago is a time before now, as YAML.
func ago(d time.Duration) string { return fmt.Sprintf("%q", now.Add(-d).Format(time.RFC3339)) }

// warning makes an event of "Reason:message".
func warning(text string, age time.Duration) corev1.Event {
	reason, message, _ := strings.Cut(text, ":")
	return corev1.Event{Reason: reason, Message: message, LastTimestamp: metav1.NewTime(now.Add(-age))}
}

// reasons lists the problems' reasons, with a tilde before a transient one.
func reasons(problems []v1alpha1.Problem) string {
	var words []string
	for _, p := range problems {
		if p.Transient {
			p.Reason = "~" + p.Reason
		}
		words = append(words, p.Reason)
	}
	return strings.Join(words, " ")
}

func TestAWaitIsTransientUntilItHasLasted(t *testing.T) {
	const forever = -1
	since := "lastTransitionTime: " + ago(time.Minute)
	unscheduled := func(reason, message string) string {
		return fmt.Sprintf(`conditions: [{type: PodScheduled, status: "False", reason: %s, message: %s, %s}]`, reason, message, since)
	}
	creating := `phase: Pending, conditions: [{type: Ready, status: "False", ` + since + `}], containerStatuses: [{name: c, state: {waiting: {reason: ContainerCreating}}}]`
	running := func(age time.Duration, more string) string {
		return "containerStatuses: [{name: c, state: {running: {startedAt: " + ago(age) + "}}, " + more + "}]"
	}
	gated := `conditions: [{type: Ready, status: "False", reason: ReadinessGatesNotReady, lastTransitionTime: ` + ago(time.Hour) + `},
		{type: ContainersReady, status: "True", ` + since + `}]`
	unreadyFor := func(age time.Duration) string {
		return `conditions: [{type: Ready, status: "False", lastTransitionTime: ` + ago(age) + `}], ` + running(2*time.Minute, "started: true")
	}
	// Each pod was created an hour ago. left is how much longer its problem is transient.
	for name, c := range map[string]struct {
		status, event, reason string
		left                  time.Duration
	}{
		"for a node":              {unscheduled("Unschedulable", "Insufficient cpu"), "", "Unschedulable", 4 * time.Minute},
		"for a claim":             {unscheduled("Unschedulable", "unbound PersistentVolumeClaims"), "", "UnboundClaim", 4 * time.Minute},
		"for a scheduling gate":   {unscheduled("SchedulingGated", "gated"), "", "SchedulingGated", 4 * time.Minute},
		"for a disk":              {creating, "FailedAttachVolume:Multi-Attach error", "FailedAttachVolume", 4 * time.Minute},
		"for a mount":             {creating, "FailedMount:timed out", "FailedMount", 4 * time.Minute},
		"for a network":           {creating, "FailedCreatePodSandBox:no IP address", "FailedCreatePodSandBox", 4 * time.Minute},
		"for a readiness gate":    {gated, "", "ReadinessGatesNotReady", 4 * time.Minute},
		"for a readiness probe":   {running(2*time.Minute, "started: true"), "Unhealthy:Readiness probe failed", "Unhealthy", 3 * time.Minute},
		"for a startup probe":     {running(time.Hour, "started: false"), "Unhealthy:Startup probe failed", "Unhealthy", forever},
		"just after a slow start": {running(time.Hour, "started: true"), "Unhealthy:Startup probe failed", "Unhealthy", 5 * time.Minute},
		"for its first readiness": {unreadyFor(2*time.Minute - time.Second), "Unhealthy:Readiness probe failed", "Unhealthy", 3 * time.Minute},
		"not once it was ready":   {unreadyFor(time.Minute), "Unhealthy:Readiness probe failed", "Unhealthy", 0},
		"not after a restart":     {running(2*time.Minute, "started: false, restartCount: 1"), "Unhealthy:Startup probe failed", "Unhealthy", 0},
		"not after an hour's run": {running(time.Hour, "started: true"), "Unhealthy:Readiness probe failed", "Unhealthy", 0},
		"not for a Secret":        {creating, `FailedMount:secret "s" not found`, "MissingConfig", 0},
		"not for a scheduler":     {unscheduled("SchedulerError", "broken"), "", "SchedulerError", 0},
	} {
		in := input(1, pod(t, "p", "new", c.status))
		in.Pods[0].CreationTimestamp = metav1.NewTime(now.Add(-time.Hour))
		in.Warnings = map[types.UID][]corev1.Event{"p": {warning(c.event, 0)}}
		first, timers := State(in)
		in.Now = now.Add(max(0, c.left))
		later, _ := State(in)
		want := []string{"~" + c.reason, c.reason}
		if c.left == 0 {
			want[0] = c.reason
		}
		if c.left == forever {
			want[1] = "~" + c.reason
		}
		if reasons(first.Problems) != want[0] || reasons(later.Problems) != want[1] || timers.RequeueAfter != max(0, c.left) {
			t.Errorf("%s: %q, and %q after %s; want %q", name, reasons(first.Problems), reasons(later.Problems), timers.RequeueAfter, want)
		}
	}
}

func TestAWaitForAStoppingPodsRoomIsTransientThroughItsGracePeriod(t *testing.T) {
	stopping := pod(t, "old", "old", ready)
	stopping.DeletionTimestamp = new(metav1.NewTime(now.Add(time.Hour)))
	in := input(1, stopping, pod(t, "p", "new", `conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, lastTransitionTime: `+ago(time.Hour)+`}]`))
	during, _ := State(in)
	in.Now = now.Add(2 * time.Hour)
	if after, _ := State(in); reasons(during.Problems) != "~Unschedulable" || reasons(after.Problems) != "Unschedulable StuckTerminating" {
		t.Errorf("%+v, and after the grace period %+v", during.Problems, after.Problems)
	}
}

func TestAProblemThatHasLastedComesFirst(t *testing.T) {
	waiting := func(name, reason string, age time.Duration) corev1.Pod {
		return pod(t, name, "new", `conditions: [{type: PodScheduled, status: "False", reason: `+reason+`, lastTransitionTime: `+ago(age)+`}]`)
	}
	state, _ := State(input(5, waiting("a", "SchedulingGated", 0), waiting("b", "SchedulingGated", 0), waiting("c", "SchedulingGated", 0),
		waiting("d", "Unschedulable", 0), waiting("e", "Unschedulable", time.Hour)))
	if p := state.Problems; reasons(p) != "Unschedulable ~SchedulingGated" || p[0].Pod != "e" || p[0].Count != 2 {
		t.Errorf("%+v", p)
	}
}

func TestAnObjectThatMayOnlyNeedTimeIsTransient(t *testing.T) {
	redis := func(pods ...corev1.Pod) Manifest {
		m := manifest(t, "apps/v1", "Deployment", "status: {observedGeneration: 1, replicas: 1}")
		m.Pods = pods
		return m
	}
	pending := pod(t, "a", "", `conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, lastTransitionTime: `+ago(time.Minute)+`}]`)
	crashed := pod(t, "b", "", "containerStatuses: [{name: c, state: {terminated: {exitCode: 1}}}]")
	lost := pod(t, "c", "", "")
	lost.Spec.NodeName = "lost"
	evicted := func(age time.Duration) corev1.Pod { return endedPod(t, "d", "", lowOnMemory, time.Hour, age) }
	for name, c := range map[string]struct {
		object       Manifest
		first, later string
	}{
		"a load balancer": {manifest(t, "v1", "Service", "spec: {type: LoadBalancer, clusterIP: a}"), "~ObjectUnhealthy", "ObjectUnhealthy"},
		"a failed Pod":    {manifest(t, "v1", "Pod", "status: {phase: Failed}"), "ObjectUnhealthy", "ObjectUnhealthy"},
		"a pending pod":   {redis(pending), "~ObjectUnhealthy", "ObjectUnhealthy"},
		"and a crash":     {redis(pending, crashed), "ObjectUnhealthy", "ObjectUnhealthy"},
		"a lost node":     {redis(lost), "~NodeNotReady", "NodeNotReady"},
		"an eviction":     {redis(evicted(0)), "~Evicted", "ObjectUnhealthy"},
		"an old eviction": {redis(evicted(time.Hour)), "~ObjectUnhealthy", "ObjectUnhealthy"},
	} {
		in := undivided(c.object)
		in.FirstSeen, in.UnreadyNodes = now.Add(-time.Minute), map[string]corev1.NodeCondition{"lost": {LastTransitionTime: metav1.NewTime(now)}}
		first, _ := State(in)
		in.Now = now.Add(10 * time.Minute)
		if later, _ := State(in); reasons(first.Problems) != c.first || reasons(later.Problems) != c.later {
			t.Errorf("%s: %+v, and later %+v", name, first.Problems, later.Problems)
		}
	}
}
