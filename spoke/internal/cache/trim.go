package cache

import (
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// Trim is the cache's transform. It keeps only the fields that an agent reads, so no cached object
// may be written back, except the agent's own AppliedBundles and Secrets.
func Trim(in any) (any, error) {
	obj, ok := in.(metav1.Object)
	if !ok {
		return in, nil
	}
	obj.SetManagedFields(trimManagedFields(obj.GetManagedFields()))
	annotations := obj.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool { return !strings.HasPrefix(key, v1alpha1.GroupVersion.Group+"/") })
	if len(annotations) == 0 {
		annotations = nil
	}
	obj.SetAnnotations(annotations)

	switch o := obj.(type) {
	case *corev1.Pod:
		trimPod(o)
	case *corev1.Node:
		o.Status = corev1.NodeStatus{Allocatable: o.Status.Allocatable, Conditions: o.Status.Conditions}
	case *corev1.Event:
		o.Message = text.Line(o.Message, v1alpha1.MaxMessageLength)
	case *corev1.ConfigMap:
		o.Data, o.BinaryData = nil, nil
	case *corev1.Secret:
		if o.Namespace != names.AgentNamespace {
			o.Data = nil
		}
	case *appsv1.StatefulSet:
		o.Spec = appsv1.StatefulSetSpec{
			Replicas: o.Spec.Replicas, Selector: o.Spec.Selector, Template: trimTemplate(&o.Spec.Template),
			PodManagementPolicy: o.Spec.PodManagementPolicy, MinReadySeconds: o.Spec.MinReadySeconds,
		}
	case *appsv1.Deployment:
		if poolOf(o) == nil {
			o.Spec = appsv1.DeploymentSpec{
				Replicas: o.Spec.Replicas, Selector: o.Spec.Selector, Template: trimTemplate(&o.Spec.Template),
				Strategy: appsv1.DeploymentStrategy{Type: o.Spec.Strategy.Type},
			}
			o.Status = appsv1.DeploymentStatus{
				ObservedGeneration: o.Status.ObservedGeneration,
				Conditions:         filter(o.Status.Conditions, inspect.IsCreateFailure),
			}
		}
	}
	return in, nil
}

// trimManagedFields keeps the agent's entry, and beside it the entries of others who have edited the spec. Normally there are no such others.
func trimManagedFields(entries []metav1.ManagedFieldsEntry) []metav1.ManagedFieldsEntry {
	if !slices.ContainsFunc(entries, inspect.IsAgentEntry) {
		return nil
	}
	return slices.Clip(filter(entries, func(e metav1.ManagedFieldsEntry) bool {
		return inspect.IsAgentEntry(e) || inspect.IsForeignSpecEntry(e)
	}))
}

func trimTemplate(template *corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{Spec: corev1.PodSpec{ServiceAccountName: template.Spec.ServiceAccountName}}
}

func trimPod(pod *corev1.Pod) {
	pod.Spec = corev1.PodSpec{
		NodeName: pod.Spec.NodeName, SchedulerName: pod.Spec.SchedulerName, Overhead: pod.Spec.Overhead, Resources: pod.Spec.Resources,
		InitContainers: trimContainers(pod.Spec.InitContainers), Containers: trimContainers(pod.Spec.Containers),
	}
	gated := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == v1alpha1.ProblemReadinessGatesNotReady })
	pod.Status = corev1.PodStatus{
		Phase: pod.Status.Phase, StartTime: pod.Status.StartTime, Reason: pod.Status.Reason, Message: text.Line(pod.Status.Message, v1alpha1.MaxMessageLength),
		Conditions: filter(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady || c.Type == corev1.PodScheduled && c.Status != corev1.ConditionTrue ||
				c.Type == corev1.DisruptionTarget || c.Type == corev1.ContainersReady && gated
		}),
		InitContainerStatuses: trimContainerStatuses(pod.Status.InitContainerStatuses), ContainerStatuses: trimContainerStatuses(pod.Status.ContainerStatuses),
	}
}

// trimContainers keeps only the names, and the fields that determine a pod's resource requests.
func trimContainers(containers []corev1.Container) []corev1.Container {
	for i, c := range containers {
		containers[i] = corev1.Container{Name: c.Name, RestartPolicy: c.RestartPolicy, Resources: corev1.ResourceRequirements{Requests: c.Resources.Requests}}
	}
	return containers
}

// trimContainerStatuses keeps the containers that aren't ready or have restarted.
func trimContainerStatuses(statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
	statuses = filter(statuses, func(s corev1.ContainerStatus) bool { return !s.Ready || s.RestartCount > 0 })
	for i, s := range statuses {
		if w := s.State.Waiting; w != nil {
			w.Message = text.Line(w.Message, v1alpha1.MaxMessageLength)
		}
		for _, t := range []*corev1.ContainerStateTerminated{s.State.Terminated, s.LastTerminationState.Terminated} {
			if t != nil {
				// The message is the tail of a log, and the cause is at its end.
				t.Message = text.Tail(t.Message, v1alpha1.MaxMessageLength/2)
			}
		}
		statuses[i] = corev1.ContainerStatus{
			Name: s.Name, Ready: s.Ready, Started: s.Started, RestartCount: s.RestartCount, State: s.State, LastTerminationState: s.LastTerminationState,
		}
	}
	return statuses
}

// filter returns a new slice, so that the dropped items can be garbage-collected.
func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
