package kinds

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/internal/kinds/schema"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// maxListItems limits the lists in a patch and in the patched fields. A strategic merge takes quadratic time.
const maxListItems = 512

// Patch is a strategic merge patch on a kind's own fields, as decoded JSON.
type Patch map[string]any

// ParsePatch reads an override's patch. It checks that each field belongs to the kind and has the right type.
// An error names the field, under path.
func (k Kind) ParsePatch(raw []byte, path *field.Path) (Patch, error) {
	var patch map[string]any
	if err := json.Unmarshal(raw, &patch); err != nil || patch == nil {
		return nil, field.Required(path, "must be an object")
	}
	spec := schema.JSONFields(schema.JSONFields(reflect.TypeOf(k.New()).Elem())["spec"])
	for _, name := range slices.Sorted(maps.Keys(patch)) {
		if spec[name] != nil && !k.Owns(name) {
			return nil, field.Forbidden(path.Child(name), "applies to the whole fleet, so an override can't change it")
		}
	}
	if tooLong := checkListLengths(patch, path); tooLong != nil {
		return nil, tooLong
	}
	return patch, schema.CheckPatch(patch, k.fieldsType, path)
}

// Apply returns fields with patch merged in, and changes neither.
func (k Kind) Apply(fields Fields, patch Patch) (patched Fields, err error) {
	if tooLong := checkListLengths(map[string]any(k.Affected(fields, patch)), specPath); tooLong != nil {
		return nil, fmt.Errorf("can't patch %w", tooLong)
	}
	// The library panics on some malformed directives, and any tenant can write a patch.
	defer func() {
		if r := recover(); r != nil {
			patched, err = nil, fmt.Errorf("not a strategic merge patch: %v", r)
		}
	}()
	if k.merge != nil {
		return k.merge(fields, patch)
	}
	merged, err := strategicpatch.StrategicMergeMapPatchUsingLookupPatchMeta(
		runtime.DeepCopyJSON(fields), runtime.DeepCopyJSON(patch), strategicpatch.PatchMetaFromStruct{T: k.fieldsType})
	return Fields(merged), err
}

// Affected returns the part of fields that patch can invalidate. Rendering only that part is a cheaper
// way to validate the patch.
func (k Kind) Affected(fields Fields, patch Patch) Fields {
	if k.affected == nil {
		return fields
	}
	return k.affected(fields, patch)
}

// checkListLengths returns an error for the first list in v, by path, that is too long to merge. Directives contain lists too.
func checkListLengths(v any, path *field.Path) *field.Error {
	switch v := v.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if tooLong := checkListLengths(v[key], path.Child(text.Line(key, 64))); tooLong != nil {
				return tooLong
			}
		}
	case []any:
		if len(v) > maxListItems {
			return field.TooMany(path, len(v), maxListItems)
		}
		for i, item := range v {
			if tooLong := checkListLengths(item, path.Index(i)); tooLong != nil {
				return tooLong
			}
		}
	}
	return nil
}
