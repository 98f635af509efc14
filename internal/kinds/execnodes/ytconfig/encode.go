package ytconfig

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"

	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/yson"
)

// Encode writes a config as YSON, JSON or TOML, according to the file's name. JSON and TOML omit a key
// whose value is the YSON null (#), so a patch can remove a key.
func Encode(file string, config yson.Map) (string, error) {
	// This also applies YSON's size and depth limits to the other formats.
	text, err := yson.Format(config)
	if err != nil || path.Ext(file) == ".yson" {
		return text, err
	}
	tree, err := plain(config)
	if err != nil {
		return "", err
	}
	marshal := toml.Marshal
	if path.Ext(file) == ".json" {
		marshal = json.Marshal
	}
	data, err := marshal(tree)
	return string(data), err
}

var errNotUTF8 = errors.New("the text isn't UTF-8")

// plain converts a tree to the types that the TOML and JSON encoders take.
func plain(v yson.Value) (any, error) {
	switch v := v.(type) {
	case yson.Map:
		return plainMap(v)
	case yson.List:
		items := make([]any, len(v))
		for i, item := range v {
			var err error
			if items[i], err = plain(item); err != nil {
				return nil, fmt.Errorf("item %d: %w", i, err)
			}
		}
		return items, nil
	case yson.String:
		if !utf8.ValidString(string(v)) {
			return nil, errNotUTF8
		}
		return string(v), nil
	case yson.Uint:
		if v > math.MaxInt64 {
			return nil, errors.New("the number is out of range")
		}
		return int64(v), nil
	case yson.Int, yson.Double, yson.Bool:
		return v, nil
	default:
		return nil, errors.New("only a YSON file can hold attributes, or # in a list")
	}
}

func plainMap(m yson.Map) (map[string]any, error) {
	table := map[string]any{}
	// Sorted, so that the same error is reported every time.
	for _, key := range slices.Sorted(maps.Keys(m)) {
		if _, null := m[key].(yson.Entity); null {
			continue
		}
		value, err := plain(m[key])
		if !utf8.ValidString(key) {
			err = errNotUTF8
		}
		if err != nil {
			return nil, fmt.Errorf("%q: %w", key, err)
		}
		table[key] = value
	}
	return table, nil
}
