package apply

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// smallShare is the largest share at which a Deployment's default maxUnavailable of 25% rounds down to 0.
const smallShare = 3

// crowdedSuffix ends the hash of a Deployment for as long as allowOneUnavailable changes it.
const crowdedSuffix = "-crowded"

// allowOneUnavailable lets a small Deployment stop one old pod first, for as long as there is no
// capacity for a new pod. Otherwise no update could finish on a full cluster.
func allowOneUnavailable(objects []*object, pods []corev1.Pod, spec *v1alpha1.BundleSpec) {
	if protocol.FixesMaxUnavailable(spec.UpdateStrategy) {
		return
	}
	unschedulable := slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return inspect.TemplateHash(&pod) == spec.Observe.TemplateHash && lacksCapacity(&pod)
	})
	for _, o := range objects {
		if !o.isScaleTarget || o.groupKind() != kindDeployment || spec.Replicas > smallShare || !unschedulable && !overQuota(o.live) {
			continue
		}
		// The spec is a map, since the share was set in it.
		_ = unstructured.SetNestedField(o.want.Object, int64(1), "spec", "strategy", "rollingUpdate", "maxUnavailable")
		o.hash += crowdedSuffix
		o.want.SetAnnotations(mergeMaps(o.want.GetAnnotations(), map[string]string{hashAnnotation: o.hash}))
	}
}

// lacksCapacity is false for a pod that no node matches, because stopping another pod wouldn't help.
func lacksCapacity(pod *corev1.Pod) bool {
	return unschedulableFor(pod, "Insufficient") || unschedulableFor(pod, "Too many pods") || unschedulableFor(pod, "free ports")
}

// unschedulableFor reports whether the scheduler has refused a pod with those words.
func unschedulableFor(pod *corev1.Pod, words string) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Reason == corev1.PodReasonUnschedulable && strings.Contains(c.Message, words)
	})
}

func overQuota(obj client.Object) bool {
	d, ok := obj.(*appsv1.Deployment)
	return ok && slices.ContainsFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool {
		return c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue && strings.Contains(c.Message, "exceeded quota")
	})
}
