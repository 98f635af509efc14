package wrap_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/flotilla-fleet/flotilla/internal/cli/wrap"
)

const (
	account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}"
	binding = `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: app}, subjects: [
		{kind: ServiceAccount, name: prometheus, namespace: monitoring}, {kind: ServiceAccount, name: app, namespace: old},
		{kind: User, name: "system:serviceaccount:old:app"}, {kind: Group, name: "system:serviceaccounts:old"}]}`
	oldNamespace = "{apiVersion: v1, kind: Namespace, metadata: {name: old}}"
	placed       = "{apiVersion: v1, kind: ConfigMap, metadata: {name: placed, namespace: old}}"
	clusterRole  = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: app, namespace: ignored}}"
)

func TestTheWorkloadLandsInTheInputsNamespace(t *testing.T) {
	for name, c := range map[string]struct {
		documents []string
		want      string
	}{
		"from metadata":                  {[]string{settings, placed, clusterRole}, "old"},
		"from its own account's binding": {[]string{account, binding}, "old"},
		"not from another's binding":     {[]string{binding}, ""},
		"from its Namespace":             {[]string{oldNamespace, settings}, "old"},
	} {
		if got := mustWrap(t, wrap.Options{}, c.documents...).Workload.Namespace; got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	wantPhrases(t, mustWrap(t, wrap.Options{}, settings).Notes, "names no namespace")
}

func TestAnotherNamespaceRewritesMetadataAndSubjects(t *testing.T) {
	r := mustWrap(t, wrap.Options{Namespace: "new"}, oldNamespace, placed, account, binding, clusterRole)
	wantKeys(t, r, "clusterrole.rbac.authorization.k8s.io/app configmap/placed rolebinding.rbac.authorization.k8s.io/app serviceaccount/app")
	wantObject(t, r, "configmap/placed", strings.ReplaceAll(placed, "old", "new"))
	wantObject(t, r, "rolebinding.rbac.authorization.k8s.io/app", strings.ReplaceAll(binding, "old", "new"))
	wantPhrases(t, r.Notes, "Left out namespace/old", "kubectl create namespace new", "cluster-scoped objects: clusterrole.")
	if r.Workload.Namespace != "new" || len(r.Warnings) > 0 {
		t.Errorf("got namespace %q and warnings %q", r.Workload.Namespace, r.Warnings)
	}
}

func TestABindingThatStaysInAnotherNamespaceIsWarnedOf(t *testing.T) {
	wantPhrases(t, mustWrap(t, wrap.Options{Namespace: "new"}, binding).Warnings, "of namespace old, not of new")
}

func TestOtherMentionsOfTheNamespaceAreWarnedOf(t *testing.T) {
	for fields, want := range map[string]string{
		"env: [{name: KUBERNETES_NAMESPACE, value: default}]":                         "spec.env[KUBERNETES_NAMESPACE].value",
		"args: [--verbose, --watch-namespace=default]":                                "spec.args[1]",
		"args: [-n, default]":                                                         "spec.args[1]",
		`watch: "ci,default"`:                                                         "spec.watch",
		`url: "http://redis.default.svc:6379"`:                                        "spec.url",
		`config: "[kubernetes]\n  namespace = \"default\"\n"`:                         "spec.config",
		"caFrom: default/cert":                                                        "spec.caFrom",
		"namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}":    "spec.namespaceSelector.matchLabels.kubernetes.io/metadata.name",
		"namespaceSelector: {matchNames: [default]}":                                  "spec.namespaceSelector.matchNames[0]",
		"serviceAccountName: default, schedulerName: default-scheduler":               "",
		"selector: {matchLabels: {app: default}}, name: default":                      "",
		`script: "# The default is 3.\n. /etc/default/app\nnamespace=default-jobs\n"`: "",
	} {
		object := "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, namespace: default}, spec: {" + fields + "}}"
		if want != "" {
			want = "widget.example.com/w still mentions namespace default, in " + want + "."
		}
		if got := strings.Join(mustWrap(t, wrap.Options{Namespace: "team"}, object).Warnings, ""); got != want {
			t.Errorf("%s gives %q, want %q", fields, got, want)
		}
		if got := mustWrap(t, wrap.Options{Namespace: "default"}, object).Warnings; len(got) > 0 {
			t.Errorf("%s gives %q, though the namespace stays", fields, got)
		}
	}

	// The value is hunter2@db.old.svc.
	r := mustWrap(t, wrap.Options{Namespace: "new"}, placed, "{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {url: aHVudGVyMkBkYi5vbGQuc3Zj}}")
	if got := fmt.Sprint(r.Warnings); got != "[secret/s still mentions namespace old, in data.url.]" {
		t.Errorf("got %s", got)
	}
}
