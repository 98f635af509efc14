package health

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The kubelet's words for pods that it has ended.
const (
	lowOnMemory = `phase: Failed, reason: Evicted, message: "The node was low on resource: memory."`
	overLimit   = `phase: Failed, reason: Evicted, message: 'Usage of EmptyDir volume "v" exceeds the limit "1Gi".'`
	outOfCPU    = `phase: Failed, reason: OutOfcpu, message: "Pod was rejected: Node didn't have enough resource: cpu"`
)

// endedPod returns a pod that was created and then ended that long ago.
func endedPod(t *testing.T, name, hash, status string, created, ended time.Duration) corev1.Pod {
	t.Helper()
	p := pod(t, name, hash, status+", containerStatuses: [{name: c, state: {terminated: {exitCode: 137, finishedAt: "+ago(ended)+"}}}]")
	p.CreationTimestamp = metav1.NewTime(now.Add(-created))
	return p
}

func TestEndedPodsAreNamedWhileTheyMatter(t *testing.T) {
	type pods = []corev1.Pod
	starting, running := pod(t, "z", "new", ""), pod(t, "z", "new", ready)
	once := func(status string) corev1.Pod { return endedPod(t, "a", "new", status, time.Hour, 2*time.Minute) }
	again := func(status string) corev1.Pod { return endedPod(t, "b", "new", status, 2*time.Minute, time.Minute) }
	preempted := pod(t, "a", "new", `conditions: [{type: DisruptionTarget, status: "True", reason: PreemptionByScheduler, lastTransitionTime: `+ago(0)+`}]`)
	preempted.DeletionTimestamp = new(metav1.NewTime(now.Add(time.Hour)))
	for name, c := range map[string]struct {
		pods              pods
		event, want, says string
		ready             bool
	}{
		"node pressure":              {pods: pods{once(lowOnMemory), starting}, want: "~Evicted", says: "low on resource: memory"},
		"node pressure, again":       {pods: pods{once(lowOnMemory), again(lowOnMemory), starting}, want: "Evicted"},
		"node pressure, replaced":    {pods: pods{once(lowOnMemory), again(lowOnMemory), running}, ready: true},
		"a shutdown":                 {pods: pods{once("phase: Failed, reason: Terminated, message: imminent node shutdown"), starting}, want: "~Evicted", says: "shutdown"},
		"preemption":                 {pods: pods{preempted, starting}, want: "~Evicted", says: "PreemptionByScheduler"},
		"a rejection":                {pods: pods{once(outOfCPU), starting}, want: "~PodRejected", says: "OutOfcpu"},
		"two after a reboot":         {pods: pods{once(outOfCPU), endedPod(t, "b", "new", outOfCPU, time.Hour, time.Minute), starting}, want: "~PodRejected"},
		"a rejected replacement":     {pods: pods{once(outOfCPU), again(outOfCPU), starting}, want: "PodRejected"},
		"a rejected surge pod":       {pods: pods{once(outOfCPU), pod(t, "o", "old", ready)}, want: "~PodRejected"},
		"a rejection under pressure": {pods: pods{once(`phase: Failed, reason: Evicted, message: "Pod was rejected: The node had condition: [DiskPressure]."`), starting}, want: "~Evicted"},
		"its own limit":              {pods: pods{once(overLimit), starting}, want: "StorageLimitExceeded", says: `volume "v"`},
		"its own limit, replaced":    {pods: pods{once(overLimit), running}, want: "~StorageLimitExceeded", ready: true},
		"its own limit, in a loop":   {pods: pods{once(overLimit), again(overLimit), running}, want: "StorageLimitExceeded"},
		"an earlier template's":      {pods: pods{endedPod(t, "a", "old", overLimit, time.Hour, 0), starting}},
		"long ago":                   {pods: pods{endedPod(t, "a", "new", overLimit, time.Hour, 5*time.Minute), starting}},
		"no cause":                   {pods: pods{once("phase: Succeeded"), starting}},
		"a clean exit": {pods: pods{once("phase: Succeeded"), starting}, event: "Evicted:Container c exceeded its local ephemeral storage limit",
			want: "StorageLimitExceeded"},
	} {
		in := input(1, c.pods...)
		in.Warnings = map[types.UID][]corev1.Event{"a": {warning(c.event, time.Minute)}}
		state, timers := State(in)
		if reasons(state.Problems) != c.want || !strings.Contains(fmt.Sprint(state.Problems), c.says) || state.Ready != c.ready {
			t.Errorf("%s: ready is %t, with %+v", name, state.Ready, state.Problems)
		}
		in.Now = now.Add(5 * time.Minute)
		if later, _ := State(in); len(later.Problems) > 0 || c.want != "" && timers.RequeueAfter == 0 {
			t.Errorf("%s: %+v after five minutes, and a requeue after %s", name, later.Problems, timers.RequeueAfter)
		}
	}
}

