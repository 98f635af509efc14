package cli_test

import "testing"

func TestEveryCommandRefusesABadNameOrType(t *testing.T) {
	const first = "{apiVersion: v1, kind: ConfigMap, metadata: {name: fine}}\n---\n"
	for _, command := range []string{"plan", "import", "wrap shop"} {
		for document, phrase := range map[string]string{
			"apiVersion: v1\nkind: ConfigMap\nmetadata: {}":             "f.yaml:5: ConfigMap: metadata.name is missing",
			"apiVersion: v1\nkind: ServiceAccount":                      "f.yaml:3: ServiceAccount: metadata.name is missing",
			"apiVersion: v1\nkind: CONFIGMAP\nmetadata: {name: a}":      "f.yaml:4: CONFIGMAP a: there is no such kind; did you mean ConfigMap?",
			"apiVersion: apps/v1\nkind: ConfigMap\nmetadata: {name: a}": "f.yaml:3: ConfigMap a: unknown apiVersion; use v1",
		} {
			if failed := run(t, command+" -f", writeFile(t, first+document)).wants(1, phrase); failed.out != "" {
				t.Errorf("%s fails, and prints a part", command)
			}
		}
	}
	generated := writeFile(t, "apiVersion: v1\nkind: ConfigMap\nmetadata: {generateName: a-}")
	run(t, "plan -f", generated).wants(1, "f.yaml:3: ConfigMap: metadata.name is missing", "generateName")
	run(t, "import -f", generated).wants(1, "f.yaml:3: ConfigMap: metadata.name is missing", "generateName")
	run(t, "wrap shop -f", generated).wants(0, "configmap/a:")
}

func TestPlanRefusesATypeThatTheHubDoesNotServe(t *testing.T) {
	const (
		widget = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: w}\n---\n"
		crd    = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}, spec: {group: example.com, names: {kind: Widget}, "
	)
	run(t, "plan -f", writeFile(t, widget)).wants(1, "f.yaml:2: Widget w: the hub doesn't serve this kind in example.com/v1")
	run(t, "plan -f", writeFile(t, widget+crd+"versions: [{name: v2}]}}")).wants(1, "doesn't serve")
	run(t, "plan -f", writeFile(t, widget+crd+"versions: [{name: v1}]}}")).wants(0, "No plan depends on Widget w")
	run(t, "plan -f", writeFile(t, "{apiVersion: networking.k8s.io/v1, kind: Widget, metadata: {name: w}}")).wants(1, "doesn't serve")
}
