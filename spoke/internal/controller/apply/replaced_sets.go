package apply

import (
	"cmp"
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// An edit of an immutable field, such as volumeClaimTemplates, gives the exec nodes' StatefulSet a new name.
// The new StatefulSet starts all its pods. The old one stops a pod for each new pod that is available.

// scaleDownReplacedSets scales down the StatefulSets that the desired one replaces, and returns those that must stay.
func (s *renderedSteps) scaleDownReplacedSets(ctx context.Context, desired, stale []*object) (serving []*object) {
	i := slices.IndexFunc(desired, func(o *object) bool { return o.groupKind() == kindStatefulSet })
	if i < 0 {
		return nil
	}
	missing := s.bundle.Spec.Replicas
	// A StatefulSet that this pass has written isn't typed. Its status is out of date, and its event is on the way.
	if current, ok := desired[i].live.(*appsv1.StatefulSet); ok && current.Status.ObservedGeneration >= current.Generation {
		if missing -= current.Status.AvailableReplicas; s.lacksRoom(ctx, current) {
			// Otherwise the old pods would keep the new ones out for ever.
			missing--
		}
	}

	objects := map[*appsv1.StatefulSet]*object{}
	var sets []*appsv1.StatefulSet
	for _, o := range stale {
		if set, ok := o.live.(*appsv1.StatefulSet); ok && !o.terminating() {
			objects[set], sets = o, append(sets, set)
		}
	}
	for set, replicas := range replicasToKeep(sets, missing) {
		serving = append(serving, objects[set])
		if err := s.scaleDown(ctx, objects[set], replicas); err != nil {
			s.failObject(objects[set], err)
		}
		// No event announces that a quota refuses the new pods.
		s.requeueAfter(reportDelay)
	}
	return serving
}

// replicasToKeep divides the replicas that the new StatefulSet lacks among the old ones. Those with most ready pods come first,
// and then the oldest, whose pods may only be restarting.
func replicasToKeep(sets []*appsv1.StatefulSet, missing int32) map[*appsv1.StatefulSet]int32 {
	slices.SortFunc(sets, func(a, b *appsv1.StatefulSet) int {
		return cmp.Or(cmp.Compare(b.Status.ReadyReplicas, a.Status.ReadyReplicas), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	keep := map[*appsv1.StatefulSet]int32{}
	for _, set := range sets {
		if n := min(missing, ptr.Deref(set.Spec.Replicas, 1)); n > 0 {
			keep[set], missing = n, missing-n
		}
	}
	return keep
}

// lacksRoom reports whether one of a StatefulSet's pods has waited long enough for a node, or is refused by a quota.
func (s *renderedSteps) lacksRoom(ctx context.Context, set *appsv1.StatefulSet) bool {
	isNew := func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, set) }
	since := unschedulableSince(s.pods, isNew, slices.Concat(lackOfCapacity, []string{"anti-affinity"}))
	// The pass is repeated for as long as an old StatefulSet stays, so the wait needs no timer.
	if may, _ := mayMakeRoom(&s.bundle.Spec.BundleSpec, since, s.clock.Now()); may {
		return true
	}
	// Without the events, no pod is stopped.
	events, _ := s.spoke.Warnings(ctx, set.UID)
	return set.Status.Replicas < s.bundle.Spec.Replicas && slices.ContainsFunc(events, func(e corev1.Event) bool {
		return e.Reason == "FailedCreate" && strings.Contains(e.Message, "exceeded quota") && !strings.Contains(e.Message, "persistentvolumeclaims")
	})
}
