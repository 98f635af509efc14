package manifest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// lookahead is the buffer size that kubectl gives its decoder.
const lookahead = 4096

// parser reads one file. Every value comes from kubectl's decoder. That decoder drops lines and comments,
// and expands aliases of any size, so the parser also keeps a YAML syntax tree of each document.
type parser struct {
	// budget is how many more values the file may contain.
	budget    int
	documents []*Document
	// comments are from outside any document, and go above the next object.
	comments []string
}

func parse(from io.Reader) ([]*Document, *Error) {
	data, err := io.ReadAll(io.LimitReader(from, maxBytes+1))
	switch {
	case err != nil:
		return nil, errorAt(0, "%v", err)
	case len(data) > maxBytes:
		return nil, errorAt(0, "it is larger than %d MiB; split it up", maxBytes>>20)
	}
	// Without the validator, invalid bytes would silently become U+FFFD.
	source, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), data)
	if err != nil {
		return nil, errorAt(1+countLines(source), "this line isn't UTF-8; save the file as UTF-8")
	}
	if fileErr := checkDensity(source); fileErr != nil {
		return nil, fileErr
	}

	p := parser{budget: maxValues}
	if fileErr := p.parseSections(source); fileErr != nil {
		return nil, fileErr
	}
	if n := len(p.documents); n > 0 {
		p.documents[n-1].below = joinComments(append([]string{p.documents[n-1].below}, p.comments...))
	}
	return p.documents, nil
}

// parseSections splits a file at its --- lines.
func (p *parser) parseSections(source []byte) *Error {
	// With a buffer for the whole file, the reader can't lose a last line that fills its buffer.
	sections := utilyaml.NewYAMLReader(bufio.NewReaderSize(bytes.NewReader(source), len(source)+1))
	for unread, line := source, 1; ; {
		section, err := sections.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return explainSeparator(source)
		}
		first := len(p.documents)
		if fileErr := p.parseSection(section, line); fileErr != nil {
			return fileErr
		}
		if len(p.documents) == first {
			p.keepComments(section)
		}
		// The reader drops the separator that ends a section.
		var separator []byte
		for range countLines(section) + 1 {
			separator, unread, _ = bytes.Cut(unread, []byte("\n"))
			line++
		}
		p.keepComments(separator)
	}
}

var looseComment = regexp.MustCompile(`(?m)^(?:--- *)?(#[^\r\n]*)`)

// keepComments saves the comments that no syntax tree has: on a separator, or in a section with no object, such as a licence.
func (p *parser) keepComments(text []byte) {
	for _, match := range looseComment.FindAllSubmatch(text, -1) {
		p.comments = append(p.comments, string(match[1]))
	}
}

func joinComments(comments []string) string { return strings.TrimSpace(strings.Join(comments, "\n")) }

// parseSection reads the text between two --- lines: one YAML document, or JSON values in a row.
func (p *parser) parseSection(section []byte, firstLine int) *Error {
	decoder := utilyaml.NewYAMLOrJSONDecoder(bytes.NewReader(section), lookahead)
	for rest, line := section, firstLine; len(bytes.TrimSpace(rest)) > 0; {
		// 1. Check the limits before the decoder expands any alias.
		root, syntaxErr := parseTree(rest, line)
		budget, fileErr := checkTree(root, p.budget)
		if fileErr != nil {
			return fileErr
		}

		// 2. Decode the next value.
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			if fileErr := explainJSON(section, firstLine, err); fileErr != nil {
				return fileErr
			}
			return explainYAML(rest, line, syntaxErr, err)
		}

		// 3. Step past the value's text. The decoder returns a JSON value as it was written.
		after, verbatim := bytes.CutPrefix(bytes.TrimLeft(rest, " \t\r\n"), raw)
		switch {
		case verbatim && len(raw) > 0:
			written := rest[:len(rest)-len(after)]
			root, _ = parseTree(bytes.ReplaceAll(jsonString.ReplaceAllFunc(written, requote), []byte("\t"), []byte(" ")), line)
			if budget, fileErr = checkTree(root, p.budget); fileErr != nil {
				return fileErr
			}
			rest, line = after, line+countLines(written)
		case syntaxErr != nil:
			// The decoder silently ignores whatever follows a section's first YAML document.
			return explainYAML(rest, line, syntaxErr, nil)
		default:
			rest = nil
		}

		// 4. Collect the value's objects.
		p.budget = budget
		if fileErr := p.addValue(raw, root); fileErr != nil {
			return fileErr
		}
	}
	return nil
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// requote rewrites a JSON string for the YAML parser, which knows neither \/ nor surrogate pairs.
func requote(quoted []byte) []byte {
	var s string
	_ = json.Unmarshal(quoted, &s) // The decoder has accepted it.
	return strconv.AppendQuote(nil, s)
}

func (p *parser) addValue(raw json.RawMessage, root *yaml.Node) *Error {
	if len(raw) == 0 {
		return nil
	}
	// kubectl encodes an object again to send it, so JSON's 3.0 reaches an API server as the integer 3.
	var value any
	err := utiljson.Unmarshal(raw, &value)
	if err == nil {
		raw, _ = json.Marshal(value)
		err = utiljson.Unmarshal(raw, &value)
	}
	if err != nil {
		return errorAt(root.Line, "this document has a number that is too large; quote it if it is text")
	}
	first := len(p.documents)
	fileErr := p.addObjects(value, root.Content[0])
	if added := p.documents[first:]; len(added) == 1 {
		d := added[0]
		if d.above, d.below = root.HeadComment, root.FootComment; d.above != "" {
			d.above, d.node.HeadComment = joinComments([]string{d.node.HeadComment, d.above}), ""
		}
	}
	return fileErr
}

// addObjects adds the objects in a value: none, one, or the items of a list.
func (p *parser) addObjects(value any, node *yaml.Node) *Error {
	switch value := value.(type) {
	case nil:
		return nil
	case []any:
		for i, item := range value {
			if fileErr := p.addObjects(item, child(node, strconv.Itoa(i))); fileErr != nil {
				return fileErr
			}
		}
		return nil
	case map[string]any:
		object := &unstructured.Unstructured{Object: value}
		if items, ok := value["items"]; ok && strings.HasSuffix(object.GetKind(), "List") {
			setItemTypes(object)
			return p.addObjects(items, child(node, "items"))
		}
		if len(value) == 0 {
			return nil
		}
		d := &Document{Object: object, node: resolved(node)}
		d.node.HeadComment = joinComments(append(p.comments, d.node.HeadComment))
		p.documents, p.comments = append(p.documents, d), nil
		return d.checkIdentity()
	default:
		return errorAt(node.Line, "this is plain text, not a Kubernetes object with an apiVersion and a kind")
	}
}

// setItemTypes completes a typed list such as a ConfigMapList, whose items an API server prints without a type.
func setItemTypes(list *unstructured.Unstructured) {
	items, _ := list.Object["items"].([]any)
	for _, item := range items {
		if fields, _ := item.(map[string]any); len(fields) > 0 && fields["kind"] == nil && fields["apiVersion"] == nil {
			fields["apiVersion"], fields["kind"] = list.GetAPIVersion(), strings.TrimSuffix(list.GetKind(), "List")
		}
	}
}

func countLines(text []byte) int { return bytes.Count(text, []byte("\n")) }
