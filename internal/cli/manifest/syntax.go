package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parseNodes returns a node for each document.
func parseNodes(source string) ([]*yaml.Node, *Error) {
	if bad := checkDensity(source); bad != nil {
		return nil, bad
	}
	var jsonFault *Error
	if looksLikeJSON.MatchString(source) {
		// YAML's parser knows neither JSON's surrogate pairs nor its streams of objects.
		roots, bad := parseJSON(source)
		if jsonFault = bad; bad == nil {
			return roots, nil
		}
	}
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(source)); ; {
		var root yaml.Node
		switch err := decoder.Decode(&root); {
		case errors.Is(err, io.EOF):
			return roots, nil
		case err != nil && jsonFault != nil:
			return nil, jsonFault
		case err != nil:
			return nil, explain(source, err)
		case len(root.Content) > 0:
			roots = append(roots, &root)
		}
	}
}

// checkDensity refuses, before a parser spends gigabytes on it, a file that is all punctuation.
func checkDensity(source string) *Error {
	marks := 0
	for _, mark := range []string{",", ": ", ":\n", "- ", "-\n", "[", "{", "? "} {
		marks += strings.Count(source, mark)
	}
	if marks > maxValues {
		return tooMany(0)
	}
	return nil
}

var (
	looksLikeJSON = regexp.MustCompile(`^\s*(\[\s*)*\{\s*"`)
	yamlError     = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	tabIndent     = regexp.MustCompile(`^[ -]*\t`)
	oddSpace      = regexp.MustCompile(`^[ -]*([\w./-]+:?)?[\x{a0}\x{2000}-\x{200b}\x{3000}]`)
)

// explain rewords the parser's errors, whose line is often that of the enclosing block.
func explain(source string, err error) *Error {
	parts := yamlError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	cause := parts[2]
	if anchor := unknownAnchor.FindStringSubmatch(cause); anchor != nil {
		return fault(lineAt(source, max(0, strings.Index(source, "*"+anchor[1]))), "a value starts with *, and no anchor has that name; quote it, or define the anchor above")
	}
	if strings.Contains(cause, "max depth") {
		return tooDeep(line)
	}
	lines := strings.SplitAfter(source, "\n")
	line = firstFailing(lines, line, err.Error())
	// A key that such a space has spoilt fails only on the next line.
	from := max(0, line-2)
	odd := slices.IndexFunc(lines[from:line], oddSpace.MatchString)
	switch text := lines[line-1]; {
	case tabIndent.MatchString(text):
		cause = "this line is indented with a tab; YAML takes only spaces"
	case strings.HasPrefix(text, "```"):
		cause = "this is a Markdown fence; keep only what is between the fences"
	case odd >= 0:
		line, cause = from+odd+1, "this line has a special space, as pasted from a web page; retype its spaces"
	case slices.ContainsFunc(lines[:line], func(l string) bool { return strings.HasPrefix(strings.TrimSpace(l), "//") }):
		cause = "// doesn't start a comment in JSON or YAML; remove those lines"
	case strings.Contains(text, "{{"):
		cause = "this looks like a template; render it first"
	case strings.Contains(cause, "mapping values are not allowed"):
		cause = `unexpected ":"; check the indentation here and above, and quote any value that contains ": "`
	case strings.Contains(cause, "did not find expected key"), strings.Contains(cause, "expected '-' indicator"):
		cause = "this doesn't fit the block above it; check the indentation and the quotes"
	case strings.Contains(cause, "unexpected end of stream"):
		cause = "a quote is never closed"
	}
	return fault(line, "%s", cause)
}

// firstFailing finds the line at fault: the first, from the one that the parser names, with which
// the file fails in the same way.
func firstFailing(lines []string, from int, message string) int {
	low, high := min(max(from, 1), len(lines)), len(lines)
	for low < high {
		middle := (low + high) / 2
		decoder := yaml.NewDecoder(strings.NewReader(strings.Join(lines[:middle], "")))
		var err error
		for err == nil {
			err = decoder.Decode(&yaml.Node{})
		}
		if err.Error() == message {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low
}

// jsonParser makes the nodes that YAML's parser would, without styles, so that they print as YAML.
type jsonParser struct {
	*json.Decoder
	source string
	// line is that of offset.
	offset, line int
}

func parseJSON(source string) ([]*yaml.Node, *Error) {
	p := &jsonParser{Decoder: json.NewDecoder(strings.NewReader(source)), source: source, line: 1}
	p.UseNumber()
	var roots []*yaml.Node
	for strings.TrimSpace(source[p.InputOffset():]) != "" {
		node, bad := p.node(0)
		if bad != nil {
			return nil, bad
		}
		roots = append(roots, &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{node}})
	}
	return roots, nil
}

func (p *jsonParser) token() (json.Token, *Error) {
	token, err := p.Token()
	offset := int(p.InputOffset())
	p.offset, p.line = offset, p.line+strings.Count(p.source[p.offset:offset], "\n")
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, fault(p.line, "the JSON ends before its brackets are closed")
	case err != nil:
		return nil, fault(p.line, "invalid JSON: %v", err)
	}
	return token, nil
}

func (p *jsonParser) node(depth int) (*yaml.Node, *Error) {
	token, bad := p.token()
	if bad != nil {
		return nil, bad
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line}
	switch token := token.(type) {
	case nil:
		node.Value = "null"
	case string:
		node.SetString(token)
		if _, ambiguous := booleans[token]; ambiguous || token == "<<" {
			node.Style = yaml.DoubleQuotedStyle
		}
	case json.Delim:
		if node.Kind = yaml.MappingNode; token == '[' {
			node.Kind = yaml.SequenceNode
		}
		if depth == maxDepth {
			return nil, tooDeep(p.line)
		}
		for p.More() {
			child, bad := p.node(depth + 1)
			if bad != nil {
				return nil, bad
			}
			node.Content = append(node.Content, child)
		}
		_, bad = p.token()
	default:
		node.Value = fmt.Sprint(token)
	}
	return node, bad
}
