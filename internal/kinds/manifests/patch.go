package manifests

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/kubernetes/scheme"
)

// Patch returns a ManifestWorkload's fields with an override's patch merged in. It changes neither,
// and the result shares the objects that the patch doesn't name.
func Patch(fields, patch map[string]any) (map[string]any, error) {
	changes, _ := patch["objects"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(patch)) {
		if name != "objects" || changes == nil {
			return nil, field.Forbidden(field.NewPath(name), "an override may only patch entries of objects")
		}
	}
	objects, _ := fields["objects"].(map[string]any)
	objects = maps.Clone(objects)
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		path := field.NewPath("objects").Key(key)
		object, exists := objects[key].(map[string]any)
		change, isPatch := changes[key].(map[string]any)
		_, scales, _ := unstructured.NestedFieldNoCopy(change, "spec", "replicas")
		switch {
		case !exists:
			return nil, field.Forbidden(path, "spec.objects has no such key, and an override can't add an object")
		case !isPatch, change["$patch"] == "delete":
			return nil, field.Forbidden(path, "an override can't remove an object")
		case scales && key == fields["divide"]:
			return nil, field.Forbidden(path.Child("spec", "replicas"), "the hub divides these replicas; use spec.placement.preferences")
		}
		merged, err := merge(object, change)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		objects[key] = merged
	}
	patched := maps.Clone(fields)
	patched["objects"] = objects
	return patched, nil
}

// Affected returns the fields with only the objects that a patch names, and the divided one.
func Affected(fields, patch map[string]any) map[string]any {
	changes, _ := patch["objects"].(map[string]any)
	objects, _ := fields["objects"].(map[string]any)
	objects = maps.Clone(objects)
	maps.DeleteFunc(objects, func(key string, _ any) bool { return changes[key] == nil && key != fields["divide"] })
	if len(objects) == 0 {
		return fields
	}
	affected := maps.Clone(fields)
	affected["objects"] = objects
	return affected
}

// merge patches one object as kubectl patch would.
func merge(object, patch map[string]any) (map[string]any, error) {
	if typed, err := scheme.Scheme.New((&unstructured.Unstructured{Object: object}).GroupVersionKind()); err == nil {
		return strategicpatch.StrategicMergeMapPatch(runtime.DeepCopyJSON(object), runtime.DeepCopyJSON(patch), typed)
	}
	original, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	change, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	data, err := jsonpatch.MergePatch(original, change)
	if err != nil {
		return nil, err
	}
	var merged map[string]any
	err = utiljson.Unmarshal(data, &merged)
	return merged, err
}
