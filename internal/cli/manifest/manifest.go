// Package manifest reads Kubernetes manifests as kubectl does, and knows the line of every field.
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

// Stdin is the path that stands for standard input.
const Stdin = "-"

var extensions = []string{".yaml", ".yml", ".json"}

// Document is one object of a file.
type Document struct {
	File   string
	Object *unstructured.Unstructured

	node *yaml.Node
	// above and below are comments that belong to no field.
	above, below string
}

// Error is an error in a file.
type Error struct {
	File string
	// Line is 0 if the error has no line.
	Line  int
	Cause string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.File + ": " + e.Cause
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Cause)
}

// errorAt leaves the file's name for Parse to fill in.
func errorAt(line int, format string, args ...any) *Error {
	return &Error{Line: line, Cause: fmt.Sprintf(format, args...)}
}

// Read reads each path in turn: a file, a folder of manifests, or Stdin. It fails if it finds no object.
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
		// Hidden files belong to editors, macOS and CI. A kustomization isn't an object.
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

// Parse reads YAML or JSON, flattens lists, and checks each object's type and name. An error is an *Error.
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

// String names the object: "Runner ci".
func (d *Document) String() string { return d.Object.GetKind() + " " + d.Object.GetName() }

// Errorf returns an error that names the object, and the file and line of one of its fields.
func (d *Document) Errorf(field, format string, args ...any) *Error {
	return &Error{File: d.File, Line: d.lineOf(field), Cause: strings.TrimSpace(d.String()) + ": " + fmt.Sprintf(format, args...)}
}

// Place gives the file and line of a field such as "spec.env[0].name". For an absent field, it gives the nearest parent's.
func (d *Document) Place(field string) string { return fmt.Sprintf("%s:%d", d.File, d.lineOf(field)) }

// fieldStep matches the first step of a path. A key in brackets may contain dots: spec.objects[deployment.apps/web].
var fieldStep = regexp.MustCompile(`^(?:\[([^\]]*)\]|([^.\[]+))\.?`)

func (d *Document) lineOf(field string) int {
	node, line := d.node, d.node.Line
	for field = strings.TrimPrefix(field, "."); field != ""; {
		// The last key may contain dots without brackets: metadata.labels.example.com/team.
		if key, _ := entry(node, field); key != nil {
			return key.Line
		}
		step := fieldStep.FindStringSubmatch(field)
		if step == nil {
			break
		}
		key, value := entry(node, step[1]+step[2])
		if key == nil {
			break
		}
		node, line, field = value, key.Line, field[len(step[0]):]
	}
	return line
}
