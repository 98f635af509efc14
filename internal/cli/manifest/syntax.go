package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// The libraries' errors often lack a line, name the wrong one, or quote a value. This file rewords them.

var (
	badSeparator  = regexp.MustCompile(`(?m)^---[^\S\n]*[^\s#]|\z`)
	yamlError     = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	tabIndent     = regexp.MustCompile(`^[ -]*\t`)
	oddSpace      = regexp.MustCompile(`^[ -]*([\w./-]+:?)?[\x{a0}\x{2000}-\x{200b}\x{3000}]`)
)

func explainSeparator(source []byte) *Error {
	line := 1 + countLines(source[:badSeparator.FindIndex(source)[0]])
	return errorAt(line, "only a comment may follow --- on its line, and lines must end with LF or CRLF")
}

// explainJSON is nil unless the decoder failed in JSON. An error before the first quote is about YAML's {key: value}.
func explainJSON(section []byte, firstLine int, err error) *Error {
	if wrapped, ok := errors.AsType[utilyaml.JSONSyntaxError](err); ok {
		err = wrapped.Err
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errorAt(firstLine+countLines(bytes.TrimRight(section, "\n")), "the JSON ends before its brackets are closed")
	}
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	if !ok {
		return nil
	}
	before := section[:min(max(int(syntax.Offset)-1, 0), len(section))]
	switch line := firstLine + countLines(before); {
	case !bytes.Contains(before, []byte(`"`)):
		return nil
	case strings.Contains(err.Error(), "max depth"):
		return tooDeep(line)
	default:
		return errorAt(line, "invalid JSON: %v", err)
	}
}

// explainYAML rewords syntaxErr, from parseTree. If there is none, only the decoder failed, with decodeErr.
func explainYAML(source []byte, firstLine int, syntaxErr, decodeErr error) *Error {
	switch {
	case syntaxErr == nil && strings.Contains(decodeErr.Error(), "excessive aliasing"):
		return errorAt(firstLine, "this document is almost all aliases, which kubectl refuses")
	case syntaxErr == nil:
		return errorAt(firstLine, `kubectl can't read this document; "kubectl apply --dry-run=client" gives the details`)
	}
	parts := yamlError.FindStringSubmatch(syntaxErr.Error())
	reported, _ := strconv.Atoi(parts[1])
	cause := parts[2]
	if anchor := unknownAnchor.FindStringSubmatch(cause); anchor != nil {
		before, _, _ := bytes.Cut(source, []byte("*"+anchor[1]))
		return errorAt(firstLine+countLines(before), "a value starts with *, and no anchor has that name; quote it, or define the anchor above, in the same document")
	}
	if strings.Contains(cause, "max depth") {
		return tooDeep(firstLine + max(reported-1, 0))
	}

	// The parser often names the line of the enclosing block. Find the first line from there that causes the same error.
	lines := slices.Collect(strings.Lines(string(source)))
	at := sort.Search(len(lines)-1, func(i int) bool {
		_, err := parseTree([]byte(strings.Join(lines[:i+1], "")), 1)
		return i+1 >= reported && err != nil && err.Error() == syntaxErr.Error()
	})
	// A key with a special space fails only on the next line.
	from := max(0, at-1)
	odd := slices.IndexFunc(lines[from:at+1], oddSpace.MatchString)
	switch text := lines[at]; {
	case strings.Contains(cause, "control characters"):
		cause = "this line has a control character; if the file is text, save it as UTF-8, or as UTF-16 with a byte-order mark"
	case strings.Contains(cause, "escape"):
		cause = "YAML has no such escape; use single quotes, or for a JSON array, a List"
	case strings.HasPrefix(text, "%"):
		cause = "kubectl takes no directive such as %YAML; remove this line"
	case strings.Contains(cause, "<document start>"):
		cause = "this follows the end of a document; put a line with --- between two objects"
	case slices.ContainsFunc(lines[max(from, 1):at+1], func(l string) bool { return strings.HasPrefix(l, "\ufeff") }):
		cause = "a byte-order mark is in the middle of the file, as when files are joined; give each file with its own -f"
	case tabIndent.MatchString(text):
		cause = "this line is indented with a tab; YAML takes only spaces"
	case strings.HasPrefix(text, "```"):
		cause = "this is a Markdown fence; keep only what is between the fences"
	case odd >= 0:
		at, cause = from+odd, "this line has a special space, as pasted from a web page; retype its spaces"
	case slices.ContainsFunc(lines[:at+1], func(l string) bool { return strings.HasPrefix(strings.TrimSpace(l), "//") }):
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
	return errorAt(firstLine+at, "%s", cause)
}
