// Package manifest reads Kubernetes manifests as people save them, and knows the line of every field.
// Its errors quote keys but never values, which may be a Secret's.
package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	// Stdin is the path that stands for standard input.
	Stdin = "-"

	maxBytes = 16 << 20
)

var extensions = []string{".yaml", ".yml", ".json"}

// Document is one object of a file.
type Document struct {
	File   string
	Object *unstructured.Unstructured

	node *yaml.Node
	// above and below are comments that belong to no field.
	above, below string
}

// Error is a fault in a file.
type Error struct {
	File string
	// Line is 0 if the fault has none.
	Line  int
	Cause string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.File + ": " + e.Cause
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Cause)
}

// fault leaves the file's name to Parse.
func fault(line int, format string, args ...any) *Error {
	return &Error{Line: line, Cause: fmt.Sprintf(format, args...)}
}

// Read reads files, the manifests in folders, and Stdin, in that order of paths. It fails if they
// hold no object.
func Read(paths []string, recursive bool, stdin io.Reader) ([]*Document, error) {
	var all []*Document
	for _, path := range paths {
		files, err := expand(path, recursive)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			documents, err := readFile(file, stdin)
			if err != nil {
				return nil, err
			}
			all = append(all, documents...)
		}
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("found no object in %s", strings.Join(paths, ", "))
	}
	return all, nil
}

func expand(path string, recursive bool) (files []string, err error) {
	if strings.Contains(path, "://") {
		return nil, &Error{File: path, Cause: "URLs aren't fetched; download it, or pipe it to -f -"}
	}
	if info, err := os.Stat(path); path == Stdin || err != nil || !info.IsDir() {
		return []string{path}, nil
	}
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		// Hidden files are those of editors, macOS and CI. A kustomization isn't an object.
		switch base := strings.ToLower(filepath.Base(name)); {
		case err != nil || name == ".":
			return err
		case entry.IsDir() && (!recursive || strings.HasPrefix(base, ".")):
			return fs.SkipDir
		case entry.IsDir(), strings.HasPrefix(base, "."), strings.HasPrefix(base, "kustomization."):
		case slices.Contains(extensions, filepath.Ext(base)):
			files = append(files, filepath.Join(path, name))
		}
		return nil
	})
	if err == nil && len(files) == 0 {
		err = &Error{File: path, Cause: "the folder has no .yaml, .yml or .json file; -R looks in subfolders too"}
	}
	return files, err
}

func readFile(path string, stdin io.Reader) ([]*Document, error) {
	if path == Stdin {
		return Parse("stdin", stdin)
	}
	file, err := os.Open(path)
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, &Error{File: path, Cause: cause.Err.Error()}
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	return Parse(path, file)
}

// Parse reads YAML or JSON, and takes lists apart. An error is an *Error.
func Parse(name string, from io.Reader) ([]*Document, error) {
	documents, err := parse(from)
	if err != nil {
		err.File = name
		return nil, err
	}
	for _, d := range documents {
		d.File = name
	}
	return documents, nil
}

func parse(from io.Reader) ([]*Document, *Error) {
	data, err := io.ReadAll(io.LimitReader(from, maxBytes+1))
	switch {
	case err != nil:
		return nil, fault(0, "%v", err)
	case len(data) > maxBytes:
		return nil, fault(0, "it is larger than %d MiB; split it up", maxBytes>>20)
	}
	source, bad := decodeText(data)
	if bad != nil {
		return nil, bad
	}
	roots, bad := parseNodes(source)
	if bad != nil {
		return nil, bad
	}
	var all []*Document
	c := converter{budget: maxValues}
	for _, root := range roots {
		node := root.Content[0]
		value, bad := c.value(node, 0)
		if bad != nil {
			return nil, bad
		}
		documents, bad := split(node, value)
		if bad != nil {
			return nil, bad
		}
		if len(documents) == 1 {
			documents[0].above, documents[0].below = root.HeadComment, root.FootComment
		}
		all = append(all, documents...)
	}
	return all, nil
}

// split returns the objects in a value: none, one, or those of a list.
func split(node *yaml.Node, value any) (documents []*Document, bad *Error) {
	node = resolved(node)
	switch value := value.(type) {
	case nil:
		return nil, nil
	case []any:
		for i, item := range value {
			inner, bad := split(node.Content[i], item)
			if bad != nil {
				return nil, bad
			}
			documents = append(documents, inner...)
		}
		return documents, nil
	case map[string]any:
		object := &unstructured.Unstructured{Object: value}
		if _, items := entry(node, "items"); items != nil && strings.HasSuffix(object.GetKind(), "List") {
			return split(items, value["items"])
		}
		if len(value) == 0 {
			return nil, nil
		}
		d := &Document{Object: object, node: node}
		return []*Document{d}, d.checkType()
	default:
		return nil, fault(node.Line, "this is plain text, not a Kubernetes object with an apiVersion and a kind")
	}
}

var (
	apiVersionForm = regexp.MustCompile(`^([a-z0-9][-a-z0-9.]*/)?[a-z][-a-z0-9]*$`)
	kindForm       = regexp.MustCompile(`^[A-Z][-A-Za-z0-9]*$`)
)

// checkType refuses a type that no cluster has, so that a slip in one can't make an object pass for someone else's.
func (d *Document) checkType() *Error {
	switch version, kind := d.Object.GetAPIVersion(), d.Object.GetKind(); {
	case version == "":
		return fault(d.node.Line, "this document has no apiVersion, so it isn't a Kubernetes object")
	case kind == "":
		return fault(d.node.Line, "this document has no kind, so it isn't a Kubernetes object")
	case !apiVersionForm.MatchString(version):
		return fault(d.lineOf("apiVersion"), "apiVersion must be a group and a version in lower case, as in apps/v1")
	case !kindForm.MatchString(kind):
		return fault(d.lineOf("kind"), "kind must be one word with a capital, as in ConfigMap")
	}
	return nil
}

// String names the object: "Runner ci".
func (d *Document) String() string { return d.Object.GetKind() + " " + d.Object.GetName() }

// Errorf describes a fault at a field's Place.
func (d *Document) Errorf(field, format string, args ...any) *Error {
	return &Error{File: d.File, Line: d.lineOf(field), Cause: strings.TrimSpace(d.String()) + ": " + fmt.Sprintf(format, args...)}
}

// Place gives the file and line of a field such as "spec.env[0].name", or of as much of it as the file has.
func (d *Document) Place(field string) string { return fmt.Sprintf("%s:%d", d.File, d.lineOf(field)) }

// fieldStep takes a key in brackets whole, since it may have dots: spec.objects[deployment.apps/web].
var fieldStep = regexp.MustCompile(`\[[^\]]*\]|[^.\[]+`)

func (d *Document) lineOf(field string) int {
	node, line := d.node, d.node.Line
	for _, step := range fieldStep.FindAllString(field, -1) {
		key, value := entry(node, strings.Trim(step, "[]"))
		if key == nil {
			break
		}
		node, line = value, key.Line
	}
	return line
}
