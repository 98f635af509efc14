package cache

import (
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// specFields are the spec fields that the health checks and the apply controller read.
var specFields = []string{
	"replicas", "paused", "progressDeadlineSeconds", "updateStrategy", "podManagementPolicy", "parallelism", "completions",
	"type", "clusterIP", "externalName", "ports", "storageClassName", "resources", "strategy", "minReadySeconds",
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
	for _, name := range inspect.WebhookNames(full) {
		webhooks = append(webhooks, map[string]any{"name": name})
	}
	if webhooks != nil {
		trimmed.Object["webhooks"] = webhooks
	}
	trimmed.SetGroupVersionKind(full.GroupVersionKind())
	trimmed.SetManagedFields(trimManagedFields(full.GetManagedFields()))
	annotations := full.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		return !strings.HasPrefix(key, v1alpha1.GroupVersion.Group+"/") && key != protocol.AnnotationResourcePolicy && key != inspect.AnnotationSelectedNode
	})
	trimmed.SetAnnotations(annotations)
	return trimmed
}
