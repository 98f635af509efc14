package cache

import (
	"cmp"
	"maps"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
)

const (
	// AnnotationSelectedNode is on a claim that binds lazily, once a pod uses it.
	AnnotationSelectedNode = "volume.kubernetes.io/selected-node"
)

// specFields are those of a spec that health, or the comparison with an order, depends on.
var specFields = []string{
	"replicas", "paused", "progressDeadlineSeconds", "updateStrategy", "podManagementPolicy", "parallelism", "completions",
	"type", "clusterIP", "externalName", "ports", "storageClassName", "resources",
}

// TrimManifest returns what the agent reads of a ManifestWorkload's object. It holds no Secret's or ConfigMap's data.
func TrimManifest(full *unstructured.Unstructured) *unstructured.Unstructured {
	spec, _ := full.Object["spec"].(map[string]any)
	metadata, _ := full.Object["metadata"].(map[string]any)
	keptSpec := map[string]any{}
	for _, name := range specFields {
		if value, ok := spec[name]; ok {
			keptSpec[name] = value
		}
	}
	// A copy, since an informer may trim an object that readers already share.
	trimmed := &unstructured.Unstructured{Object: map[string]any{"metadata": maps.Clone(metadata), "spec": keptSpec}}
	if status, ok := full.Object["status"]; ok {
		trimmed.Object["status"] = status
	}
	var webhooks []any
	for _, name := range WebhookNames(full) {
		webhooks = append(webhooks, map[string]any{"name": name})
	}
	if webhooks != nil {
		trimmed.Object["webhooks"] = webhooks
	}
	trimmed.SetGroupVersionKind(full.GroupVersionKind())
	trimmed.SetManagedFields(filter(full.GetManagedFields(), IsAgentEntry))
	annotations := full.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		return !strings.HasPrefix(key, v1alpha1.GroupVersion.Group+"/") && key != protocol.AnnotationResourcePolicy && key != AnnotationSelectedNode
	})
	trimmed.SetAnnotations(annotations)
	return trimmed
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

// SameSpec reports whether two versions of an object differ in nothing that the agent applies.
func SameSpec(before, after metav1.Object) bool {
	return before.GetUID() == after.GetUID() && before.GetGeneration() == after.GetGeneration() &&
		before.GetDeletionTimestamp().Equal(after.GetDeletionTimestamp()) &&
		maps.Equal(before.GetLabels(), after.GetLabels()) && AppliedFields(before) == AppliedFields(after)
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
