package manifests

import (
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

// restartable reports whether a change of o's pod template replaces its pods. It is false for a Job, which would run again.
func restartable(o *unstructured.Unstructured) bool {
	switch o.GroupVersionKind().GroupKind().String() {
	case "Deployment.apps", "StatefulSet.apps", "DaemonSet.apps":
		strategy, _, _ := unstructured.NestedString(o.Object, "spec", "updateStrategy", "type")
		return strategy != string(appsv1.OnDeleteStatefulSetStrategyType)
	default:
		return false
	}
}

// markRestart annotates o's pod template. pod is that template, decoded.
func markRestart(o *unstructured.Unstructured, pod *corev1.PodTemplateSpec, at string) error {
	annotations := render.Merge(pod.Annotations, map[string]string{v1alpha1.AnnotationRestartedAt: at})
	return unstructured.SetNestedStringMap(o.Object, annotations, "spec", "template", "metadata", "annotations")
}

// CheckRestart returns an error if a restart would replace no pod.
func CheckRestart(fields v1alpha1.ManifestWorkloadFields) error {
	for _, raw := range fields.Objects {
		if o := new(unstructured.Unstructured); o.UnmarshalJSON(raw.Raw) == nil && restartable(o) {
			return nil
		}
	}
	return errors.New("spec.objects has no Deployment, StatefulSet or DaemonSet that replaces its pods by itself")
}
