package process

import (
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TrimMetadata is a cache transform. It drops the two parts of an object's metadata that are as
// large as the object itself, and lets objects share the strings that many have.
func TrimMetadata(in any) (any, error) {
	obj, ok := in.(metav1.Object)
	if !ok {
		return in, nil
	}
	obj.SetManagedFields(nil)
	if annotations := obj.GetAnnotations(); annotations[corev1.LastAppliedConfigAnnotation] != "" {
		delete(annotations, corev1.LastAppliedConfigAnnotation)
		obj.SetAnnotations(annotations)
	}
	if labels := obj.GetLabels(); len(labels) > 0 {
		shared := make(map[string]string, len(labels))
		for key, value := range labels {
			shared[unique.Make(key).Value()] = unique.Make(value).Value()
		}
		obj.SetLabels(shared)
	}
	return obj, nil
}
