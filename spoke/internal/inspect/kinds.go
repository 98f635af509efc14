package inspect

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

// AnnotationSelectedNode is set on a WaitForFirstConsumer claim once a pod that uses the claim is scheduled.
const AnnotationSelectedNode = "volume.kubernetes.io/selected-node"

// Replicas returns spec.replicas of an object that scales.
func Replicas(obj metav1.Object) (int32, bool) {
	var replicas *int32
	switch o := obj.(type) {
	case *appsv1.Deployment:
		replicas = o.Spec.Replicas
	case *appsv1.StatefulSet:
		replicas = o.Spec.Replicas
	case *unstructured.Unstructured:
		n, ok, _ := unstructured.NestedInt64(o.Object, "spec", "replicas")
		return int32(n), ok //nolint:gosec // The field is an int32.
	}
	if replicas == nil {
		return 0, false
	}
	return *replicas, true
}

// Selector returns the pod selector of a Deployment or StatefulSet.
func Selector(obj metav1.Object) *metav1.LabelSelector {
	switch o := obj.(type) {
	case *appsv1.Deployment:
		return o.Spec.Selector
	case *appsv1.StatefulSet:
		return o.Spec.Selector
	default:
		return nil
	}
}

// ServiceAccountName returns the account in the pod template of a Deployment or StatefulSet.
func ServiceAccountName(obj metav1.Object) string {
	switch o := obj.(type) {
	case *appsv1.Deployment:
		return o.Spec.Template.Spec.ServiceAccountName
	case *appsv1.StatefulSet:
		return o.Spec.Template.Spec.ServiceAccountName
	case *unstructured.Unstructured:
		name, _, _ := unstructured.NestedString(o.Object, "spec", "template", "spec", "serviceAccountName")
		return name
	default:
		return ""
	}
}

// UpdatesOnDelete reports whether a StatefulSet's pods keep their template until someone deletes them.
func UpdatesOnDelete(set *appsv1.StatefulSet) bool {
	return set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType
}

// HasPartition reports whether a StatefulSet's rolling update leaves out the pods below some ordinal.
func HasPartition(set *appsv1.StatefulSet) bool {
	rolling := set.Spec.UpdateStrategy.RollingUpdate
	return rolling != nil && ptr.Deref(rolling.Partition, 0) > 0
}

// IsJob reports whether a kind is Kubernetes' Job.
func IsJob(kind schema.GroupVersionKind) bool {
	return kind.Group == batchv1.GroupName && kind.Kind == "Job"
}

// JobResult says whether a Job has finished, and if it failed, why.
func JobResult(job *unstructured.Unstructured) (finished bool, failure string) {
	conditions, _, _ := unstructured.NestedSlice(job.Object, "status", "conditions")
	for _, item := range conditions {
		condition, _ := item.(map[string]any)
		if condition["status"] != string(metav1.ConditionTrue) {
			continue
		}
		switch condition["type"] {
		case string(batchv1.JobComplete):
			return true, ""
		case string(batchv1.JobFailed):
			message, _ := condition["message"].(string)
			return true, cmp.Or(message, "it gave no reason")
		}
	}
	return false, ""
}

// WebhookNames lists the webhooks of a webhook configuration.
func WebhookNames(config *unstructured.Unstructured) []string {
	webhooks, _ := config.Object["webhooks"].([]any)
	var names []string
	for _, item := range webhooks {
		webhook, _ := item.(map[string]any)
		if name, ok := webhook["name"].(string); ok {
			names = append(names, name)
		}
	}
	return names
}
