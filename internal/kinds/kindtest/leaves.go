package kindtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// leaf is a field with no fields inside it.
type leaf struct {
	path string
	// indexes selects a field in each struct on the path to the leaf.
	indexes []int
}

// elementType returns the type behind any pointers, lists and maps.
func elementType(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		t = t.Elem()
	}
	return t
}

func readsOwnJSON(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
}

func leaves(t reflect.Type, at leaf) []leaf {
	if t = elementType(t); t.Kind() != reflect.Struct || t.NumField() == 0 || readsOwnJSON(t) {
		return []leaf{at}
	}
	var all []leaf
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		all = append(all, leaves(f.Type, leaf{
			path:    strings.Trim(at.path+"."+name, "."),
			indexes: slices.Concat(at.indexes, f.Index),
		})...)
	}
	return all
}

// leafValue is a leaf's value in one spec.
type leafValue struct {
	value reflect.Value
	// stores write values back into the maps that they were taken from, outermost first.
	stores []func()
}

// locate finds l in spec, and adds any missing parents. In each list it takes the item with that index,
// or the last item. more reports whether some list has a later item.
func (l leaf) locate(spec reflect.Value, item int) (p leafValue, more bool) {
	v := spec
	for indexes := l.indexes; len(indexes) > 0; {
		switch v.Kind() {
		case reflect.Pointer:
			if v.IsNil() {
				v.Set(reflect.New(v.Type().Elem()))
			}
			v = v.Elem()
		case reflect.Slice:
			if v.Len() == 0 {
				v.Set(reflect.MakeSlice(v.Type(), 1, 1))
			}
			more = more || item < v.Len()-1
			v = v.Index(min(item, v.Len()-1))
		case reflect.Map:
			if v.IsNil() {
				v.Set(reflect.MakeMap(v.Type()))
			}
			m, key, entry := v, reflect.ValueOf("x").Convert(v.Type().Key()), reflect.New(v.Type().Elem()).Elem()
			p.stores = append(p.stores, func() { m.SetMapIndex(key, entry) })
			v = entry
		default:
			v, indexes = v.Field(indexes[0]), indexes[1:]
		}
	}
	p.value = v
	return p, more
}

// set gives the leaf a value in JSON, or with "" leaves it as it is.
func (p leafValue) set(value string) error {
	if value != "" {
		p.value.SetZero()
		if err := json.Unmarshal([]byte(value), p.value.Addr().Interface()); err != nil {
			return fmt.Errorf("%s is no %s: %w", value, p.value.Type(), err)
		}
	}
	for _, store := range slices.Backward(p.stores) {
		store()
	}
	return nil
}

// candidates generates JSON values for v. Most stay close to the current value, so that they are valid too.
func candidates(v reflect.Value) []string {
	t := v.Type()
	wrap := func(format string) []string {
		var wrapped []string
		for _, value := range candidates(reflect.Zero(t.Elem())) {
			wrapped = append(wrapped, fmt.Sprintf(format, value))
		}
		return wrapped
	}
	switch {
	case t.Kind() == reflect.Pointer && v.IsNil():
		return wrap("%s")
	case t.Kind() == reflect.Pointer:
		return append(candidates(v.Elem()), "null")
	case t.Kind() == reflect.Slice:
		return wrap("[%s]")
	case t.Kind() == reflect.Map:
		return wrap(`{"cpu":%s}`) // Fits both labels and resources.
	case t.Kind() == reflect.Bool:
		return []string{"true", "false"}
	case t.Kind() == reflect.String:
		return []string{strconv.Quote(v.String() + "x"), strconv.Quote(cmp.Or(v.String(), "/") + "y")}
	case v.CanInt():
		return []string{strconv.FormatInt(v.Int()+1, 10), strconv.FormatInt(v.Int()+2, 10)}
	case t.Name() == "Time":
		return []string{`"2001-02-03T04:05:06Z"`}
	case readsOwnJSON(t):
		return []string{"3", "7"}
	default:
		return []string{"{}"}
	}
}
