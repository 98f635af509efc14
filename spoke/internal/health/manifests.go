package health

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// checkManifestWorkload decides whether a ManifestWorkload is ready. Its pods have no template hash.
func (o *evaluator) checkManifestWorkload() {
	s, share := &o.state, o.Spec.Replicas
	o.checkObjects()
	if !o.Outcome.Done {
		s.UnhealthyObjects = max(1, s.UnhealthyObjects)
	}
	healthy := s.UnhealthyObjects == 0
	if o.Spec.ScaleTarget == nil {
		// With no scale target, the whole set of objects counts as one replica.
		s.ResourceCount -= s.Replicas
		s.Replicas, s.ReadyReplicas, s.UpdatedReplicas, s.ScheduledReplicas, s.UnschedulableReplicas = 1, 0, 0, 1, 0
		o.summarizeObjectPods()
		if o.Outcome.Done {
			s.UpdatedReplicas = 1
		}
		if s.Ready = healthy && !o.crashLooping; healthy {
			s.ReadyReplicas = 1
		}
		return
	}
	settled := o.countUpdated()
	caughtUp := o.checkController()
	o.checkCreation()
	s.Ready = healthy && caughtUp && settled && !o.crashLooping && s.Replicas == share && s.ReadyReplicas == share && s.UpdatedReplicas == share
}

// summarizeObjectPods lists the pods of an undivided copy, so that the hub can tell whether any is ready. A Job's pods serve nobody.
func (o *evaluator) summarizeObjectPods() {
	var summaries []v1alpha1.PodSummary
	for _, m := range o.Manifests {
		for i := range m.Pods {
			if pod := &m.Pods[i]; m.Kind != "Job" && m.Kind != "CronJob" && !inspect.PodEnded(pod) {
				row := summarizePod(pod)
				if pod.DeletionTimestamp == nil {
					row.Reason, row.Message = o.diagnose(pod)
				}
				summaries = append(summaries, row)
			}
		}
	}
	slices.SortFunc(summaries, func(a, b v1alpha1.PodSummary) int {
		return cmp.Or(cmp.Compare(protocol.PodRank(a), protocol.PodRank(b)), cmp.Compare(a.Name, b.Name))
	})
	o.state.PodStatuses = truncateList(summaries)
}

// countUpdated counts the scale target's pods of the current template. It reports whether the scale target's
// status agrees that they are all available, because the cached pods may lag behind.
func (o *evaluator) countUpdated() (settled bool) {
	s, applied := &o.state, o.Outcome.ScaleTarget
	if set := o.StatefulSet; set != nil && set.UID == applied.UID && set.Status.ObservedGeneration >= applied.Generation {
		for i := range o.Pods {
			pod := &o.Pods[i]
			if pod.DeletionTimestamp == nil && !inspect.PodEnded(pod) && pod.Labels[appsv1.StatefulSetRevisionLabel] == set.Status.UpdateRevision {
				s.UpdatedReplicas++
			}
		}
		if inspect.UpdatesOnDelete(set) {
			o.addUpdateHeld("StatefulSet " + set.Name + " has the update strategy OnDelete, so each pod keeps its template until you delete it on the spoke.")
		} else if inspect.HasPartition(set) {
			o.addUpdateHeld("StatefulSet " + set.Name + " has a partition, and the pods below it keep their template. Set it to 0.")
		}
		return set.Status.AvailableReplicas >= o.Spec.Replicas
	}
	d := o.Deployment
	if d == nil || d.UID != applied.UID || d.Status.ObservedGeneration < applied.Generation {
		return false
	}
	s.UpdatedReplicas = o.updatedPods(d, 0)
	if d.Spec.Paused {
		o.addUpdateHeld("Deployment " + d.Name + " is paused, so it starts no pod of its present template. Remove its spec.paused.")
	}
	return d.Status.Replicas == d.Status.UpdatedReplicas && d.Status.AvailableReplicas >= o.Spec.Replicas
}

func (o *evaluator) addUpdateHeld(why string) {
	wanted := o.state.Replicas
	if o.Deployment != nil {
		wanted = o.Spec.Replicas
	}
	if behind := wanted - o.state.UpdatedReplicas; behind > 0 {
		o.problems = slices.Insert(o.problems, 0, v1alpha1.Problem{Reason: v1alpha1.ProblemUpdateHeld, Count: behind, Message: why})
	}
}
