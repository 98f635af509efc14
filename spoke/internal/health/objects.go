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
		var pod, problem string
		if result.reason != "" || m.Kind != "Job" {
			if pod, problem = o.podProblem(m, result.reason != ""); problem != "" {
				result = objectHealth{strings.TrimPrefix(result.reason+". "+problem, ". "), true}
			}
		}
		if result.reason == "" {
			continue
		}
		o.state.UnhealthyObjects++
		if reason, _, _ := strings.Cut(problem, ":"); (pod == "" || protocol.AwaitsRoom(reason)) && slices.ContainsFunc(m.Pods, o.finishing) {
			// The object may only wait for that pod, and that counts against no deadline.
			continue
		}
		unhealthy := v1alpha1.Problem{Reason: v1alpha1.ProblemObjectUnhealthy, Count: 1, Pod: pod, Message: m.String() + ": " + strings.TrimSuffix(result.reason, ".") + "."}
		if result.failed {
			failed = append(failed, unhealthy)
		} else if o.elapsed(o.appliedAt(m), objectHealthDelay) {
			slow = append(slow, unhealthy)
		}
	}
	o.problems = slices.Concat(o.problems, failed, slow)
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

// podProblem says what is wrong with an object's pods. For a healthy object it reports only a crash loop that looks ready.
func (o *evaluator) podProblem(m Manifest, unhealthy bool) (pod, why string) {
	pods := slices.SortedFunc(slices.Values(m.Pods), func(a, b corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	for i := range pods {
		if pods[i].DeletionTimestamp != nil || !unhealthy && (m.Kind == "CronJob" || !inspect.PodReady(&pods[i])) {
			continue
		}
		if reason, message := o.diagnose(&pods[i]); reason != "" {
			return pods[i].Name, reason + ": " + message
		}
	}
	if !unhealthy || m.Live == nil || len(pods) > 0 {
		return "", ""
	}
	if event := latestEvent(o.Warnings[m.UID], "FailedCreate"); event != nil {
		return "", event.Message
	}
	conditions, _ := kstatus.GetObjectWithConditions(m.Live.Object)
	if conditions != nil {
		for _, condition := range conditions.Status.Conditions {
			if condition.Type == "ReplicaFailure" && !strings.Contains(condition.Message, `serviceaccount "default" not found`) {
				return "", generatedName.ReplaceAllString(condition.Message, "")
			}
		}
	}
	return "", ""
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
