package schema_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/flotilla-fleet/flotilla/internal/kinds/schema"
)

func parse(t *testing.T, source string) (object map[string]any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(source), &object); err != nil {
		t.Fatal(err)
	}
	return object
}

func schemaFor(t *testing.T, kind string) *schema.Schema {
	t.Helper()
	s, err := schema.For(kind)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func messages(errs field.ErrorList) string {
	var lines []string
	for _, err := range errs {
		lines = append(lines, err.Error())
	}
	return strings.Join(lines, "\n")
}

func TestValidate(t *testing.T) {
	const named = `metadata: {name: a}, `
	for _, c := range []struct{ kind, object, want string }{
		{"Runner", named + `spec: {image: r, port: null, nodeSelector: {a: null}}`, ""},
		{"Runner", `metadata: {name: a, finalizers: [f], creationTimestamp: null}, spec: {image: r}`, ""},
		{"Runner", named + `spec: {image: r, overrides: [{patch: {anything: 1}}]}`, ""},
		{"Runner", named + `spec: {imgae: r}`, "spec.image: Required value\nspec.imgae: Forbidden: unknown field"},
		{"Runner", named + `spec: {image: null}`, "spec.image: Required value"},
		{"Runner", named + `spec: {image: r, env: [{name: A, valeu: a}]}`, "spec.env[0].valeu: Forbidden: unknown field"},
		{"Runner", named + `spec: {image: r, args: [null]}`, `spec.args[0]: Invalid value: "null": must be of type string: "null"`},
		{"Runner", named + `spec: {image: 1}`, `spec.image: Invalid value: "integer": must be of type string: "integer"`},
		{"Runner", named + `spec: {image: r, port: 65536}`, "spec.port: Invalid value: 65536: should be less than or equal to 65535"},
		{"Runner", named + `spec: {image: r, env: [{name: A}, {name: A}]}`, `spec.env[1]: Duplicate value: "A"`},
		{"Runner", named + `spec: {image: r, initContainers: [{name: a}]}`, "spec.initContainers: Required value: every container needs an image, and a has none"},
		{"Runner", `metadata: {name: "", lables: {}}, spec: {image: r}`, "metadata.lables: Forbidden: unknown field\nmetadata.name: Required value"},
		{"Runner", `metadata: {name: a, labels: {a.b/c: true}}, spec: {image: r}`, `metadata.labels.a.b/c: Invalid value: "boolean": must be of type string: "boolean"`},
		{"Runner", `spec: {image: r}`, "metadata: Required value"},
		{"RemoteCluster", `metadata: {name: a.b}, spec: {}`, ": Invalid value: metadata.name must be a DNS label of at most 46 characters"},
		// The rule reads sandboxClass, which is absent until it is defaulted.
		{"WorkerPool", named + `spec: {replicas: 1, workerImage: w, sandboxClasses: [{name: microvm}]}`, ""},
	} {
		object := parse(t, `{apiVersion: flotilla.dev/v1alpha1, kind: `+c.kind+`, `+c.object+`}`)
		before := runtime.DeepCopyJSON(object)
		if got := messages(schemaFor(t, c.kind).Validate(object)); got != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.object, got, c.want)
		}
		if diff := cmp.Diff(before, object); diff != "" {
			t.Errorf("Validate changed its argument:\n%s", diff)
		}
	}
}

func TestEveryKindCompiles(t *testing.T) {
	kinds, err := schema.Kinds()
	if err != nil || !slices.Contains(kinds, "RemoteCluster") {
		t.Fatalf("got %v, %v", kinds, err)
	}
	for _, kind := range kinds {
		object := parse(t, `{metadata: {name: a}, spec: {}}`)
		schemaFor(t, kind).Default(object)
		if got := messages(schemaFor(t, kind).ValidateRules(object)); strings.Contains(got, "compile") {
			t.Errorf("%s: %s", kind, got)
		}
	}
	if _, err := schema.For("Runer"); err == nil {
		t.Error("found a schema for an unknown kind")
	}
}

func TestForSpecFieldsDropsTheRulesOfOtherFields(t *testing.T) {
	s, err := schema.ForSpecFields("manifestworkloads", func(name string) bool { return name == "objects" || name == "divide" })
	if err != nil {
		t.Fatal(err)
	}
	for fields, want := range map[string]string{
		`objects: {a: {}}`:              "",
		`objects: {a: {}}, replicas: 2`: "spec.replicas: Forbidden: unknown field",
		`objects: {a: {kind: List}}`:    "spec.objects[a]: Invalid value: a List can't be carried: give each of its items a key of its own",
	} {
		if got := messages(s.Validate(parse(t, "{"+fields+"}"))); got != want {
			t.Errorf("%s\n got %s\nwant %s", fields, got, want)
		}
	}
}

func TestErrorsAreShort(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	object := parse(t, fmt.Sprintf(`{metadata: {name: a}, spec: {image: r, placement: {strategy: %[1]s, clusterNames: [%[1]s]}}}`, long))
	object[long] = true
	errs := schemaFor(t, "Runner").Validate(object)
	if got := messages(errs); len(errs) < 3 || len(got) > 2048 {
		t.Errorf("%d errors take %d bytes", len(errs), len(got))
	}
}

func TestLookup(t *testing.T) {
	for _, c := range []struct{ path, typ, child, unknown string }{
		{"spec.port", "integer", "", ""},
		{"spec.env[3]", "object", "valueFrom", ""},
		{"spec.env[3].valeu", "object", "value", "valeu"},
		{"spec.image.tag", "object", "image", "image.tag"},
		{"metadata.labels.a.b/c", "string", "", ""},
	} {
		known, unknown := schemaFor(t, "Runner").Lookup(c.path)
		if known.Type != c.typ || unknown != c.unknown || c.child != "" && !slices.Contains(known.Children, c.child) {
			t.Errorf("%s: got %v and %q", c.path, known, unknown)
		}
	}
}
