package manifests

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
	"github.com/flotilla-fleet/flotilla/internal/kinds/schema"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
)

// PodTemplate returns the pod template of an object of a built-in kind, or nil. An error names the invalid field.
func PodTemplate(o *unstructured.Unstructured) (*corev1.PodTemplateSpec, error) {
	fields, makesPods := protocol.PodTemplatePath(o.GroupVersionKind().GroupKind())
	if !makesPods {
		return nil, nil
	}
	path := pathOf(Key(o))
	for _, name := range fields {
		path = path.Child(name)
	}
	value, _, _ := unstructured.NestedFieldNoCopy(o.Object, fields...)
	template, ok := value.(map[string]any)
	if !ok {
		return nil, field.Required(path, "must be a pod template")
	}
	// Unknown fields pass, since a spoke may run a later Kubernetes.
	pod := &corev1.PodTemplateSpec{}
	return pod, schema.Decode(template, pod, path)
}

// recordClaims records o if it is a volume claim or creates claims. pod is o's pod template, or nil.
func recordClaims(claims *render.Claims, o *unstructured.Unstructured, pod *corev1.PodTemplateSpec) {
	kind := o.GroupVersionKind().GroupKind()
	makes := kind == runtimeschema.GroupKind{Kind: "PersistentVolumeClaim"} ||
		pod != nil && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Ephemeral != nil })
	var deletes bool
	if kind == (runtimeschema.GroupKind{Group: appsv1.GroupName, Kind: "StatefulSet"}) {
		if templates, _, _ := unstructured.NestedSlice(o.Object, "spec", "volumeClaimTemplates"); len(templates) > 0 {
			makes = true
			deletes = slices.ContainsFunc([]string{"whenDeleted", "whenScaled"}, func(when string) bool {
				policy, _, _ := unstructured.NestedString(o.Object, "spec", "persistentVolumeClaimRetentionPolicy", when)
				return policy == string(appsv1.DeletePersistentVolumeClaimRetentionPolicyType)
			})
		}
	}
	if makes {
		claims.MadeBy = cmp.Or(claims.MadeBy, Key(o))
	}
	if deletes {
		claims.DeletedBy = cmp.Or(claims.DeletedBy, Key(o))
	}
}
