package health

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

const (
	// disruptionMemory is how long a disruption may be named. Evicted pods stay until someone deletes them.
	disruptionMemory = 5 * time.Minute
	// clockSkew allows for the difference between a kubelet's clock and the API server's.
	clockSkew = 5 * time.Second
)

var (
	// ownLimit matches the kubelet's three messages for a pod that uses more storage than its spec allows.
	ownLimit = regexp.MustCompile(`exceeds the limit|exceeds the total limit|exceeded its local ephemeral storage limit`)
	// rejection matches the reasons of a kubelet's admission. Unlike a pod's status, an event has no other sign of a rejection.
	rejection = regexp.MustCompile(`^(OutOf.+|.+AdmissionError|NodeAffinity|NodePorts|SysctlForbidden|AppArmor|TopologyAffinityError|SMTAlignmentError|PodOSNotSupported)$`)
)

// disruption is a pod that Kubernetes has evicted or rejected.
type disruption struct {
	pod, reason, message string
	created, at          time.Time
}

// kubeletCause turns a kubelet's reason for ending a pod into a problem's.
func kubeletCause(reason, message string) (problem, why string) {
	detail, rejected := strings.CutPrefix(message, "Pod was rejected: ")
	switch {
	case reason == "Evicted" && ownLimit.MatchString(message):
		return v1alpha1.ProblemStorageLimitExceeded, "The kubelet evicted the pod: " + message
	case reason == "Evicted":
		return v1alpha1.ProblemEvicted, message
	case rejected || rejection.MatchString(reason):
		return v1alpha1.ProblemPodRejected, "The kubelet rejected the pod with " + reason + ": " + detail
	case slices.Contains([]string{"Terminated", "NodeShutdown", "Preempting"}, reason):
		return v1alpha1.ProblemEvicted, reason + ": " + message
	default:
		return "", ""
	}
}

// disruptionOf has an empty reason for a pod that runs, or that stops for another cause.
func (o *evaluator) disruptionOf(pod *corev1.Pod) disruption {
	d := disruption{pod: pod.Name, created: pod.CreationTimestamp.Time}
	if inspect.PodEnded(pod) {
		d.reason, d.message = kubeletCause(pod.Status.Reason, pod.Status.Message)
		d.at = latest(d.created, transitionTime(pod, corev1.PodReady))
		for _, c := range pod.Status.ContainerStatuses {
			if end := c.State.Terminated; end != nil {
				d.at = latest(d.at, end.FinishedAt.Time)
			}
		}
		// An evicted pod whose containers exit cleanly may have no reason, and a rejected pod has no time.
		for i, e := range o.Warnings[pod.UID] {
			if reason, why := kubeletCause(e.Reason, e.Message); reason != "" {
				d.reason, d.message, d.at = cmp.Or(d.reason, reason), cmp.Or(d.message, why), latest(d.at, lastSeen(&o.Warnings[pod.UID][i]))
			}
		}
	}
	c := podCondition(pod, corev1.DisruptionTarget)
	if d.reason == "" && c != nil && c.Status == corev1.ConditionTrue && (pod.DeletionTimestamp != nil || inspect.PodEnded(pod)) {
		d.reason, d.message, d.at = v1alpha1.ProblemEvicted, c.Reason+": "+c.Message, c.LastTransitionTime.Time
	}
	return d
}

// disruptionsOf lists the disruptions of the pods of one object. It leaves out an earlier template's faults, which the present one may have fixed.
func (o *evaluator) disruptionsOf(pods []corev1.Pod, allUpdated bool) (list []disruption) {
	var current func(*corev1.Pod) bool
	for i := range pods {
		d := o.disruptionOf(&pods[i])
		if d.reason == "" {
			continue
		}
		if current == nil {
			current = o.currentTemplateOf(pods, allUpdated)
		}
		if protocol.CausedByNode(d.reason) || current(&pods[i]) {
			list = append(list, d)
		}
	}
	return list
}

