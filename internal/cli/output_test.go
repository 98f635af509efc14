package cli_test

import (
	"encoding/base64"
	"strings"
	"testing"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// controls has C0 characters, an escape sequence, DEL and C1 characters. controlsEscaped is the same string in YAML.
const (
	controls        = "a\x1b[2Jb\a\r\x7fc\u009b31md\u0085e"
	controlsEscaped = `"a\u001b[2Jb\u0007\r\u007fc\u009b31md\u0085e"`
)

var planFormats = []string{"", " -o wide", " -o json", " -o yaml", " --render", " --render -o json", " --render -o yaml"}

// hasNoControlCharacters checks that the output has no control character except newline.
func (r result) hasNoControlCharacters() result {
	r.t.Helper()
	for _, c := range r.out + r.errs {
		if unicode.IsControl(c) && c != '\n' {
			r.t.Errorf("%q prints %U", r.line, c)
		}
	}
	return r
}

func TestPlanHidesSecretData(t *testing.T) {
	createRemoteCluster(t, "eu-1", v1alpha1.ReasonHeartbeat)
	for _, name := range []string{"stored", "edited"} {
		secret := &corev1.Secret{ObjectMeta: objectMeta("default", name), StringData: map[string]string{"key": name + "-at-the-hub"}}
		secret.Labels = map[string]string{v1alpha1.LabelPropagate: "true"}
		create(t, secret)
	}
	const secret = "---\n{apiVersion: v1, kind: Secret, metadata: {labels: {flotilla.dev/propagate: 'true'}, name: "
	encoded := func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
	path := writeFile(t, runnerHead+"  envFrom: [{secretRef: {name: stored}}, {secretRef: {name: edited}}, {secretRef: {name: added}}]\n"+
		secret+"edited}, stringData: {key: edited-in-the-file}}\n"+
		secret+"added}, data: {key: "+encoded("added-in-the-file")+"}}\n")
	for _, format := range planFormats {
		r := run(t, "plan"+format+" -f", path).wants(0, "eu-1")
		if strings.Contains(format, "render") {
			r.wants(0, "stored-", "edited-", "added-")
		}
		for _, value := range []string{"stored-at-the-hub", "edited-at-the-hub", "edited-in-the-file", "added-in-the-file"} {
			r.lacks(value, encoded(value))
		}
	}
}

func TestErrorsInASecretQuoteNoData(t *testing.T) {
	for _, fault := range []string{
		"data: {key: hunter2!}", "stringData: {key: [hunter2]}", "stringData: hunter2", "stringData: {key: hunter2, key: hunter2}",
		"stringData: {key: *hunter2}", "stringData: {key: !!int hunter2}", "type: kubernetes.io/dockerconfigjson\nstringData: {.dockerconfigjson: hunter2}",
	} {
		run(t, "plan -f", writeFile(t, "apiVersion: v1\nkind: Secret\nmetadata: {name: token}\n"+fault)).wants(1, "f.yaml").lacks("hunter2")
	}
}

func TestPlanPrintsNoControlCharacters(t *testing.T) {
	createRemoteCluster(t, "eu-1", v1alpha1.ReasonHeartbeat)
	path := writeFile(t, runnerHead+"  env: [{name: MOTD, value: "+controlsEscaped+"}]\n---\n{apiVersion: v1, kind: Pod, metadata: {name: "+controlsEscaped+"}}")
	for _, format := range planFormats {
		r := run(t, "plan"+format+" -f", path).wants(0, "[2Jb").hasNoControlCharacters()
		if !strings.Contains(format, "render") {
			continue
		}
		// Users apply the rendered objects, so control characters must be escaped and not dropped.
		var decoded any
		must(t, yaml.Unmarshal([]byte(r.out), &decoded))
		if !containsString(decoded, controls) {
			t.Errorf("%q changes the value", r.line)
		}
	}
	run(t, "plan -f", writeFile(t, runnerHead+"  "+controlsEscaped+": 1\n")).wants(1, "unknown field").hasNoControlCharacters()
	run(t, "plan -f", writeFile(t, runnerHead+"  placement: {strategy: "+controlsEscaped+"}\n")).wants(1, "Unsupported value").hasNoControlCharacters()
}

func TestImportPrintsNoControlCharacters(t *testing.T) {
	path := writeFile(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: motd}, data: {text: "+controlsEscaped+"}}")
	for _, format := range []string{"json", "yaml"} {
		var decoded any
		must(t, yaml.Unmarshal([]byte(run(t, "import -o "+format+" -f", path).wants(0).hasNoControlCharacters().out), &decoded))
		if !containsString(decoded, controls) {
			t.Errorf("-o %s changes the value", format)
		}
	}
}

func containsString(value any, want string) bool {
	found := value == any(want)
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			found = found || containsString(item, want)
		}
	case map[string]any:
		for _, item := range v {
			found = found || containsString(item, want)
		}
	}
	return found
}
