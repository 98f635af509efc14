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

// maxListItems bounds a strategic merge, which takes time by the square of a list's length, on either side.
const maxListItems = 512

// Patch is a strategic merge patch on a kind's own fields, as decoded JSON.
type Patch map[string]any

// ParsePatch reads an override's patch, and checks that each field in it is the kind's own and has
// the right type. An error names the field, under path.
func (k Kind) ParsePatch(raw []byte, path *field.Path) (Patch, error) {
	var patch map[string]any
	if err := json.Unmarshal(raw, &patch); err != nil || patch == nil {
		return nil, field.Required(path, "must be an object")
	}
	spec := schema.JSONFields(schema.JSONFields(reflect.TypeOf(k.New()).Elem())["spec"])
	for _, name := range slices.Sorted(maps.Keys(patch)) {
		if spec[name] != nil && !k.Owns(name) {
			return nil, field.Forbidden(path.Child(name), "holds for the whole fleet, so an override can't change it")
		}
	}
	if fault := longList(patch, path); fault != nil {
		return nil, fault
	}
	return patch, schema.CheckPatch(patch, k.fieldsType, path)
}

// Apply returns fields with patch merged in, and changes neither.
func (k Kind) Apply(fields Fields, patch Patch) (patched Fields, err error) {
	if fault := longList(map[string]any(k.Affected(fields, patch)), specPath); fault != nil {
		return nil, fmt.Errorf("can't patch %w", fault)
	}
	// The library panics on some malformed directives, and a patch is any tenant's input.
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

// Affected returns fields that render with the same faults as these, as far as patch can cause any. They may be far fewer.
func (k Kind) Affected(fields Fields, patch Patch) Fields {
	if k.affected == nil {
		return fields
	}
	return k.affected(fields, patch)
}

// longList finds the first list in v, by name, that is too long to merge. Directives hold lists too.
func longList(v any, path *field.Path) *field.Error {
	switch v := v.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if fault := longList(v[key], path.Child(text.Line(key, 64))); fault != nil {
				return fault
			}
		}
	case []any:
		if len(v) > maxListItems {
			return field.TooMany(path, len(v), maxListItems)
		}
		for i, item := range v {
			if fault := longList(item, path.Index(i)); fault != nil {
				return fault
			}
		}
	}
	return nil
}
