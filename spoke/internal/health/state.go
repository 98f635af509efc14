// Package health computes bundle state: what a spoke tells the hub about one Bundle. It is pure.
package health

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/spoke/internal/health/outcome"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// Input is all that bundle state depends on.
type Input struct {
	Spec     *v1alpha1.BundleSpec
	Outcome  outcome.Outcome
	Pods     []corev1.Pod
	Services []corev1.Service
	// UndividedPods are a ManifestWorkload's pods that aren't in Pods, also those of objects that are being removed.
	UndividedPods []corev1.Pod
	// PodsHidden is true if the workload may have pods that the agent mustn't report on, and that Pods lacks.
	PodsHidden bool
	// Deployment or StatefulSet runs the pods. Both are nil if there is neither.
	Deployment  *appsv1.Deployment
	StatefulSet *appsv1.StatefulSet
	// Pool is set instead for a native WorkerPool.
	Pool NativePool
	// Manifests has a ManifestWorkload's objects, except the scale target.
	Manifests []Manifest
	// Warnings holds the events about the StatefulSet, about those objects, and about each pod that isn't ready or is stopping.
	Warnings map[types.UID][]corev1.Event
	// EarlierWarnings holds the events about a StatefulSet's earlier pods, whose names the present pods have.
	EarlierWarnings []corev1.Event
	// UnreadyNodes has the Ready condition of each node that isn't ready and has one of the unready pods.
	UnreadyNodes map[string]corev1.NodeCondition
	// FirstSeen is when the report controller first saw this version of the spec.
	FirstSeen time.Time
	// WaitingSince is the last Timers.WaitingSince of this Bundle.
	WaitingSince time.Time
	Now          time.Time
}

// Timers tell the caller when and how to compute the next state.
type Timers struct {
	// RequeueAfter is how soon the state may change with time alone, or 0.
	RequeueAfter time.Duration
	// WaitingSince is when the scale target's controller fell behind for no known reason, or zero. No object records that.
	WaitingSince time.Time
}

// evaluator computes one bundle state.
type evaluator struct {
	Input
	state    v1alpha1.BundleStatus
	problems []v1alpha1.Problem
	timers   Timers
	// creationRefused is true if a problem already says why pods aren't created.
	creationRefused bool
	// unobserved names the Deployment or StatefulSet, if its controller has yet to observe the applied generation.
	unobserved string
	// replacedPods counts the pods of a StatefulSet that the scale target replaces.
	replacedPods int32
	// crashLooping is true if a pod is ready only between crashes, or between evictions for its own limits.
	crashLooping bool
	// anyFinishing is true if one of Pods is stopping, and within its grace period.
	anyFinishing bool
}

// State returns bundle state, without the fields that acknowledge a generation.
func State(in Input) (v1alpha1.BundleStatus, Timers) {
	o := &evaluator{Input: in, problems: slices.Clone(in.Outcome.Problems)}
	o.state.Revision = in.Spec.Revision
	o.state.Resources = truncateList(in.Outcome.Resources)
	o.state.KeptObjects = truncateList(in.Outcome.Kept)
	o.state.AddedFields = truncateList(in.Outcome.AddedFields)
	o.anyFinishing = slices.ContainsFunc(in.Pods, o.finishing)
	o.countPods()
	o.countStopping()
	o.countServices()
	var disruptions []v1alpha1.Problem
	if !in.Spec.Remove && !in.Spec.Observe.Only {
		disruptions = o.disruptionProblems(slices.Concat(o.disruptionsOf(in.Pods, allUpdated(in.Deployment)), o.earlierDisruptions()))
		o.crashLooping = o.crashLooping || slices.ContainsFunc(disruptions, evictsItself)
	}

	switch s := &o.state; {
	case in.Spec.Remove:
		s.Removed = in.Outcome.Done
	case in.Spec.Observe.Only:
		s.Ready = in.Outcome.Done && !o.crashLooping && s.ReadyReplicas == s.Replicas
	case protocol.CarriesManifests(in.Spec):
		o.checkManifestWorkload()
	default:
		caughtUp := o.checkController()
		o.checkCreation()
		share := in.Spec.Replicas
		s.Ready = in.Outcome.Done && caughtUp && !o.crashLooping && s.Replicas == share && s.ReadyReplicas == share && s.UpdatedReplicas == share &&
			o.readyLongEnough()
	}
	o.addDisruptions(disruptions)
	o.state.Problems = groupByReason(o.problems)
	return o.state, o.timers
}