func TestAStatefulSetsEndedPodsAreKnownByTheirEvents(t *testing.T) {
	const overLimit = "Evicted:Pod ephemeral local storage usage exceeds the total limit of containers 1Gi."
	about := func(name string, uid types.UID, text string, age time.Duration) corev1.Event {
		e := warning(text, age)
		e.InvolvedObject = corev1.ObjectReference{Name: name, UID: uid}
		return e
	}
	type events = []corev1.Event
	for name, c := range map[string]struct {
		events events
		status string
		want   string
	}{
		"a rejection":          {events{about("p", "1", "UnexpectedAdmissionError:no healthy devices", 0)}, "", "~PodRejected"},
		"another warning":      {events{about("p", "1", "BackOff:restarting", 0)}, "", ""},
		"a loop":               {events{about("p", "1", overLimit, time.Minute), about("p", "2", overLimit, 0)}, ready, "StorageLimitExceeded"},
		"one pod, told twice":  {events{about("p", "1", overLimit, time.Minute), about("p", "1", overLimit, 0)}, ready, "~StorageLimitExceeded"},
		"two pods, once each":  {events{about("p", "1", overLimit, time.Minute), about("q", "2", overLimit, 0)}, ready, "~StorageLimitExceeded"},
		"before the last edit": {events{about("p", "1", overLimit, 3*time.Minute)}, "", ""},
	} {
		in := input(1, pod(t, "p", "new", c.status))
		in.EarlierWarnings, in.FirstSeen = c.events, now.Add(-2*time.Minute)
		if state, _ := State(in); reasons(state.Problems) != c.want {
			t.Errorf("%s: %+v", name, state.Problems)
		}
	}
}

func TestAChartsEvictedPodCountsOnlyForItsOwnReplicaSet(t *testing.T) {
	for owner, want := range map[types.UID]string{"new": "StorageLimitExceeded", "old": ""} {
		in := input(1, endedPod(t, "a", "", overLimit, time.Hour, 0), pod(t, "b", "", ""))
		divide(t, &in, "Deployment", "")
		in.Spec.Observe.TemplateHash, in.Pods[1].CreationTimestamp = "", metav1.NewTime(now)
		for i, uid := range []types.UID{owner, "new"} {
			in.Pods[i].OwnerReferences = []metav1.OwnerReference{{UID: uid, Controller: new(true)}}
		}
		if state, _ := State(in); reasons(state.Problems) != want {
			t.Errorf("of the %s ReplicaSet: %+v", owner, state.Problems)
		}
	}
}

func TestARollbackEndsTheEvictionsOfAChartsBadTemplate(t *testing.T) {
	// The bad template's pods never turned ready, so the good pod is the oldest, and the rollback starts no other.
	pods := []corev1.Pod{
		pod(t, "good", "", ready), endedPod(t, "a", "", overLimit, 3*time.Minute, 2*time.Minute), endedPod(t, "b", "", overLimit, 2*time.Minute, time.Minute),
	}
	for i, uid := range []types.UID{"good", "bad", "bad"} {
		pods[i].OwnerReferences = []metav1.OwnerReference{{UID: uid, Controller: new(true)}}
	}
	for name, c := range map[string]struct {
		updated int32
		blamed  bool
	}{"during the update": {0, true}, "after the rollback": {1, false}} {
		divided := input(1, pods...)
		divide(t, &divided, "Deployment", "")
		divided.Spec.Observe.TemplateHash = ""
		divided.Deployment.Status = appsv1.DeploymentStatus{ObservedGeneration: 1, Replicas: 1, UpdatedReplicas: c.updated, AvailableReplicas: 1}
		other := manifest(t, "apps/v1", "Deployment", fmt.Sprintf(`spec: {replicas: 1}, status: {observedGeneration: 1, replicas: 1, updatedReplicas: %d,
			readyReplicas: 1, availableReplicas: 1, conditions: [{type: Available, status: "True"}]}`, c.updated))
		other.Pods = pods
		for _, in := range []Input{divided, undivided(other)} {
			if state, _ := State(in); strings.Contains(fmt.Sprint(state.Problems), "StorageLimitExceeded") != c.blamed || state.Ready == c.blamed {
				t.Errorf("%s: ready is %t, with %+v", name, state.Ready, state.Problems)
			}
		}
	}
}

func TestALostNodeExplainsItsPodsWhateverTheyLastSaid(t *testing.T) {
	in := input(1, pod(t, "p", "new", "containerStatuses: [{name: c, state: {terminated: {exitCode: 1}}}]"))
	in.UnreadyNodes = map[string]corev1.NodeCondition{"node": {Message: "Kubelet stopped posting node status.", LastTransitionTime: metav1.NewTime(now)}}
	state, timers := State(in)
	if reasons(state.Problems) != "~NodeNotReady" || state.Problems[0].Message != "Node node isn't ready: Kubelet stopped posting node status." {
		t.Errorf("%+v", state.Problems)
	}
	in.Now = now.Add(timers.RequeueAfter)
	if state, _ = State(in); reasons(state.Problems) != "NodeNotReady" || timers.RequeueAfter != 6*time.Minute {
		t.Errorf("after %s: %+v", timers.RequeueAfter, state.Problems)
	}
}

func TestAnObservedPodIsNamedForItsEvictionAndNotItsExitCode(t *testing.T) {
	in := input(0, endedPod(t, "a", "", lowOnMemory, time.Hour, time.Hour))
	in.Spec.Observe.Only = true
	if state, _ := State(in); reasons(state.Problems) != "Evicted" {
		t.Errorf("%+v", state.Problems)
	}
}
