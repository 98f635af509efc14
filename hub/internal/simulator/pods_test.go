package simulator

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
)

// An image's name starts with how its pods behave.
const (
	good     = "good"
	crashing = "crashing"
	// A flaky pod is ready for flakyUptime, crashes for flakyDowntime, and so on.
	flaky = "flaky"
	// A slow pod turns ready after slowStart.
	slow = "slow"
	// The pods of a refused image are never created, as with a mistyped service account.
	refused = "refused"

	flakyUptime   = 150 * time.Second
	flakyDowntime = 30 * time.Second
	slowStart     = 150 * time.Second
)

// template is what the simulated clusters need of a rendered pod template.
type template struct {
	*corev1.PodTemplateSpec
	hash, image, behaviour string
	cpu                    int64
	privileged             bool
}

// templates saves parsing. It is keyed by the hash of the template.
var templates sync.Map

func templateOf(rendered *v1alpha1.Rendered) *template {
	if known, ok := templates.Load(rendered.Observe.TemplateHash); ok {
		if t, ok := known.(*template); ok {
			return t
		}
	}
	spec := must(revision.Pod(*rendered))
	main := &spec.Spec.Containers[0]
	t := &template{PodTemplateSpec: spec, hash: rendered.Observe.TemplateHash, image: main.Image, cpu: main.Resources.Requests.Cpu().Value()}
	t.behaviour, _, _ = strings.Cut(t.image, "-")
	t.privileged = spec.Spec.HostNetwork || slices.ContainsFunc(spec.Spec.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil })
	templates.Store(t.hash, t)
	return t
}

type podState int

const (
	unscheduled podState = iota
	unschedulable
	starting
	pullFails
	crashed
	ready
)

type pod struct {
	*template
	state                podState
	node                 int
	createdAt, startedAt time.Time
	// reportedReady marks a pod that was ready in the last report. The hub can't know what has happened since.
	reportedReady bool
}

func (p *pod) scheduled() bool { return p.state >= starting }

// nextState is what the kubelet makes of a scheduled pod, and when that changes with time alone.
func (p *pod) nextState(c *cluster, now time.Time) (podState, time.Time) {
	if p.startedAt.IsZero() {
		if c.sickness == noPulls {
			return pullFails, time.Time{}
		}
		p.startedAt = now
	}
	switch age := now.Sub(p.startedAt); {
	case p.behaviour == crashing || c.world.broken[p.image]:
		return crashed, time.Time{}
	case p.behaviour == slow && age < slowStart:
		return starting, p.startedAt.Add(slowStart)
	case p.behaviour == flaky:
		phase := age % (flakyUptime + flakyDowntime)
		if phase < flakyUptime {
			return ready, now.Add(flakyUptime - phase)
		}
		return crashed, now.Add(flakyUptime + flakyDowntime - phase)
	default:
		return ready, time.Time{}
	}
}

var podStatuses = map[podState]corev1.PodStatus{
	unscheduled: {Phase: corev1.PodPending},
	unschedulable: {Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: "Insufficient cpu."},
	}},
	starting:  {Phase: corev1.PodPending},
	pullFails: {Phase: corev1.PodPending, ContainerStatuses: waiting("ImagePullBackOff")},
	crashed:   {Phase: corev1.PodRunning, ContainerStatuses: waiting("CrashLoopBackOff")},
	ready:     {Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
}

func waiting(reason string) []corev1.ContainerStatus {
	return []corev1.ContainerStatus{{Name: "main", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}}}
}

// fill makes object the pod with that ordinal.
func (p *pod) fill(object *corev1.Pod, ordinal int) {
	object.ObjectMeta, object.Spec, object.Status = p.ObjectMeta, p.Spec, podStatuses[p.state]
	object.Name, object.CreationTimestamp = "web-"+strconv.Itoa(ordinal), metav1.NewTime(p.createdAt)
	if p.scheduled() {
		object.Spec.NodeName = strconv.Itoa(p.node)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
