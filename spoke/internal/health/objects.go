package health

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/spoke/internal/health/outcome"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// objectHealthDelay is how long after its last apply an object may be unhealthy before that is reported as a Problem.
const objectHealthDelay = 20 * time.Second

// Manifest is one of a ManifestWorkload's objects.
type Manifest struct {
	outcome.Manifest
	// Live is nil if the cache doesn't show it.
	Live *unstructured.Unstructured
	Pods []corev1.Pod
}

// objectHealth is the health of one object. reason is empty if the object is
// healthy. failed is false if it may only need more time.
type objectHealth struct {
	reason string
	failed bool
}

// checkObjects counts the objects that aren't healthy, and names them, the failed ones first.
func (o *evaluator) checkObjects() {
	var failed, slow []v1alpha1.Problem
	for _, m := range o.Manifests {
		result := healthOf(m)
		// The failed pods of a completed Job don't matter.
		var cause v1alpha1.Problem
		if result.reason != "" || m.Kind != "Job" {
			cause = o.podProblem(m, result.reason != "")
		}
		causeText := strings.TrimPrefix(cause.Reason+": "+cause.Message, ": ")
		why := strings.TrimSuffix(strings.TrimPrefix(result.reason+". "+causeText, ". "), ". ")
		if why == "" {
			continue
		}
		o.state.UnhealthyObjects++
		if (cause.Pod == "" || protocol.AwaitsRoom(cause.Reason)) && slices.ContainsFunc(m.Pods, o.finishing) {
			// The object may only wait for that pod, and that counts against no deadline.
			continue
		}
		unhealthy := v1alpha1.Problem{Reason: v1alpha1.ProblemObjectUnhealthy, Count: 1, Pod: cause.Pod, Message: m.String() + ": " + strings.TrimSuffix(why, ".") + "."}
		switch {
		case result.failed:
			failed = append(failed, unhealthy)
		case causeText != "":
			if unhealthy.Transient = cause.Transient; protocol.CausedByNode(cause.Reason) {
				// The hub tells by the reason that the revision isn't at fault.
				unhealthy.Reason = cause.Reason
			}
			failed = append(failed, unhealthy)
		case o.elapsed(o.appliedAt(m), objectHealthDelay):
			unhealthy.Transient = !o.elapsed(o.startedAt(m), protocol.TransientTime)
			slow = append(slow, unhealthy)
		}
	}
	o.problems = slices.Concat(o.problems, failed, slow)
}

// startedAt is when an object was last applied, or last got a new pod.
func (o *evaluator) startedAt(m Manifest) time.Time {
	at := o.appliedAt(m)
	for i := range m.Pods {
		at = latest(at, m.Pods[i].CreationTimestamp.Time)
	}
	return at
}

func (o *evaluator) appliedAt(m Manifest) time.Time {
	if m.Live != nil && m.Live.GetGeneration() >= m.Generation {
		for _, entry := range m.Live.GetManagedFields() {
			if inspect.IsAgentEntry(entry) && entry.Time != nil {
				return entry.Time.Time
			}
		}
	}
	return o.FirstSeen
}

// podProblem returns the worst problem of an object's pods. For a healthy object it reports only a loop of crashes or evictions that looks ready.
func (o *evaluator) podProblem(m Manifest, unhealthy bool) v1alpha1.Problem {
	runsOnce := m.Kind == "Job" || m.Kind == "CronJob" || m.Kind == "Pod"
	pods := slices.SortedFunc(slices.Values(m.Pods), func(a, b corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	var problems []v1alpha1.Problem
	for i := range pods {
		pod := &pods[i]
		if pod.DeletionTimestamp != nil || inspect.PodEnded(pod) && !runsOnce || !unhealthy && (m.Kind == "CronJob" || !inspect.PodReady(pod)) {
			continue
		}
		if p := o.problemOf(pod); p.Reason != "" {
			problems = append(problems, p)
		}
	}
	if !runsOnce {
		disruptions := o.disruptionProblems(o.disruptionsOf(pods, m.allUpdated()))
		problems = append(problems, slices.DeleteFunc(disruptions, func(p v1alpha1.Problem) bool { return !unhealthy && !evictsItself(p) })...)
	}
	switch {
	case len(problems) > 0:
		return slices.MinFunc(problems, func(a, b v1alpha1.Problem) int { return cmp.Compare(mildness(a), mildness(b)) })
	case unhealthy && m.Live != nil && len(pods) == 0:
		return v1alpha1.Problem{Message: o.whyNoPods(m)}
	default:
		return v1alpha1.Problem{}
	}
}

// mildness is lowest for a problem that has lasted and may be the revision's fault.
func mildness(p v1alpha1.Problem) int {
	switch {
	case p.Transient:
		return 2
	case protocol.CausedByNode(p.Reason):
		return 1
	default:
		return 0
	}
}

func (o *evaluator) whyNoPods(m Manifest) string {
	if event := latestEvent(o.Warnings[m.UID], "FailedCreate"); event != nil {
		return event.Message
	}
	conditions, _ := kstatus.GetObjectWithConditions(m.Live.Object)
	if conditions != nil {
		for _, condition := range conditions.Status.Conditions {
			if condition.Type == "ReplicaFailure" && !strings.Contains(condition.Message, `serviceaccount "default" not found`) {
				return generatedName.ReplaceAllString(condition.Message, "")
			}
		}
	}
	return ""
}

// healthOf uses kstatus, except where kstatus is too lenient or too strict.
func healthOf(m Manifest) objectHealth {
	live := m.Live
	switch {
	case m.UID == "" && m.Failure != "":
		return objectHealth{m.Failure, true}
	case m.UID == "":
		return objectHealth{}
	case live == nil || live.GetUID() != m.UID || live.GetGeneration() < m.Generation:
		return objectHealth{reason: "it isn't there as applied"}
	}
	field := func(path ...string) string {
		value, _, _ := unstructured.NestedString(live.Object, path...)
		return value
	}
	switch live.GroupVersionKind().GroupKind().String() {
	case "Job.batch":
		if finished, failure := inspect.JobResult(live); !finished {
			return objectHealth{reason: "it hasn't completed"}
		} else if failure != "" {
			return objectHealth{"it failed: " + failure, true}
		}
		return objectHealth{}
	case "Service":
		if addresses, _, _ := unstructured.NestedSlice(live.Object, "status", "loadBalancer", "ingress"); field("spec", "type") == "LoadBalancer" && len(addresses) == 0 {
			return objectHealth{reason: "its load balancer has no address"}
		}
	case "PersistentVolumeClaim":
		if m.BindsLazily && field("status", "phase") == "Pending" && live.GetAnnotations()[inspect.AnnotationSelectedNode] == "" {
			return objectHealth{}
		}
	case "Pod":
		if field("status", "phase") == string(corev1.PodFailed) {
			return objectHealth{"it failed", true}
		}
	}
	result, err := kstatus.Compute(live)
	switch {
	case err != nil:
		return objectHealth{reason: "its status can't be read: " + err.Error()}
	case result.Status == kstatus.CurrentStatus:
		return objectHealth{}
	default:
		return objectHealth{cmp.Or(result.Message, "it isn't ready"), result.Status == kstatus.FailedStatus}
	}
}
