package e2e

import (
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// podLife is what a spoke's API server recorded of one pod. Its times are in whole seconds, and zero if that never happened.
type podLife struct {
	cluster, workload, image string
	readyAt, stoppedAt       time.Time
}

func (p *podLife) readyAfter(t time.Time) bool {
	return !p.readyAt.IsZero() && !p.readyAt.After(t) && (p.stoppedAt.IsZero() || p.stoppedAt.After(t))
}

// recordPods starts to record the pods on every spoke. The function that it returns lists them by workload.
func (k *soak) recordPods() func() map[string][]*podLife {
	records := map[string]func() []*corev1.Pod{}
	for _, spoke := range k.fleet.Spokes {
		records[spoke.Name] = record[*corev1.Pod](k.testEnv, spoke.Client, &corev1.PodList{}, client.InNamespace(k.ns))
	}
	return func() map[string][]*podLife {
		byUID, byWorkload := map[types.UID]*podLife{}, map[string][]*podLife{}
		for cluster, versions := range records {
			for _, pod := range versions() {
				life := byUID[pod.UID]
				if life == nil {
					life = &podLife{cluster: cluster, workload: pod.Labels[v1alpha1.LabelName], image: pod.Spec.Containers[0].Image}
					byUID[pod.UID], byWorkload[life.workload] = life, append(byWorkload[life.workload], life)
				}
				life.update(pod)
			}
		}
		return byWorkload
	}
}

func (p *podLife) update(pod *corev1.Pod) {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue && p.readyAt.IsZero() {
			p.readyAt = c.LastTransitionTime.Time
		}
	}
	if pod.DeletionTimestamp != nil && p.stoppedAt.IsZero() {
		p.stoppedAt = pod.DeletionTimestamp.Add(-time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second)
	}
}

// checkPods checks the promises for the workloads of fixed size, without taking the hub's word for anything that runs.
func (k *soak) checkPods(lives map[string][]*podLife, bundles []*v1alpha1.Bundle) {
	var stops, badRevisions int
	for _, w := range k.workloads {
		if w.fixedSize {
			stops += k.checkAlwaysReady(w, lives[w.name])
			badRevisions += k.checkBadRevisionsStopped(w, lives[w.name], bundles)
		}
	}
	if stops == 0 {
		k.Error("no pod of a workload of fixed size has stopped: take more steps")
	}
	k.Logf("Checked %d stops of ready pods, and %d bad revisions that reached a cluster", stops, badRevisions)
}

// checkAlwaysReady expects all replicas to be ready after each stop of a ready pod, and returns the number of stops.
func (k *soak) checkAlwaysReady(w *soakWorkload, lives []*podLife) (stops int) {
	for _, stopped := range lives {
		if stopped.readyAt.IsZero() || stopped.stoppedAt.IsZero() {
			continue
		}
		stops++
		ready := slices.DeleteFunc(slices.Clone(lives), func(p *podLife) bool { return !p.readyAfter(stopped.stoppedAt) })
		if len(ready) < int(w.replicas) {
			k.Errorf("%s has %d ready pods of %d at %s, when one stops on %s", w.name, len(ready), w.replicas, stopped.stoppedAt.Format(time.TimeOnly), stopped.cluster)
		}
	}
	return stops
}

// checkBadRevisionsStopped expects each bad image on one cluster at most, and returns how many reached one.
// A cluster that lost its share meanwhile doesn't count, because it may have left before it could report the crash.
func (k *soak) checkBadRevisionsStopped(w *soakWorkload, lives []*podLife, bundles []*v1alpha1.Bundle) (reached int) {
	for i, image := range w.images {
		if !isBad(image.name) {
			continue
		}
		clusters := sets.New[string]()
		for _, p := range lives {
			if p.image == image.name {
				clusters.Insert(p.cluster)
			}
		}
		reached += min(1, len(clusters))
		for _, b := range bundles {
			// fixAll has given every bad image a successor.
			if at := b.Spec.IssuedAt; b.Spec.Workload == w.ref() && b.Spec.Remove && at.After(image.since) && at.Time.Before(w.images[i+1].since) {
				clusters.Delete(b.Labels[v1alpha1.LabelCluster])
			}
		}
		if len(clusters) > 1 {
			k.Errorf("%s of %s has reached %v", image.name, w.name, slices.Sorted(maps.Keys(clusters)))
		}
	}
	return reached
}

// awaitCrashesNamed waits until the hub names a problem for each cluster that has a crashing pod.
func (k *soak) awaitCrashesNamed() {
	k.Helper()
	for _, w := range k.workloads {
		if !w.exists || !isBad(w.image()) {
			continue
		}
		w.await("says why its pods aren't ready", func(status *v1alpha1.FleetStatus) (err error) {
			for _, spoke := range k.fleet.SpokeNames() {
				if slices.ContainsFunc(w.pods(spoke), func(pod corev1.Pod) bool { return isBad(pod.Spec.Containers[0].Image) }) {
					err = errors.Join(err, hasProblem(status.Problems, spoke, "CrashLoopBackOff"))
				}
			}
			return err
		})
	}
}