// currentTemplateOf returns a test for the pods of the current template. Without a template hash, those have the owner of the newest pod.
// allUpdated is true if every pod that runs has the current template.
func (o *evaluator) currentTemplateOf(pods []corev1.Pod, allUpdated bool) func(*corev1.Pod) bool {
	if hash := o.Spec.Observe.TemplateHash; hash != "" {
		return func(pod *corev1.Pod) bool { return inspect.TemplateHash(pod) == hash }
	}
	owner := func(pod *corev1.Pod) types.UID {
		return cmp.Or(metav1.GetControllerOfNoCopy(pod), &metav1.OwnerReference{}).UID
	}
	running := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return inspect.PodEnded(&pod) || pod.DeletionTimestamp != nil })
	if allUpdated && len(running) > 0 {
		// After a rollback, the newest pod may be an ended pod of the bad template.
		pods = running
	}
	newest := slices.MaxFunc(pods, func(a, b corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return func(pod *corev1.Pod) bool { return owner(pod) == owner(&newest) }
}

// allUpdated reports whether a Deployment, which may be nil, runs only pods of its current template.
func allUpdated(d *appsv1.Deployment) bool {
	return d != nil && d.Status.Replicas > 0 && d.Status.Replicas == d.Status.UpdatedReplicas
}

// allUpdated is the same for any of a ManifestWorkload's objects.
func (m Manifest) allUpdated() bool {
	if m.Kind != "Deployment" || m.Live == nil {
		return false
	}
	replicas, _, _ := unstructured.NestedInt64(m.Live.Object, "status", "replicas")
	updated, _, _ := unstructured.NestedInt64(m.Live.Object, "status", "updatedReplicas")
	return replicas > 0 && replicas == updated
}

// earlierDisruptions finds a StatefulSet's disruptions in events, because a StatefulSet deletes an ended pod at once.
// An event doesn't say which template its pod had, so only those since the last change of the spec count.
func (o *evaluator) earlierDisruptions() (list []disruption) {
	events := slices.SortedFunc(slices.Values(o.EarlierWarnings), func(a, b corev1.Event) int {
		return cmp.Or(lastSeen(&a).Compare(lastSeen(&b)), cmp.Compare(a.Name, b.Name))
	})
	seen, lastEnded := map[types.UID]bool{}, map[string]time.Time{}
	for i := range events {
		pod, at := events[i].InvolvedObject, lastSeen(&events[i])
		if reason, why := kubeletCause(events[i].Reason, events[i].Message); reason != "" && !seen[pod.UID] && !at.Before(o.FirstSeen) {
			list = append(list, disruption{pod: pod.Name, reason: reason, message: why, created: lastEnded[pod.Name], at: at})
			seen[pod.UID], lastEnded[pod.Name] = true, at
		}
	}
	return list
}

// disruptionProblems has a problem for each reason among the recent disruptions. The problem is transient
// until a replacement has been disrupted for the same reason.
func (o *evaluator) disruptionProblems(list []disruption) (problems []v1alpha1.Problem) {
	list = slices.DeleteFunc(list, func(d disruption) bool { return o.elapsed(d.at, disruptionMemory) })
	slices.SortFunc(list, func(a, b disruption) int {
		return cmp.Or(cmp.Compare(a.reason, b.reason), a.at.Compare(b.at), a.created.Compare(b.created), cmp.Compare(a.pod, b.pod))
	})
	var first disruption
	for _, d := range list {
		if d.reason != first.reason {
			first, problems = d, append(problems, v1alpha1.Problem{Reason: d.reason, Pod: d.pod, Message: d.message, Transient: true})
		}
		p := &problems[len(problems)-1]
		// A ReplicaSet replaces rejected pods without a pause, and their number would change the status each time.
		p.Count = min(p.Count+1, max(1, o.Spec.Replicas))
		if d.created.After(first.created) && !d.created.Before(first.at.Add(-clockSkew)) {
			p.Transient = false
		}
	}
	return problems
}

// evictsItself reports whether a problem is of pods that keep exceeding their own limits. Like a crash loop, that looks ready most of the time.
func evictsItself(p v1alpha1.Problem) bool {
	return p.Reason == v1alpha1.ProblemStorageLimitExceeded && !p.Transient
}

// addDisruptions adds the problems that still matter, once the share's readiness is known.
func (o *evaluator) addDisruptions(problems []v1alpha1.Problem) {
	for _, p := range problems {
		switch {
		case p.Reason == v1alpha1.ProblemStorageLimitExceeded:
			// The replacement is ready within seconds, and would hide a fault of the revision.
			p.Transient = o.state.Ready
		case o.state.Ready, p.Reason == v1alpha1.ProblemEvicted && o.state.ReadyReplicas >= o.Spec.Replicas:
			continue
		}
		o.problems = append(o.problems, p)
	}
}
