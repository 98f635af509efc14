// Package lenient checks decoded JSON against a Go type, and names the field at fault.
package lenient

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// Decoder copies the parts of decoded JSON that fit a Go type, and notes the others. encoding/json would
// stop at the first misfit, and not say where it is.
type Decoder struct {
	// Strict makes an unknown field a fault.
	Strict bool
	// Directives lets through the keys that steer a strategic merge.
	Directives bool
	faults     field.ErrorList
}

// Err returns the first fault by name, so that the same input always gives the same message.
func (s *Decoder) Err() error {
	if len(s.faults) == 0 {
		return nil
	}
	return slices.MinFunc(s.faults, func(a, b *field.Error) int { return strings.Compare(a.Field, b.Field) })
}

func (s *Decoder) refuse(v any, path *field.Path, why string) any {
	s.faults = append(s.faults, field.Invalid(path, text.Line(fmt.Sprint(v), 64), why))
	return nil
}

// Object sifts the entries of a struct or a map.
func (s *Decoder) Object(entries map[string]any, t reflect.Type, path *field.Path) map[string]any {
	kept := make(map[string]any, len(entries))
	for key, v := range entries {
		var inner reflect.Type
		if t.Kind() == reflect.Map {
			inner = t.Elem()
		} else {
			inner = JSONFields(t)[key]
		}
		switch {
		case s.Directives && directive.MatchString(key):
		case inner == nil && s.Strict:
			s.faults = append(s.faults, field.Forbidden(path.Child(text.Line(key, 64)), "unknown field"))
		case inner != nil && v != nil:
			if v = s.value(v, inner, path.Child(key)); v != nil {
				kept[key] = v
			}
		}
	}
	return kept
}

var directive = regexp.MustCompile(`^\$(patch|retainKeys|setElementOrder/.+|deleteFromPrimitiveList/.+)$`)

// value returns what fits of v, or nil.
func (s *Decoder) value(v any, t reflect.Type, path *field.Path) any {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return s.custom(v, t, path)
	}
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		if entries, ok := v.(map[string]any); ok {
			return s.Object(entries, t, path)
		}
		return s.refuse(v, path, "must be an object")
	case reflect.Slice:
		items, ok := v.([]any)
		if !ok {
			return s.refuse(v, path, "must be a list")
		}
		kept := make([]any, 0, len(items))
		for i, item := range items {
			if item = s.value(item, t.Elem(), path.Index(i)); item != nil {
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
			return s.refuse(v, path, fmt.Sprintf("must be an integer of %d bits", t.Bits()))
		}
		return n
	case reflect.String, reflect.Bool:
		if reflect.ValueOf(v).Kind() != t.Kind() {
			return s.refuse(v, path, "must be a "+t.Kind().String())
		}
		return v
	default:
		return s.custom(v, t, path)
	}
}

// Parsing or comparing a quantity such as 1e-999999999 takes minutes.
var vastQuantity = regexp.MustCompile(`[eE][-+]?0*[1-9][0-9]{2}|.{65}`)

// custom sifts a value whose type reads its own JSON.
func (s *Decoder) custom(v any, t reflect.Type, path *field.Path) any {
	data, err := json.Marshal(v)
	quantity := t == reflect.TypeFor[resource.Quantity]()
	if quantity && vastQuantity.Match(data) {
		return s.refuse(v, path, "is out of range for a quantity")
	}
	if err == nil {
		err = json.Unmarshal(data, reflect.New(t).Interface())
	}
	switch {
	case err == nil:
		return v
	case quantity:
		return s.refuse(v, path, "must be a quantity, such as 500m or 2Gi")
	default:
		return s.refuse(v, path, text.Line(err.Error(), 200))
	}
}

var jsonFieldsOf sync.Map

// JSONFields returns the types of a struct's fields by their JSON names, with those that it embeds.
func JSONFields(t reflect.Type) map[string]reflect.Type {
	cached, _ := jsonFieldsOf.Load(t)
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
	jsonFieldsOf.Store(t, fields)
	return fields
}
