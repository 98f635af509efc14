// Package inspect reads facts from Kubernetes objects, such as whether a pod is ready or which
// fields the agent owns. It is pure.
package inspect

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
)

// PodReady reads a pod's Ready condition.
func PodReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// PodEnded reports whether a pod's containers have stopped for good.
func PodEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// NodeReadiness returns a node's Ready condition, or zero.
func NodeReadiness(node *corev1.Node) corev1.NodeCondition {
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady }); i >= 0 {
		return node.Status.Conditions[i]
	}
	return corev1.NodeCondition{}
}

// IsCreateFailure reports whether a Deployment's condition says that its pods or its ReplicaSet are refused.
func IsCreateFailure(c appsv1.DeploymentCondition) bool {
	return c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue && c.Reason == "FailedCreate" ||
		c.Type == appsv1.DeploymentProgressing && c.Reason == "ReplicaSetCreateError"
}

// TemplateHash returns the hash of the pod template that Flotilla rendered. It is empty for any other pod.
func TemplateHash(pod *corev1.Pod) string { return pod.Annotations[v1alpha1.AnnotationTemplateHash] }

// MakesPods reports whether an object is of a built-in kind that runs pods.
func MakesPods(ref v1alpha1.ObjectReference) bool {
	_, makes := protocol.PodTemplatePath(protocol.KindOf(ref).GroupKind())
	return makes && ref.Kind != "PodTemplate"
}
