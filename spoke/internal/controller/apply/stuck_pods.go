package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// statefulSetUpdate describes a StatefulSet's rolling update.
type statefulSetUpdate struct {
	set      *appsv1.StatefulSet
	replicas int32
	// current identifies the new template, and templateOf identifies a pod's template.
	current    string
	templateOf func(*corev1.Pod) string
	// orderedReady is true if the StatefulSet creates no pod while a pod of a lower ordinal isn't ready.
	orderedReady bool
}

func (s *renderedSteps) deleteStuckPods(ctx context.Context, desired []*object) (updating bool, err error) {
	for _, o := range desired {
		set, ok := o.live.(*appsv1.StatefulSet)
		if !ok {
			continue
		}
		u := &statefulSetUpdate{set: set, replicas: s.bundle.Spec.Replicas, current: s.bundle.Spec.Observe.TemplateHash, templateOf: inspect.TemplateHash}
		unfinished, err := s.deleteStuckPod(ctx, u, s.pods)
		if err != nil {
			return true, err
		}
		updating = updating || unfinished
	}
	return updating, nil
}

func (s *manifestSteps) deleteStuckPods(ctx context.Context, desired []*object) (updating bool, err error) {
	for _, o := range desired {
		if o.groupKind() != kindStatefulSet {
			continue
		}
		pods, err := s.runningPods(o)
		if err != nil {
			return true, cache.IgnoreWatchError(err)
		}
		if u := manifestUpdate(o); u != nil {
			unfinished, err := s.deleteStuckPod(ctx, u, pods)
			if err != nil {
				return true, err
			}
			updating = updating || unfinished
		}
	}
	if updating {
		// A change to the StatefulSet's status doesn't enqueue the Bundle.
		s.requeueAfter(time.Second)
	}
	return updating, nil
}

// deleteStuckPod deletes one pod of an earlier template whose pods never become ready. A StatefulSet may
// wait for ever for such a pod, and so never roll out the fix. It reports whether the update is unfinished.
func (p *pass) deleteStuckPod(ctx context.Context, u *statefulSetUpdate, pods []corev1.Pod) (unfinished bool, err error) {
	// Until the StatefulSet's controller has seen the new template, it would create the same pod again.
	if u.set.Status.ObservedGeneration < u.set.Generation {
		return true, nil
	}
	if pod := u.stuckPod(pods); pod != nil {
		if err := p.delete(ctx, pod); err != nil {
			return true, fmt.Errorf("deleting pod %s: %w", pod.Name, err)
		}
		log.FromContext(ctx).Info("Deleted a pod that was stuck on an earlier revision", "pod", pod.Name)
	}
	return slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return u.templateOf(&pod) != u.current }), nil
}

// manifestUpdate is nil for a StatefulSet whose owner has chosen to update its pods by hand.
func manifestUpdate(o *object) *statefulSetUpdate {
	live, ok := o.live.(*unstructured.Unstructured)
	set := &appsv1.StatefulSet{}
	if !ok || runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, set) != nil {
		return nil
	}
	if inspect.UpdatesOnDelete(set) || inspect.HasPartition(set) {
		return nil
	}
	return &statefulSetUpdate{
		set: set, replicas: ptr.Deref(set.Spec.Replicas, 1), current: set.Status.UpdateRevision,
		templateOf:   func(pod *corev1.Pod) string { return pod.Labels[appsv1.StatefulSetRevisionLabel] },
		orderedReady: set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement,
	}
}

// stuckPod picks one pod at a time, and only while every pod of the current template is ready. Otherwise
// the current template may be the bad one, and the old pods only briefly unready.
func (u *statefulSetUpdate) stuckPod(pods []corev1.Pod) *corev1.Pod {
	var own []*corev1.Pod
	works := map[string]bool{u.current: true}
	for i := range pods {
		switch pod := &pods[i]; {
		case !metav1.IsControlledBy(pod, u.set):
		case pod.DeletionTimestamp != nil, u.templateOf(pod) == u.current && !inspect.PodReady(pod):
			return nil
		default:
			own = append(own, pod)
			works[u.templateOf(pod)] = works[u.templateOf(pod)] || inspect.PodReady(pod)
		}
	}
	slices.SortFunc(own, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	if u.orderedReady {
		// Only the first unready pod blocks the StatefulSet. A gap in the ordinals
		// means that a replacement is yet to be created.
		for ordinal, pod := range own {
			switch {
			case pod.Name != u.set.Name+"-"+strconv.Itoa(ordinal), !inspect.PodReady(pod) && works[u.templateOf(pod)]:
				return nil
			case !inspect.PodReady(pod):
				return pod
			}
		}
		return nil
	}
	if len(own) < int(u.replicas) {
		return nil
	}
	if own = slices.DeleteFunc(own, func(pod *corev1.Pod) bool { return works[u.templateOf(pod)] }); len(own) == 0 {
		return nil
	}
	// The highest ordinal is the one that the StatefulSet itself would take next.
	return own[len(own)-1]
}
