package edit

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
)

var dryRun = []string{metav1.DryRunAll}

// DryRunApply returns an object before and after "kubectl apply" of a manifest, with the API server's
// defaulting and validation. before is nil if the object doesn't exist. Nothing is stored.
func (h *Hub) DryRunApply(ctx context.Context, resource schema.GroupVersionResource, manifest *unstructured.Unstructured) (before, after *unstructured.Unstructured, err error) {
	objects := h.resource(resource).Namespace(manifest.GetNamespace())
	before, err = objects.Get(ctx, manifest.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		after, err = h.DryRunCreate(ctx, resource, manifest)
		return nil, after, err
	} else if err != nil {
		return nil, nil, err
	}

	// Whether a field that the manifest omits is dropped depends on how the object was last applied.
	options := metav1.PatchOptions{DryRun: dryRun, FieldManager: fieldManager, FieldValidation: metav1.FieldValidationStrict}
	patch, err := manifest.MarshalJSON()
	if err != nil {
		return nil, nil, err
	}
	patchType, last := types.MergePatchType, before.GetAnnotations()[corev1.LastAppliedConfigAnnotation]
	switch manager := serverSideManager(before); {
	case manager != "":
		patchType, options.FieldManager, options.Force = types.ApplyPatchType, manager, new(true)
	case last != "":
		live, err := before.MarshalJSON()
		if err == nil {
			patch, err = jsonmergepatch.CreateThreeWayJSONMergePatch([]byte(last), patch, live)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	after, err = objects.Patch(ctx, manifest.GetName(), patchType, patch, options)
	return before, after, err
}

// DryRunCreate is DryRunApply for an object that doesn't exist.
func (h *Hub) DryRunCreate(ctx context.Context, resource schema.GroupVersionResource, manifest *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return h.resource(resource).Namespace(manifest.GetNamespace()).Create(ctx, manifest,
		metav1.CreateOptions{DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict})
}

// serverSideManager names the field manager that owns most of an object through server-side apply. It is empty
// if there is none, or if kubectl has applied the object client-side.
func serverSideManager(object *unstructured.Unstructured) (name string) {
	largest := 0
	for _, entry := range object.GetManagedFields() {
		switch {
		case entry.Subresource != "" || entry.FieldsV1 == nil:
		case entry.Manager == "kubectl-client-side-apply" && object.GetAnnotations()[corev1.LastAppliedConfigAnnotation] != "":
			return ""
		case entry.Operation == metav1.ManagedFieldsOperationApply && len(entry.FieldsV1.String()) > largest:
			name, largest = entry.Manager, len(entry.FieldsV1.String())
		}
	}
	return name
}
