package manifest

import (
	"bytes"
	"errors"
	"io"
	"math"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

const (
	maxBytes = 16 << 20
	maxDepth = 100
	// maxValues counts an alias's values each time that the alias is used.
	maxValues = 500_000
	// bytesPerValue is how much of a long string counts as one value.
	bytesPerValue = 64
	maxKey        = 64
	mergeTag      = "!!merge"
)

var errSecondDocument = errors.New("kubectl would ignore a second document here; separate documents with ---, and end lines with LF or CRLF")

// parseTree returns the syntax tree of the first document in source, which starts at firstLine of its file.
// The tree is empty if that document doesn't parse. Anything after the document is an error too.
func parseTree(source []byte, firstLine int) (*yaml.Node, error) {
	root := &yaml.Node{Line: 1, Content: []*yaml.Node{{Line: 1}}}
	decoder := yaml.NewDecoder(bytes.NewReader(source))
	err := decoder.Decode(root)
	if err == nil {
		if err = decoder.Decode(&yaml.Node{}); err == nil {
			err = errSecondDocument
		}
	}
	shiftLines(root, firstLine-1)
	if errors.Is(err, io.EOF) {
		return root, nil
	}
	return root, err
}

func shiftLines(node *yaml.Node, by int) {
	node.Line += by
	for _, child := range node.Content {
		shiftLines(child, by)
	}
}

func tooDeep(line int) *Error {
	return errorAt(line, "this is nested more than %d levels deep", maxDepth)
}

func tooMany(line int) *Error {
	return errorAt(line, "the file holds more than %d values, with its aliases spelt out; split it up", maxValues)
}

// checkDensity refuses a file that is all punctuation, before a parser spends gigabytes on it.
func checkDensity(source []byte) *Error {
	marks := 0
	for _, mark := range []string{",", ": ", ":\n", ":\r", "- ", "-\n", "-\r", "[", "{", "? "} {
		marks += bytes.Count(source, []byte(mark))
	}
	if marks > maxValues {
		return tooMany(0)
	}
	return nil
}

// checkTree enforces the limits, and returns what is left of budget. It also finds duplicate keys, which kubectl's
// decoder would silently drop, and the errors that the decoder would report without a line or with a value.
func checkTree(root *yaml.Node, budget int) (int, *Error) {
	var visit func(node *yaml.Node, depth int) *Error
	visit = func(node *yaml.Node, depth int) *Error {
		if budget -= 1 + len(node.Value)/bytesPerValue; budget < 0 {
			return tooMany(node.Line)
		}
		switch {
		case depth > maxDepth:
			return tooDeep(node.Line)
		case node.Kind == yaml.AliasNode:
			return visit(node.Alias, depth+1)
		case node.Kind == yaml.ScalarNode:
			return checkScalar(node)
		case node.Kind == yaml.MappingNode:
			if fileErr := checkKeys(node, depth); fileErr != nil {
				return fileErr
			}
		}
		for i, child := range node.Content {
			if isKey := node.Kind == yaml.MappingNode && i%2 == 0; isKey {
				budget -= len(resolved(child).Value) / bytesPerValue
			} else if fileErr := visit(child, depth+1); fileErr != nil {
				return fileErr
			}
		}
		return nil
	}
	fileErr := visit(root.Content[0], 0)
	return budget, fileErr
}

func checkKeys(mapping *yaml.Node, depth int) *Error {
	lines := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key := resolved(pair[0])
		switch first, duplicate := lines[key.Value]; {
		case key.Kind != yaml.ScalarNode || key.Tag == "!!null":
			return errorAt(key.Line, "a key must be a word; if this is a template, render it first")
		case key.Tag == mergeTag:
			if slices.ContainsFunc(mergeSources(pair[1]), func(source *yaml.Node) bool { return resolved(source).Kind != yaml.MappingNode }) {
				return errorAt(key.Line, "<< takes a map, or a list of maps")
			}
		case duplicate && depth == 0 && (key.Value == "apiVersion" || key.Value == "kind"):
			return errorAt(key.Line, "duplicate key %q, which line %d has already; put a line with --- between two objects", key.Value, first)
		case duplicate:
			return errorAt(key.Line, "duplicate key %q, which line %d has already", text.Line(key.Value, maxKey), first)
		default:
			lines[key.Value] = key.Line
		}
	}
	return nil
}

func checkScalar(node *yaml.Node) *Error {
	var value any
	if node.Tag != "!!str" && node.Decode(&value) != nil {
		return errorAt(node.Line, "the value doesn't fit its tag")
	}
	if number, ok := value.(float64); ok && (math.IsInf(number, 0) || math.IsNaN(number)) {
		return errorAt(node.Line, "Kubernetes has no such number; quote it if it is text")
	}
	return nil
}

func resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// mergeSources returns the maps in the value of a << key.
func mergeSources(value *yaml.Node) []*yaml.Node {
	if value.Kind == yaml.SequenceNode {
		return value.Content
	}
	return []*yaml.Node{value}
}

// entry finds a map's key, or a list's index. checkTree has refused nodes that contain themselves.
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
		if pair[0].Tag == mergeTag {
			merged = append(merged, mergeSources(pair[1])...)
		} else if resolved(pair[0]).Value == name {
			return pair[0], pair[1]
		}
	}
	for _, source := range merged {
		if key, value = entry(source, name); key != nil {
			break
		}
	}
	return key, value
}

// child is entry's value, or an empty node on the parent's line.
func child(parent *yaml.Node, name string) *yaml.Node {
	if _, value := entry(parent, name); value != nil {
		return value
	}
	return &yaml.Node{Line: parent.Line}
}
