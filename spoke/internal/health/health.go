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
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/outcome"
)

// healthPatience is how long after its last apply an object may be merely on its way to health.
const healthPatience = 20 * time.Second

// Carried is one of a ManifestWorkload's objects.
type Carried struct {
	outcome.Carried
	// Live is nil if the cache doesn't show it.
	Live *unstructured.Unstructured
	Pods []corev1.Pod
}

// health is a verdict on one object. why is empty if it is healthy, and failed is false if it may just need time.
type health struct {
	why    string
	failed bool
}

// judgeCarried counts the objects that aren't healthy, and names them, the failed ones first.
func (o *observer) judgeCarried() {
	var failed, slow []v1alpha1.Problem
	for _, c := range o.Carried {
		verdict := healthOf(c)
		// A finished Job's failed tries are history.
		var pod string
		if verdict.why != "" || c.Kind != "Job" {
			var trouble string
			if pod, trouble = o.trouble(c, verdict.why != ""); trouble != "" {
				verdict = health{strings.TrimPrefix(verdict.why+". "+trouble, ". "), true}
			}
		}
		if verdict.why == "" {
			continue
		}
		o.state.UnhealthyObjects++
		problem := v1alpha1.Problem{Reason: v1alpha1.ProblemObjectUnhealthy, Count: 1, Pod: pod, Message: c.String() + ": " + strings.TrimSuffix(verdict.why, ".") + "."}
		if verdict.failed {
			failed = append(failed, problem)
		} else if o.lasted(o.appliedAt(c), healthPatience) {
			slow = append(slow, problem)
		}
	}
	o.problems = slices.Concat(o.problems, failed, slow)
}

func (o *observer) appliedAt(c Carried) time.Time {
	if c.Live != nil && c.Live.GetGeneration() >= c.Generation {
		for _, entry := range c.Live.GetManagedFields() {
			if cache.IsAgent(entry) && entry.Time != nil {
				return entry.Time.Time
			}
		}
	}
	return o.Since
}

// trouble says what is wrong with an object's pods. Of a healthy object it names only a crash loop that passes for ready.
func (o *observer) trouble(c Carried, unhealthy bool) (pod, why string) {
	pods := slices.SortedFunc(slices.Values(c.Pods), func(a, b corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	for i := range pods {
		if pods[i].DeletionTimestamp != nil || !unhealthy && (c.Kind == "CronJob" || !cache.Ready(&pods[i])) {
			continue
		}
		if reason, message := o.diagnose(&pods[i]); reason != "" {
			return pods[i].Name, reason + ": " + message
		}
	}
	if !unhealthy || c.Live == nil || len(pods) > 0 {
		return "", ""
	}
	if event := latest(o.Warnings[c.UID], "FailedCreate"); event != nil {
		return "", event.Message
	}
	conditions, _ := kstatus.GetObjectWithConditions(c.Live.Object)
	if conditions != nil {
		for _, condition := range conditions.Status.Conditions {
			if condition.Type == "ReplicaFailure" && !strings.Contains(condition.Message, `serviceaccount "default" not found`) {
				return "", generatedName.ReplaceAllString(condition.Message, "")
			}
		}
	}
	return "", ""
}

// healthOf goes by kstatus, except where that is too kind or too strict.
func healthOf(c Carried) health {
	live := c.Live
	switch {
	case c.UID == "" && c.Failure != "":
		return health{c.Failure, true}
	case c.UID == "":
		return health{}
	case live == nil || live.GetUID() != c.UID || live.GetGeneration() < c.Generation:
		return health{why: "it isn't there as applied"}
	}
	field := func(path ...string) string {
		value, _, _ := unstructured.NestedString(live.Object, path...)
		return value
	}
	switch live.GroupVersionKind().GroupKind().String() {
	case "Job.batch":
		if finished, failure := cache.JobResult(live); !finished {
			return health{why: "it hasn't completed"}
		} else if failure != "" {
			return health{"it failed: " + failure, true}
		}
		return health{}
	case "Service":
		if addresses, _, _ := unstructured.NestedSlice(live.Object, "status", "loadBalancer", "ingress"); field("spec", "type") == "LoadBalancer" && len(addresses) == 0 {
			return health{why: "its load balancer has no address"}
		}
	case "PersistentVolumeClaim":
		if c.BindsLazily && field("status", "phase") == "Pending" && live.GetAnnotations()[cache.AnnotationSelectedNode] == "" {
			return health{}
		}
	case "Pod":
		if field("status", "phase") == string(corev1.PodFailed) {
			return health{"it failed", true}
		}
	}
	result, err := kstatus.Compute(live)
	switch {
	case err != nil:
		return health{why: "its status can't be read: " + err.Error()}
	case result.Status == kstatus.CurrentStatus:
		return health{}
	default:
		return health{cmp.Or(result.Message, "it isn't ready"), result.Status == kstatus.FailedStatus}
	}
}
