package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// writeFile saves a manifest for the length of a test.
func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "f.yaml")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

const upstreamRunner = `# The team's runners.
apiVersion: lab.cloudlab.training/v1alpha1
kind: Runner
metadata: {name: ci, namespace: team, uid: 3f2a}
spec:
  image: example.com/runner:1 # pinned
  envFrom:
    - configMapRef: {name: settings}
    - configMapRef: {name: propagated}
    - secretRef: {name: token}
status: {availableReplicas: 1}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: propagated, uid: 3f2a-c, labels: {flotilla.dev/propagate: "true"}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {key: hunter2}}
---
{apiVersion: example.com/v1, kind: Runner, metadata: {name: namesake}, status: {kept: true}}
`

func TestImport(t *testing.T) {
	path := writeFile(t, upstreamRunner)
	imported := run(t, "import --context nope -f", path).wants(0,
		"# The team's runners. apiVersion: flotilla.dev/v1alpha1 kind: Runner", "# pinned", "kind: ConfigMap", "kept: true",
		"kubectl label configmap settings -n team flotilla.dev/propagate=true", "uses Secret/token", "Secret token is left out",
		"Runner namesake is left as it is", "Converted 1 object, and passed 2 through.",
	).lacks("hunter2", "3f2a", "availableReplicas", "ConfigMap/propagated")
	run(t, "import -o json -f", path).wants(0, `"kind": "List"`).lacks("hunter2")
	if again := run(t, "import -f", writeFile(t, imported.out)).wants(0, "Converted 0"); again.out != imported.out {
		t.Error("a second import changes the file")
	}

	if failed := run(t, "import -f", writeFile(t, strings.Replace(upstreamRunner, "envFrom", "envForm", 1))).wants(1, "f.yaml:7:", "did you mean envFrom?"); failed.out != "" {
		t.Error("a failed import prints a part")
	}
	run(t, "import -f", writeFile(t, strings.Replace(upstreamRunner, "kind: Runner", "kind: RUNNER", 1))).wants(1, "did you mean Runner?")
	run(t, "import").wants(2, "needs -f")
	run(t, "import a.yaml").wants(2, "-f a.yaml")
}

func TestImportTakesEachGenerationOfWorkerPool(t *testing.T) {
	for _, pool := range []string{
		`apiVersion: ate.dev/v1alpha1, spec: {replicas: 1, ateomImage: w, sandboxClass: microvm, sandboxConfigName: small}`,
		`apiVersion: ate.dev/v1alpha1, spec: {replicas: 1, workerImage: w, sandboxClass: microvm}`,
		`apiVersion: ate.dev/v1, spec: {replicas: 1, workerImage: w, sandboxClasses: [{name: microvm, configRef: {name: small}}],
		  template: {labels: {team: ml}, annotations: {note: a}, serviceAccountName: worker}}`,
	} {
		run(t, "import -f", writeFile(t, "{kind: WorkerPool, metadata: {name: w}, "+strings.ReplaceAll(pool, "\t", "")+"}")).
			wants(0, "apiVersion: flotilla.dev/v1alpha1", "microvm", "Converted 1 object").lacks("would refuse", "gvisor")
	}
	run(t, "import -f", writeFile(t, `{apiVersion: ate.dev/v1, kind: WorkerPool, metadata: {name: w}, spec: {replicas: 1}}`)).wants(0, "would refuse", "spec.workerImage")
}

func TestUpstreamsSamplesImportAndPlan(t *testing.T) {
	root := os.Getenv("FLOTILLA_UPSTREAM")
	if root == "" {
		t.Skip("FLOTILLA_UPSTREAM names no folder of samples")
	}
	samples := []string{filepath.Join(root, "ytsaurus", "samples")}
	for _, folder := range []string{"workerpool", "podspecworkload", "resourcebundlestate"} {
		files, err := filepath.Glob(filepath.Join(root, folder, "*.yaml"))
		must(t, err)
		samples = append(samples, files...)
	}
	for _, sample := range samples {
		imported := run(t, "import -f", sample).wants(0, "apiVersion: flotilla.dev/v1alpha1", "passed 0 through").lacks("would refuse", "yaml-language-server")
		run(t, "plan -f", writeFile(t, imported.out)).wants(0, "Nothing was written")
	}
}
