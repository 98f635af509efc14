// Package yson reads and writes the text form of YSON, the format of YTsaurus' configs.
package yson

import "maps"

// Limits on what Parse reads and Format writes.
const (
	// MaxSize is the longest text, in bytes. It is also a ConfigMap's size limit.
	MaxSize = 1 << 20
	// MaxDepth limits the nesting of maps, lists and attribute blocks.
	MaxDepth = 64
)

// Value is a node of a YSON tree: one of the types of this package, and never nil.
type Value interface{ isValue() }

type (
	// Map is written with its keys sorted.
	Map map[string]Value
	// List is a sequence of values of any types.
	List []Value
	// String is a sequence of any bytes.
	String string
	// Int is a signed integer.
	Int int64
	// Uint is an integer written with the suffix u.
	Uint uint64
	// Double is written so that it never reads as an Int.
	Double float64
	// Bool is %true or %false.
	Bool bool
	// Entity is #, the null.
	Entity struct{}
	// Attributed is a value that follows a block of attributes. That value can't be Attributed too.
	Attributed struct {
		Attributes Map
		Value      Value
	}
)

func (Map) isValue()        {}
func (List) isValue()       {}
func (String) isValue()     {}
func (Int) isValue()        {}
func (Uint) isValue()       {}
func (Double) isValue()     {}
func (Bool) isValue()       {}
func (Entity) isValue()     {}
func (Attributed) isValue() {}

// Strings returns a list of Strings.
func Strings(items ...string) List {
	list := make(List, len(items))
	for i, item := range items {
		list[i] = String(item)
	}
	return list
}

// Merge applies patch to base: two maps merge key by key, and any other value replaces the value in base.
// It changes neither argument, so a subtree that base uses in two places is patched in only one of them.
func Merge(base, patch Map) Map {
	merged := make(Map, len(base))
	maps.Copy(merged, base)
	for key, value := range patch {
		under, wasMap := base[key].(Map)
		if over, isMap := value.(Map); wasMap && isMap {
			value = Merge(under, over)
		}
		merged[key] = value
	}
	return merged
}
