package cli_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
)

const chart = `# Source: shop/templates/empty.yaml
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: default, labels: {app: web, chart: shop-1}}
spec:
  replicas: 4
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, image: "example.com/web:1", env: [{name: OWN_NAMESPACE, value: default}]}]}
---
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {key: hunter2}}
  - {apiVersion: v1, kind: Service, metadata: {name: web, labels: &labels {app: web}}, spec: {selector: *labels}}
`

func TestWrap(t *testing.T) {
	path := writeFile(t, chart)
	wrapped := run(t, "wrap shop -n team --context nope -f", path).wants(0,
		"name: token namespace: team stringData: key: hunter2 --- apiVersion: flotilla.dev/v1alpha1 kind: ManifestWorkload", "replicas: 4 secrets: - token",
		"Warning: deployment.apps/web still mentions namespace default", "helm template -n team", "Wrapped 2 objects and 1 Secret",
	).lacks("status", "creationTimestamp")
	if strings.Contains(wrapped.errs, "hunter2") || strings.Contains(wrapped.out, "Wrapped") {
		t.Error("the notes and the manifests are mixed")
	}
	windows := "\ufeff" + strings.ReplaceAll(chart, "\n", "\r\n")
	if again := run(t, "wrap shop -n team -f", writeFile(t, windows), "-f", path).wants(0, "identical copy"); again.out != wrapped.out {
		t.Error("another encoding, or a second copy, changes the output")
	}
	run(t, "wrap shop -o json -f", path).wants(0, `"kind": "List"`, `"kind": "ManifestWorkload"`)

	if failed := run(t, "wrap shop --divide deploy/api -f", path).wants(1, "no deployment.apps/api"); failed.out != "" {
		t.Error("a failed wrap prints a part")
	}
	for line, phrase := range map[string]string{
		"wrap -f -": "the workload's name", "wrap shop": "needs -f", "wrap shop a.yaml": "-f a.yaml", "wrap Shop -f -": "lower-case",
		"wrap shop -f - --hooks all": "drop or each-cluster", "wrap shop -f - --volumes keep": "Pinned or Disposable", "wrap shop -f - -n Team": "lower-case",
	} {
		run(t, line).wants(2, phrase)
	}
}

func TestWrapKeepsEveryValue(t *testing.T) {
	const widget = `{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, spec: {
  big: 9007199254740993, least: -9223372036854775808, half: 0.5, none: null, empty: {}, "on": "off", "1": "1e3",
  texts: ["0755", "0o14", "1_000", "12:30", "2026-01-01", "~", "=", "<<", " a ", "a\r\nb\n\n", "\ta\n", "a\n---\nb", "é😀\u2028\u0085\e\0\ufeff", "\uffff"]}}`
	given, err := manifest.Parse("given", strings.NewReader(widget))
	must(t, err)
	for _, format := range []string{"yaml", "json"} {
		// Parse the output as kubectl does.
		data, err := yaml.YAMLToJSON([]byte(run(t, "wrap w -f", writeFile(t, widget)).wants(0).out))
		if format == "json" {
			data, err = []byte(run(t, "wrap w -o json -f", writeFile(t, widget)).wants(0).out), nil
		}
		must(t, err)
		read, _, err := unstructured.UnstructuredJSONScheme.Decode(data, nil, nil)
		must(t, err)
		workload, ok := read.(*unstructured.Unstructured)
		if list, isList := read.(*unstructured.UnstructuredList); isList && !ok {
			workload = &list.Items[0]
		}
		got, _, err := unstructured.NestedMap(workload.Object, "spec", "objects", "widget.example.com/w")
		must(t, err)
		if diff := cmp.Diff(given[0].Object.Object, got); diff != "" {
			t.Errorf("%s (-want +got)\n%s", format, diff)
		}
	}
}
