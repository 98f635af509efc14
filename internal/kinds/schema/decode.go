package schema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// Decode converts object into the struct that into points to, and ignores unknown fields. After an error,
// which names a field under path, the struct still has every value that was valid.
func Decode(object map[string]any, into any, path *field.Path) error {
	return (&lenientDecoder{}).decode(object, into, path)
}

// DecodeStrict is like Decode, but an unknown field is an error.
func DecodeStrict(object map[string]any, into any, path *field.Path) error {
	return (&lenientDecoder{strict: true}).decode(object, into, path)
}

// CheckTypes checks that object would pass DecodeStrict for the struct type t. It returns a copy without null fields.
func CheckTypes(object map[string]any, t reflect.Type, path *field.Path) (map[string]any, error) {
	d := lenientDecoder{strict: true}
	valid := d.object(object, t, path)
	return valid, d.err()
}

// CheckPatch is like CheckTypes for a strategic merge patch, which may also contain directives such as $patch.
func CheckPatch(patch map[string]any, t reflect.Type, path *field.Path) error {
	d := lenientDecoder{strict: true, directives: true}
	d.object(patch, t, path)
	return d.err()
}

// lenientDecoder copies the parts of a JSON value that fit a Go type, and records an error for each other part.
// A CRD can't do this job: it admits values that Go can't decode, and has no schema for a ManifestWorkload's objects.
// Neither can a JSON library: it stops at the first error, gives no path for a bad quantity, and hangs on a huge one.
type lenientDecoder struct {
	// strict makes an unknown field an error.
	strict bool
	// directives allows the keys that control a strategic merge.
	directives bool
	errs       field.ErrorList
}

func (d *lenientDecoder) decode(object map[string]any, into any, path *field.Path) error {
	valid := d.object(object, reflect.TypeOf(into).Elem(), path)
	return cmp.Or(d.err(), runtime.DefaultUnstructuredConverter.FromUnstructured(valid, into))
}

// err returns the first error by path, so that the same input always gives the same message.
func (d *lenientDecoder) err() error {
	if len(d.errs) == 0 {
		return nil
	}
	return slices.MinFunc(d.errs, func(a, b *field.Error) int { return strings.Compare(a.Field, b.Field) })
}

func (d *lenientDecoder) refuse(v any, path *field.Path, why string) any {
	d.errs = append(d.errs, field.Invalid(path, text.Line(fmt.Sprint(v), maxValueLength), why))
	return nil
}

// object returns the valid entries of a struct or a map.
func (d *lenientDecoder) object(entries map[string]any, t reflect.Type, path *field.Path) map[string]any {
	kept := make(map[string]any, len(entries))
	for key, v := range entries {
		var inner reflect.Type
		if t.Kind() == reflect.Map {
			inner = t.Elem()
		} else {
			inner = JSONFields(t)[key]
		}
		switch {
		case d.directives && directive.MatchString(key):
		case inner == nil && d.strict:
			d.errs = append(d.errs, field.Forbidden(path.Child(text.Line(key, maxValueLength)), unknownField))
		case inner != nil && v != nil:
			if v = d.value(v, inner, path.Child(key)); v != nil {
				kept[key] = v
			}
		}
	}
	return kept
}

var directive = regexp.MustCompile(`^\$(patch|retainKeys|setElementOrder/.+|deleteFromPrimitiveList/.+)$`)

// value returns the valid part of v, or nil.
func (d *lenientDecoder) value(v any, t reflect.Type, path *field.Path) any {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return d.custom(v, t, path)
	}
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		if entries, ok := v.(map[string]any); ok {
			return d.object(entries, t, path)
		}
		return d.refuse(v, path, "must be an object")
	case reflect.Slice:
		items, ok := v.([]any)
		if !ok {
			return d.refuse(v, path, "must be a list")
		}
		kept := make([]any, 0, len(items))
		for i, item := range items {
			if item = d.value(item, t.Elem(), path.Index(i)); item != nil {
				kept = append(kept, item)
			}
		}
		return kept
	case reflect.Int, reflect.Int32, reflect.Int64:
		n, ok := v.(int64)
		if f, isFloat := v.(float64); isFloat {
			n, ok = int64(f), float64(int64(f)) == f
		}
		if !ok || t.OverflowInt(n) {
			return d.refuse(v, path, fmt.Sprintf("must be an integer of %d bits", t.Bits()))
		}
		return n
	case reflect.String, reflect.Bool:
		if reflect.ValueOf(v).Kind() != t.Kind() {
			return d.refuse(v, path, "must be a "+t.Kind().String())
		}
		return v
	default:
		return d.custom(v, t, path)
	}
}

// hugeQuantity matches quantities such as 1e-999999999, which take minutes to parse or compare.
var hugeQuantity = regexp.MustCompile(`[eE][-+]?0*[1-9][0-9]{2}|.{65}`)

// custom checks a value whose type has its own UnmarshalJSON.
func (d *lenientDecoder) custom(v any, t reflect.Type, path *field.Path) any {
	data, err := json.Marshal(v)
	quantity := t == reflect.TypeFor[resource.Quantity]()
	if quantity && hugeQuantity.Match(data) {
		return d.refuse(v, path, "is out of range for a quantity")
	}
	if err == nil {
		err = json.Unmarshal(data, reflect.New(t).Interface())
	}
	switch {
	case err == nil:
		return v
	case quantity:
		return d.refuse(v, path, "must be a quantity, such as 500m or 2Gi")
	default:
		return d.refuse(v, path, text.Line(err.Error(), 200))
	}
}

var jsonFieldsCache sync.Map

// JSONFields returns the types of a struct's fields by their JSON names, including embedded fields.
func JSONFields(t reflect.Type) map[string]reflect.Type {
	cached, _ := jsonFieldsCache.Load(t)
	if fields, ok := cached.(map[string]reflect.Type); ok {
		return fields
	}
	fields := map[string]reflect.Type{}
	for f := range t.Fields() {
		switch name, _, _ := strings.Cut(f.Tag.Get("json"), ","); {
		case name == "" && f.Anonymous:
			maps.Copy(fields, JSONFields(f.Type))
		case name != "" && name != "-":
			fields[name] = f.Type
		}
	}
	jsonFieldsCache.Store(t, fields)
	return fields
}
