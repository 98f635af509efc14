package manifest_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
)

const (
	head  = "apiVersion: flotilla.dev/v1alpha1\nkind: Runner\nmetadata:\n  name: ci\n"
	clean = head + `spec:
  image: example.com/runner:1
  replicas: 3
  args:
    - "yes"
    - |
      café 🚢
      two
`
	asJSON = `{
	"apiVersion": "flotilla.dev\/v1alpha1", "kind": "Runner", "metadata": {"name": "ci"},
	"spec": {"image": "example.com/runner:1", "replicas": 3.0, "args": ["yes", "caf\u00e9 \ud83d\udea2\ntwo\n"]}
}`
)

func parse(t *testing.T, source string) []*manifest.Document {
	t.Helper()
	documents, err := manifest.Parse("f", strings.NewReader(source))
	if err != nil {
		t.Fatal(err)
	}
	return documents
}

// asKubectl decodes with the library that kubectl uses.
func asKubectl(t *testing.T, source string) (object map[string]any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(source), &object); err != nil {
		t.Fatal(err)
	}
	return object
}

var crlf = strings.ReplaceAll(clean, "\n", "\r\n")

func encoded(e encoding.Encoding) string {
	s, _ := e.NewEncoder().String(crlf)
	return s
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	exported := strings.Replace(clean, "  name: ci\n", `  name: ci
  uid: 3f2a
  resourceVersion: "7"
  creationTimestamp: 2026-01-01T00:00:00Z
  finalizers: [flotilla.dev/cleanup]
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: "{}"
`, 1) + "status: {replicas: 3}\n"
	for name, source := range map[string]string{
		"clean":                  clean,
		"CRLF":                   crlf,
		"CR":                     strings.ReplaceAll(clean, "\n", "\r"),
		"byte-order mark":        "\ufeff" + clean,
		"joined with cat":        "\ufeff# one\r\n---\r\n\ufeff" + crlf,
		"UTF-16":                 encoded(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"UTF-16, big-endian":     encoded(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
		"empty documents":        "---\n---\n# nothing\n---\n{}\n--- # here\n" + clean + "...\n---\nnull\n",
		"anchors":                head + "status: {a: &a {replicas: 1, image: example.com/runner:1}}\n" + strings.Replace(clean[len(head):], "image: example.com/runner:1", "<<: *a", 1),
		"JSON":                   asJSON,
		"JSON after a separator": "# one\n---\n" + asJSON + "\n---\n",
		"JSON of 4096 bytes":     fmt.Sprintf("%4096s", strings.Join(strings.Fields(asJSON), " ")),
		"typed list":             `{"apiVersion": "flotilla.dev/v1alpha1", "kind": "RunnerList", "items": [{` + strings.SplitAfter(asJSON, `"Runner",`)[1] + "]}",
		"JSON array":             "[" + strings.NewReplacer(`\/`, "/", `\ud83d\udea2`, "🚢").Replace(asJSON) + "]",
		"JSON stream":            `{"apiVersion": "v1", "kind": "List", "items": []}` + asJSON,
		"List":                   "apiVersion: v1\nkind: List\nitems:\n- " + strings.ReplaceAll(exported, "\n", "\n  "),
		"kubectl get":            exported,
	} {
		t.Run(name, func(t *testing.T) {
			documents := parse(t, source)
			if len(documents) != 1 {
				t.Fatalf("got %v", documents)
			}
			d := documents[0]
			d.Clean()
			written, err := d.YAML()
			if err != nil || d.Check() != nil {
				t.Fatal(err, d.Check())
			}
			want := asKubectl(t, clean)
			if diff := cmp.Diff(want, d.Object.Object) + cmp.Diff(want, asKubectl(t, string(written))); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestValuesMeanWhatTheyDoToKubectl(t *testing.T) {
	for _, value := range []string{
		"yes", "No", "off", "'on'", "y", "True", "~", "", "0755", "0o17", "0x1F", "1_000", "1e3", "1.10", "1e1.5", "08", "-0", "+1",
		"2026-01-01", "2026-01-01T00:00:00Z", "12:30", "100m", "!!str 1", "!!binary aGk=", "9223372036854775807",
		"{on: 1, 010: 2}", "{a: 1, <<: {a: 2}}", "{<<: [{a: 1}, {a: 2}]}",
	} {
		source := head + "x: " + value + "\n"
		if diff := cmp.Diff(asKubectl(t, source), parse(t, source)[0].Object.Object); diff != "" {
			t.Errorf("%s: %s", value, diff)
		}
	}
}

func TestErrorsNameFileLineAndCause(t *testing.T) {
	bomb := head + "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	const spec = head + "spec:\n  image: hunter2\n"
	for source, want := range map[string]string{
		spec + "\treplicas: 1\n": "f:7: this line is indented with a tab",
		spec + "  image: b\n":    `f:7: duplicate key "image", which line 6 has already`,
		spec + spec:              "f:7: duplicate key \"apiVersion\", which line 1 has already; put a line with ---",
		spec + "  port: 1\n  args: []\n replicas: 1\n":   "f:9: this doesn't fit the block above it",
		spec + "  port:\u00a01\n  replicas: 1\n":         "f:7: this line has a special space",
		spec + "  port: {{ .Values.port }}\n":            "f:7: a key must be a word; if this is a template",
		spec + "  port: *hunter2\n":                      "f:7: a value starts with *",
		spec + "  port: !!int hunter2\n":                 "f:7: the value doesn't fit its tag",
		spec + "  port: .nan\n":                          "f:7: Kubernetes has no such number",
		spec + "  # caf\xe9\n":                           "f:7: this line isn't UTF-8",
		"```yaml\n" + spec:                               "f:1: this is a Markdown fence",
		spec + "---\n" + spec + "  replcias: 1\n":        "f:14: Runner ci: unknown field spec.replcias; did you mean replicas?",
		spec + "  env:\n  - {name: a}\n  - Name: b\n":    "f:9: Runner ci: unknown field spec.env[1].Name; did you mean name?",
		spec + "  args: [no]\n":                          "f:7: Runner ci: spec.args[0] must be text, not true or false; put it in quotes",
		head + "  lables: {}\nspec: {image: a}":          "f:5: Runner ci: unknown field metadata.lables; did you mean labels?",
		head + "spec: {}":                                "f:5: Runner ci: spec.image is missing",
		strings.Replace(spec, "Runner", "Runer", 1):      "f:2: Runer ci: Flotilla has no such kind; did you mean Runner?",
		strings.Replace(spec, "flotilla", "Flotilla", 1): "f:1: apiVersion must be",
		"replicas: 3\n":                                  "f:1: this document has no apiVersion",
		"Error from server\n":                            "f:1: this is plain text",
		"{\"kind\": \"A\",\n\"kind\": \"B\"}":            `f:2: duplicate key "kind"`,
		"{\"kind\": \"A\",\n\"spec\": {":                 "f:2: the JSON ends before",
		bomb:                                             "values, with its aliases spelt out",
		head + "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("{*a : 1}, ", 40) + "]": "f:6: the file holds more than 500000 values",
		`{"apiVersion": "v1", "kind": "List", "items": []}` + "\n" + bomb:                                "values, with its aliases spelt out",
		encoded(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM))[:40]:                                "f:1: this line has a control character; if the file is text, save it as UTF-8",
		encoded(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)):                                  "save the file as UTF-8",
		encoded(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)):                                           "f:1: this line has a control character",
		"\ufeff" + spec + "  # caf\xe9\n":                                                                "f:7: this line isn't UTF-8",
		spec + "--- hunter2\n":                                                                           "f:7: only a comment may follow ---",
		"%YAML 1.1\n---\n" + spec:                                                                        "f:1: kubectl takes no directive",
		strings.ReplaceAll(spec+"---\n"+spec, "\n", "\r"):                                                "kubectl would ignore a second document",
		spec + "...\n" + spec:                                                                            "f:8: this follows the end of a document",
		"[" + asJSON + "]":                                                                               "f:2: YAML has no such escape",
		spec + "\ufeff---\n" + spec:                                                                      "a byte-order mark is in the middle of the file",
		spec + "  args: &a []\n---\n" + spec + "  args: *a\n":                                            "f:15: a value starts with *",
		spec + "  <<: hunter2\n":                                                                         "f:7: << takes a map",
		spec + "  ~: hunter2\n":                                                                          "f:7: a key must be a word",
		"---\n---\r\n# one\n---\n" + spec + "---\n---\n" + spec + "\tport: 1\n":                          "f:19: this line is indented with a tab",
		asJSON + "\n" + asJSON + strings.Replace(asJSON, "args", "agrs", 1):                              "f:10: Runner ci: unknown field spec.agrs; did you mean args?",
		asJSON + "\n" + strings.Replace(asJSON, `3.0,`, `3.0`, 1):                                        "f:7: invalid JSON",
		"{apiVersion: v1, kind: Secret,\n a: [hunter2}":                                                  "f:2: did not find expected ',' or ']'",
		spec + "  replicas: '3'\n":                                                                       "f:7: Runner ci: spec.replicas must be a whole number, not text",
		spec + "  replicas: 1.5\n":                                                                       "f:7: Runner ci: spec.replicas must be a whole number, not a number",
		spec + "  replicas: yes\n":                                                                       "f:7: Runner ci: spec.replicas must be a whole number",
		spec + "  args: {a: b}\n":                                                                        "f:7: Runner ci: spec.args must be a list, not a map",
		spec + "  args:\n  - a\n  -\n":                                                                   "f:9: Runner ci: spec.args[1] must be text, not null",
		head + "  labels:\n    a: b\n    example.com/v: 1\nspec: {image: a}":                             "f:7: Runner ci: metadata.labels.example.com/v must be text, not a whole number; put it in quotes",
		"a: &a [*a]":                            "f:1: this is nested more than 100 levels deep",
		strings.Repeat("[", 100_000):            "nested more than 100 levels deep",
		strings.Repeat(`{"a":`, 100_000):        "nested more than 100 levels deep",
		"[" + strings.Repeat("1,", 4<<20) + "]": "more than 500000 values",
	} {
		documents, err := manifest.Parse("f", strings.NewReader(source))
		for _, d := range documents {
			err = d.Check()
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestJSONIsWrittenAsYAMLInItsOwnOrder(t *testing.T) {
	written, err := parse(t, `{"kind": "ConfigMap", "apiVersion": "v1", "metadata": {"name": "a\u0062"}, "data": {"z": "on", "a": "\/ \ud83d\udea2"}}`)[0].YAML()
	const want = "kind: ConfigMap\napiVersion: v1\nmetadata:\n  name: ab\ndata:\n  z: \"on\"\n  a: \"/ \\U0001F6A2\"\n"
	if diff := cmp.Diff(want, string(written)); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestCommentsOutsideDocumentsAreKept(t *testing.T) {
	var got string
	for _, d := range parse(t, "# licence\n---\n# head\n\n"+head+"--- # second\n"+head+"---\n# tail\n") {
		written, err := d.YAML()
		if err != nil {
			t.Fatal(err)
		}
		got += string(written)
	}
	if diff := cmp.Diff("# licence\n# head\n\n"+head+"# second\n"+head+"\n# tail\n", got); diff != "" {
		t.Error(diff)
	}
}

func TestAMisspeltFieldIsNotAlsoMissing(t *testing.T) {
	err := parse(t, head+"spec:\n  imgae: a\n  env: [{value: b}]\n  placement: {strategy: Even}\n")[0].Check()
	const want = "f:6: Runner ci: unknown field spec.imgae; did you mean image?\nf:7: Runner ci: spec.env[0].name is missing"
	if diff := cmp.Diff(want, fmt.Sprint(err)); diff != "" {
		t.Error(diff)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestEndlessInputIsRefused(t *testing.T) {
	if _, err := manifest.Read([]string{"-"}, false, endless{}); err == nil || !strings.Contains(err.Error(), "stdin: it is larger than 16 MiB") {
		t.Error(err)
	}
}

func TestFolders(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a.yaml", "b.YML", "notes.txt", "._a.yaml", "kustomization.yaml", "sub/c.json", ".git/d.yaml"} {
		path := filepath.Join(dir, name)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(clean), 0o600) != nil {
			t.Fatal("can't write", path)
		}
	}
	for recursive, want := range map[bool]int{false: 2, true: 3} {
		if documents, err := manifest.Read([]string{dir}, recursive, nil); err != nil || len(documents) != want {
			t.Errorf("with recursive %t, got %v, %v", recursive, documents, err)
		}
	}
	for path, want := range map[string]string{t.TempDir(): "has no .yaml", "nope.yaml": "nope.yaml: no such file", "-": "found no object"} {
		if _, err := manifest.Read([]string{path}, false, io.MultiReader()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(clean)
	f.Add(asJSON)
	f.Add(head + "a: &a {b: 1}\nspec: {<<: [*a], c: *a}\n")
	f.Fuzz(func(_ *testing.T, source string) {
		documents, _ := manifest.Parse("f", strings.NewReader(source))
		for _, d := range documents {
			d.Clean()
			_ = d.Check()
			d.SetAPIVersion("v1")
			_, _ = d.YAML()
		}
	})
}
