package ytproxy

import (
	"encoding/json"
	"strings"

	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/yson"
)

// isYSON recognizes a format such as "<format=text>yson", or a media type. Any other is JSON.
func isYSON(format string) bool { return strings.Contains(format, "yson") }

func decode(text, format string) (yson.Value, error) {
	switch {
	case text == "":
		return yson.Entity{}, nil
	case isYSON(format):
		return yson.Parse(text)
	}
	var decoded any
	err := json.Unmarshal([]byte(text), &decoded)
	return fromJSON(decoded), err
}

func encode(v yson.Value, format string) ([]byte, error) {
	if !isYSON(format) {
		return json.Marshal(toJSON(v))
	}
	text, err := yson.Format(v)
	return []byte(text), err
}

func fromJSON(v any) yson.Value {
	switch v := v.(type) {
	case map[string]any:
		m := yson.Map{}
		for key, value := range v {
			m[key] = fromJSON(value)
		}
		return m
	case []any:
		list := yson.List{}
		for _, item := range v {
			list = append(list, fromJSON(item))
		}
		return list
	case string:
		return yson.String(v)
	case float64:
		return yson.Double(v)
	case bool:
		return yson.Bool(v)
	default:
		return yson.Entity{}
	}
}

func toJSON(v yson.Value) any {
	switch v := v.(type) {
	case yson.Map:
		m := map[string]any{}
		for key, value := range v {
			m[key] = toJSON(value)
		}
		return m
	case yson.List:
		list := []any{}
		for _, item := range v {
			list = append(list, toJSON(item))
		}
		return list
	case yson.Attributed:
		return toJSON(yson.Map{"$attributes": v.Attributes, "$value": v.Value})
	case yson.Entity:
		return nil
	default:
		return v
	}
}