func (o *evaluator) countPods() {
	s, observeOnly := &o.state, o.Spec.Observe.Only
	// The same pods must give the same state, in whatever order a cache lists them.
	pods := make([]*corev1.Pod, len(o.Pods))
	for i := range o.Pods {
		pods[i] = &o.Pods[i]
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })

	var summaries []v1alpha1.PodSummary
	for _, pod := range pods {
		terminating := pod.DeletionTimestamp != nil
		if !observeOnly && inspect.PodEnded(pod) {
			continue
		}
		row := o.describePod(pod)
		summaries = append(summaries, row)
		if observeOnly || !terminating {
			o.countPod(pod, row.Ready || pod.Status.Phase == corev1.PodSucceeded)
		}
	}
	slices.SortStableFunc(summaries, func(a, b v1alpha1.PodSummary) int { return cmp.Compare(protocol.PodRank(a), protocol.PodRank(b)) })
	s.PodStatuses = truncateList(summaries)
	s.ResourceCount = s.Replicas
}

func (o *evaluator) countPod(pod *corev1.Pod, ready bool) {
	s := &o.state
	s.Replicas++
	if ready {
		s.ReadyReplicas++
	}
	if o.Spec.Observe.Only {
		return
	}
	if hash := o.Spec.Observe.TemplateHash; hash != "" && inspect.TemplateHash(pod) == hash {
		s.UpdatedReplicas++
	}
	if pod.Spec.NodeName != "" {
		s.ScheduledReplicas++
	} else if reason, _ := o.unscheduledCause(pod); reason != "" {
		s.UnschedulableReplicas++
	}
	if ordinal, own := o.ordinalOf(pod); own && ready {
		s.ReadySpan = max(s.ReadySpan, ordinal+1)
	} else if !own && o.StatefulSet != nil && metav1.GetControllerOfNoCopy(pod) != nil {
		o.replacedPods++
	}
}

// ordinalOf returns a pod's ordinal, if the scale target is a StatefulSet and the pod is one of its own.
func (o *evaluator) ordinalOf(pod *corev1.Pod) (int32, bool) {
	if o.StatefulSet == nil {
		return 0, false
	}
	suffix, ok := strings.CutPrefix(pod.Name, o.StatefulSet.Name+"-")
	ordinal, err := strconv.ParseInt(suffix, 10, 19)
	return int32(ordinal), ok && err == nil
}

// readyLongEnough reports whether every ready pod has been so for the update strategy's minReadySeconds.
func (o *evaluator) readyLongEnough() bool {
	strategy := o.Spec.UpdateStrategy
	return strategy == nil || !slices.ContainsFunc(o.Pods, func(pod corev1.Pod) bool {
		ready := podCondition(&pod, corev1.PodReady)
		return pod.DeletionTimestamp == nil && ready != nil && !o.elapsed(ready.LastTransitionTime.Time, time.Duration(strategy.MinReadySeconds)*time.Second)
	})
}

// elapsed reports whether duration has passed since start, and otherwise asks for a requeue. A start far in
// the future counts as elapsed: the clocks differ, and that must not hide a problem.
func (o *evaluator) elapsed(start time.Time, duration time.Duration) bool {
	return start.Sub(o.Now) > duration || o.reached(start.Add(duration))
}

// reached reports whether a time has come, and otherwise asks for a requeue.
func (o *evaluator) reached(t time.Time) bool {
	left := t.Sub(o.Now)
	if left <= 0 {
		return true
	}
	if o.timers.RequeueAfter == 0 || left < o.timers.RequeueAfter {
		o.timers.RequeueAfter = left
	}
	return false
}

// groupByReason merges problems by reason, and sorts them. The example of each is its first problem that isn't transient, if it has one.
func groupByReason(problems []v1alpha1.Problem) []v1alpha1.Problem {
	var groups []v1alpha1.Problem
	for _, p := range problems {
		p.Reason, p.Message = truncateReason(p.Reason), truncateMessage(p.Message)
		switch i := slices.IndexFunc(groups, func(g v1alpha1.Problem) bool { return g.Reason == p.Reason }); {
		case i < 0:
			groups = append(groups, p)
		case groups[i].Transient && !p.Transient:
			p.Count += groups[i].Count
			groups[i] = p
		default:
			groups[i].Count += p.Count
		}
	}
	slices.SortStableFunc(groups, protocol.CompareProblems)
	return truncateList(groups)
}

func truncateList[T any](items []T) []T {
	return items[:min(len(items), v1alpha1.MaxSummaries)]
}
