package manifest

import (
	"math"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

const (
	maxDepth = 100
	// maxValues counts what an alias stands for each time that it is used.
	maxValues = 500_000
	// bytesPerValue is how much of a long string counts as one value.
	bytesPerValue = 64
	maxKey        = 64
	mergeTag      = "!!merge"
)

// booleans are those of YAML 1.1, which kubectl reads.
var booleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

func tooDeep(line int) *Error {
	return fault(line, "this is nested more than %d levels deep", maxDepth)
}

func tooMany(line int) *Error {
	return fault(line, "the file holds more than %d values, with its aliases spelt out; split it up", maxValues)
}

// converter turns nodes into what decoding kubectl's JSON for them would give.
type converter struct{ budget int }

func (c *converter) value(node *yaml.Node, depth int) (any, *Error) {
	if c.budget -= 1 + len(node.Value)/bytesPerValue; c.budget < 0 {
		return nil, tooMany(node.Line)
	}
	if depth > maxDepth {
		return nil, tooDeep(node.Line)
	}
	switch node.Kind {
	case yaml.AliasNode:
		return c.value(node.Alias, depth+1)
	case yaml.MappingNode:
		return c.mapping(node, depth)
	case yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			var bad *Error
			if items[i], bad = c.value(item, depth+1); bad != nil {
				return nil, bad
			}
		}
		return items, nil
	default:
		return scalar(node)
	}
}

func (c *converter) mapping(node *yaml.Node, depth int) (any, *Error) {
	fields, lines := map[string]any{}, map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := resolved(pair[0])
		if key.Kind != yaml.ScalarNode {
			return nil, fault(key.Line, "a key must be a word; if this is a template, render it first")
		}
		value, bad := c.value(pair[1], depth+1)
		if bad != nil {
			return nil, bad
		}
		if key.Tag == mergeTag {
			if !merge(fields, value) {
				return nil, fault(key.Line, "<< takes a map, or a list of maps")
			}
			continue
		}
		if first, twice := lines[key.Value]; twice {
			hint := ""
			if depth == 0 && (key.Value == "apiVersion" || key.Value == "kind") {
				hint = "; put a line with --- between two objects"
			}
			return nil, fault(key.Line, "duplicate key %q, which line %d has already%s", text.Line(key.Value, maxKey), first, hint)
		}
		fields[key.Value], lines[key.Value] = value, key.Line
	}
	return fields, nil
}

// merge adds the keys that fields lacks, and reports whether from is fit for that.
func merge(fields map[string]any, from any) bool {
	switch from := from.(type) {
	case map[string]any:
		for key, value := range from {
			if _, set := fields[key]; !set {
				fields[key] = value
			}
		}
		return true
	case []any:
		return !slices.ContainsFunc(from, func(item any) bool { return !merge(fields, item) })
	default:
		return false
	}
}

func scalar(node *yaml.Node) (any, *Error) {
	if truth, ok := booleans[node.Value]; ok && node.Style == 0 {
		return truth, nil
	}
	if tag := node.ShortTag(); tag == "!!str" || tag == "!!timestamp" {
		return node.Value, nil
	}
	var value any
	if node.Decode(&value) != nil {
		return nil, fault(node.Line, "the value doesn't fit its tag")
	}
	switch number := value.(type) {
	case int:
		return int64(number), nil
	case uint64:
		return float64(number), nil
	case float64:
		if math.IsInf(number, 0) || math.IsNaN(number) {
			return nil, fault(node.Line, "Kubernetes has no such number; quote it if it is text")
		}
		if number == math.Trunc(number) && math.Abs(number) < 1<<53 {
			return int64(number), nil
		}
	}
	return value, nil
}

func resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// entry finds a map's key, or a list's index. The converter has refused nodes that contain themselves.
func entry(node *yaml.Node, name string) (key, value *yaml.Node) {
	node = resolved(node)
	if i, err := strconv.Atoi(name); node.Kind == yaml.SequenceNode && err == nil && i >= 0 && i < len(node.Content) {
		return node.Content[i], node.Content[i]
	}
	if node.Kind != yaml.MappingNode {
		return nil, nil
	}
	var merged []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		switch from := resolved(pair[1]); {
		case pair[0].Tag == mergeTag && from.Kind == yaml.SequenceNode:
			merged = append(merged, from.Content...)
		case pair[0].Tag == mergeTag:
			merged = append(merged, from)
		case resolved(pair[0]).Value == name:
			return pair[0], pair[1]
		}
	}
	for _, from := range merged {
		if key, value = entry(from, name); key != nil {
			break
		}
	}
	return key, value
}
