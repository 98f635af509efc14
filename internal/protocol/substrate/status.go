package substrate

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Resolved returns the condition that says whether an ate.dev WorkerPool's class has a SandboxConfig.
// It is nil before substrate's controller has seen the pool, and for a generation without conditions.
func Resolved(object *unstructured.Unstructured) *metav1.Condition {
	var status struct {
		SandboxClasses []struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"sandboxClasses"`
	}
	raw, _ := object.Object["status"].(map[string]any)
	if runtime.DefaultUnstructuredConverter.FromUnstructured(raw, &status) != nil || len(status.SandboxClasses) == 0 {
		return nil
	}
	return meta.FindStatusCondition(status.SandboxClasses[0].Conditions, "Resolved")
}
