package query

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/podquery"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

const annotationDefaultContainer = "kubectl.kubernetes.io/default-container"

func statusesOf(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func crashing(c corev1.ContainerStatus) bool {
	if end := c.State.Terminated; end != nil {
		return end.ExitCode != 0
	}
	return !c.Ready && c.LastTerminationState.Terminated != nil
}

func restarted(c corev1.ContainerStatus) bool { return c.LastTerminationState.Terminated != nil }

// pickPod returns the pod whose log most likely explains a problem. pods must not be empty.
func pickPod(pods []corev1.Pod, previous bool) corev1.Pod {
	rank := func(pod *corev1.Pod) int {
		statuses := statusesOf(pod)
		if inspect.PodEnded(pod) {
			// An evicted pod stays long after its containers and their logs have gone.
			statuses = nil
		}
		runs := slices.ContainsFunc(statuses, func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
		return slices.Index([]bool{
			slices.ContainsFunc(statuses, crashing),
			previous && slices.ContainsFunc(statuses, restarted),
			!inspect.PodReady(pod) && runs && pod.DeletionTimestamp == nil,
			slices.ContainsFunc(statuses, restarted),
			inspect.PodReady(pod) && pod.DeletionTimestamp == nil,
			// A pod that hasn't started has no log.
			pod.Status.Phase != corev1.PodPending,
			true,
		}, true)
	}
	return slices.MinFunc(pods, func(a, b corev1.Pod) int { return cmp.Or(cmp.Compare(rank(&a), rank(&b)), cmp.Compare(a.Name, b.Name)) })
}

func containerNames(pod *corev1.Pod) (all []string) {
	for _, c := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		all = append(all, c.Name)
	}
	return all
}

// pickContainer returns the status of the selected container. It has only a name if the kubelet hasn't seen the pod.
func pickContainer(pod *corev1.Pod, selection v1alpha1.LogSelection) (corev1.ContainerStatus, error) {
	all, statuses, name := containerNames(pod), statusesOf(pod), selection.Container
	if name != "" && !slices.Contains(all, name) {
		return corev1.ContainerStatus{}, podquery.Failf(v1alpha1.QueryContainerNotFound, "Pod %s has no container %q: use one of %s.", pod.Name, name, text.List(all))
	}
	if name == "" {
		name = all[0]
		if preferred := pod.Annotations[annotationDefaultContainer]; slices.Contains(all, preferred) {
			name = preferred
		}
		if i := slices.IndexFunc(statuses, func(c corev1.ContainerStatus) bool { return crashing(c) || selection.Previous && restarted(c) }); i >= 0 {
			name = statuses[i].Name
		}
	}
	if i := slices.IndexFunc(statuses, func(c corev1.ContainerStatus) bool { return c.Name == name }); i >= 0 {
		return statuses[i], nil
	}
	return corev1.ContainerStatus{Name: name}, nil
}

// run is one run of a container. A kubelet keeps the logs of the last two.
type run struct {
	id string
	// previous is true if the kubelet serves it as the previous log.
	previous, ended bool
}

// runsOf lists the runs whose logs the kubelet has, the newest first.
func runsOf(pod *corev1.Pod, c corev1.ContainerStatus) (runs []run) {
	if c.State.Running != nil || c.State.Terminated != nil {
		runs = append(runs, run{id: string(pod.UID) + "/" + c.ContainerID, ended: c.State.Terminated != nil})
	}
	if last := c.LastTerminationState.Terminated; last != nil {
		runs = append(runs, run{id: string(pod.UID) + "/" + last.ContainerID, previous: true, ended: true})
	}
	return runs
}
