package wrap_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
	"github.com/flotilla-fleet/flotilla/internal/cli/wrap"
)

const (
	podTemplate = "template: {spec: {containers: [{name: app, image: app}]}}"
	web         = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 3, " + podTemplate + "}}"
	db          = "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 2, " + podTemplate + "}}"
	settings    = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}"
	claim       = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}}"
)

func tryParse(documents []string) ([]*manifest.Document, error) {
	return manifest.Parse("in.yaml", strings.NewReader(strings.ReplaceAll(strings.Join(documents, "\n---\n"), "\t", " ")))
}

func parse(t *testing.T, documents ...string) []*manifest.Document {
	t.Helper()
	parsed, err := tryParse(documents)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func tryWrap(t *testing.T, options wrap.Options, documents ...string) (*wrap.Result, error) {
	t.Helper()
	options.Name = "w"
	parsed, err := tryParse(documents)
	if err != nil {
		return nil, err
	}
	return wrap.Wrap(parsed, options)
}

func mustWrap(t *testing.T, options wrap.Options, documents ...string) *wrap.Result {
	t.Helper()
	result, err := tryWrap(t, options, documents...)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func wantKeys(t *testing.T, r *wrap.Result, want string) {
	t.Helper()
	if got := strings.Join(slices.Sorted(maps.Keys(r.Workload.Spec.Objects)), " "); got != want {
		t.Errorf("the objects are %s, want %s", got, want)
	}
}

func wantObject(t *testing.T, r *wrap.Result, key, want string) {
	t.Helper()
	var got map[string]any
	if err := json.Unmarshal(r.Workload.Spec.Objects[key].Raw, &got); err != nil {
		t.Fatalf("%s: %v", key, err)
	}
	if diff := cmp.Diff(parse(t, want)[0].Object.Object, got); diff != "" {
		t.Errorf("%s (-want +got)\n%s", key, diff)
	}
}

func wantPhrases(t *testing.T, messages []string, phrases ...string) {
	t.Helper()
	all := strings.Join(messages, "\n")
	for _, phrase := range phrases {
		if !strings.Contains(all, phrase) {
			t.Errorf("no %q in:\n%s", phrase, all)
		}
	}
}

func autoscaler(target string, minimum int) string {
	return fmt.Sprintf("{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: a}, spec: {minReplicas: %d, maxReplicas: 9, scaleTargetRef: %s}}", minimum, target)
}

func TestTheDividedObjectsCountMovesToTheWorkload(t *testing.T) {
	uncounted := strings.Replace(web, "replicas: 3, ", "", 1)
	const ofWeb, ofDB = "{kind: Deployment, name: web}", "{kind: StatefulSet, name: db}"
	for name, c := range map[string]struct {
		flag      string
		documents []string
		// want is spec.divide, spec.replicas or -1, and the number of objects.
		want string
	}{
		"the only one":              {"", []string{web, settings}, "deployment.apps/web 3 2"},
		"a chosen one":              {"sts/db", []string{web, db}, "statefulset.apps/db 2 2"},
		"by its key":                {"deployment.apps/web", []string{web, db}, "deployment.apps/web 3 2"},
		"none by choice":            {"none", []string{web, autoscaler(ofWeb, 1)}, " -1 2"},
		"none to choose":            {"", []string{settings}, " -1 1"},
		"zero":                      {"", []string{strings.Replace(web, "3", "0", 1)}, "deployment.apps/web 0 1"},
		"null":                      {"", []string{strings.Replace(web, "3", "null", 1)}, "deployment.apps/web -1 1"},
		"autoscaled":                {"", []string{uncounted, autoscaler(ofWeb, 1)}, "deployment.apps/web -1 1"},
		"autoscaled from a minimum": {"", []string{uncounted, autoscaler(ofWeb, 4)}, "deployment.apps/web -1 1"},
		"another is autoscaled":     {"deploy/web", []string{web, db, autoscaler(ofDB, 4)}, "deployment.apps/web 3 3"},
	} {
		spec := mustWrap(t, wrap.Options{Divide: c.flag}, c.documents...).Workload.Spec
		if got := fmt.Sprintf("%s %d %d", spec.Divide, ptr.Deref(spec.Replicas, -1), len(spec.Objects)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	r := mustWrap(t, wrap.Options{Divide: "Deployment/web"}, web, db, autoscaler(ofWeb, 1))
	wantObject(t, r, "deployment.apps/web", uncounted)
	wantObject(t, r, "statefulset.apps/db", db)
}

func TestRefusalsNameThePlaceOrTheFlag(t *testing.T) {
	var many, manySecrets []string
	for i := range 129 {
		many = append(many, strings.Replace(settings, "settings", fmt.Sprint("c", i), 1))
		manySecrets = append(manySecrets, strings.Replace(many[i], "ConfigMap", "Secret", 1))
	}
	inNamespace := func(object, namespace string) string {
		return strings.Replace(object, "metadata: {", "metadata: {namespace: "+namespace+", ", 1)
	}
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {key: hunter2}}"
	for _, c := range []struct {
		options   wrap.Options
		documents []string
		want      string
	}{
		{documents: []string{web, db}, want: "--divide deployment.apps/web\n  --divide statefulset.apps/db\n  --divide none"},
		{wrap.Options{Divide: "deploy/wbe"}, []string{web}, "no deployment.apps/wbe. Give one of:\n  --divide deployment.apps/web"},
		{wrap.Options{Divide: "daemonset/web"}, []string{web}, "use deployment/NAME"},
		{wrap.Options{Namespace: "kube-system"}, []string{web}, "reserved"},
		{documents: []string{inNamespace(web, "kube-system")}, want: "Give another with -n"},
		{wrap.Options{Namespace: "c"}, []string{inNamespace(web, "a"), inNamespace(secret, "b")}, "in.yaml:3: Secret s: it is in namespace b, and Deployment web is in a"},
		{documents: []string{inNamespace(web, "a"), "{apiVersion: v1, kind: Namespace, metadata: {name: b}}"}, want: "in.yaml:3: spec.objects[namespace/b]: Forbidden"},
		{documents: []string{web, "{apiVersion: flotilla.dev/v1alpha1, kind: Runner, metadata: {name: r}}"}, want: "apply it at the hub"},
		{documents: []string{strings.Replace(web, "3", `"3"`, 1)}, want: "in.yaml:1: Deployment web: spec.replicas must be a whole number"},
		{documents: []string{strings.Replace(web, "3", "4294967299", 1)}, want: "from 0 to 100000"},
		{documents: []string{strings.Replace(web, "name: web", "name: 7", 1)}, want: "metadata.name must be text"},
		{documents: []string{strings.Replace(web, "Deployment", "DEPLOYMENT", 1)}, want: "did you mean Deployment?"},
		{documents: []string{web, claim}, want: "Give --volumes Pinned or --volumes Disposable"},
		{documents: manySecrets, want: "in.yaml:257: Secret c128: a workload can list 128 Secrets"},
		{documents: many, want: "Split the input"},
		{documents: []string{strings.Replace(settings, "}}", "}, data: {a: "+strings.Repeat("x", 513<<10)+"}}", 1)}, want: "the largest is configmap/settings\nSplit"},
		{documents: []string{secret}, want: "no object to wrap"},
		{documents: []string{web, secret, strings.Replace(secret, "key", "other", 1)}, want: "in.yaml:5: Secret s: in.yaml:3 has a different object"},
		{documents: []string{web, strings.Replace(secret, "v1", "core/v1", 1)}, want: "Secret s: unknown apiVersion; use v1"},
		{documents: []string{web, strings.Replace(secret, "name: s", "name: S", 1)}, want: "lower-case"},
		{documents: []string{web, strings.Replace(secret, "name: s", "name: s, labels: [a]", 1)}, want: "metadata.labels must be a map"},
	} {
		if _, err := tryWrap(t, c.options, c.documents...); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want an error with %q", err, c.want)
		}
	}
	if r := mustWrap(t, wrap.Options{Volumes: v1alpha1.VolumesPinned}, web, claim); r.Workload.Spec.Volumes != v1alpha1.VolumesPinned {
		t.Errorf("spec.volumes is %q", r.Workload.Spec.Volumes)
	}
}

func TestSecretsComeOutLabelledAndListed(t *testing.T) {
	r := mustWrap(t, wrap.Options{Namespace: "team"},
		"{apiVersion: v1, kind: Secret, metadata: {name: b, labels: null}, stringData: {key: hunter2}}",
		"{apiVersion: v1, kind: Secret, metadata: {name: a, labels: {app: web}}}",
		strings.Replace(web, "image: app", "image: app, envFrom: [{secretRef: {name: a}}, {secretRef: {name: existing}}, {configMapRef: {name: c}}]", 1))
	wantKeys(t, r, "deployment.apps/web")
	wantPhrases(t, r.Notes, "Secrets that aren't in the input: existing.")
	got, err := r.Objects()
	if err != nil {
		t.Fatal(err)
	}
	want := parse(t, `{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: team, labels: {app: web, flotilla.dev/propagate: "true"}}}`,
		`{apiVersion: v1, kind: Secret, metadata: {name: b, namespace: team, labels: {flotilla.dev/propagate: "true"}}, stringData: {key: hunter2}}`)
	if diff := cmp.Diff([]map[string]any{want[0].Object.Object, want[1].Object.Object}, got[:len(got)-1]); diff != "" || !slices.Equal(r.Workload.Spec.Secrets, []string{"a", "b"}) {
		t.Errorf("spec.secrets is %v, and (-want +got)\n%s", r.Workload.Spec.Secrets, diff)
	}
}

func TestHooks(t *testing.T) {
	hook := func(name, events string) string {
		return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {%s, annotations: {helm.sh/hook: %q, helm.sh/hook-weight: 5}}, spec: {%s}}`, name, events, podTemplate)
	}
	chart := []string{
		settings, hook("name: test", "test"), hook("generateName: migrate-", "Pre-Install, pre-upgrade"), hook("name: upgrade", "post-upgrade"),
		hook("name: migrate", "pre-delete"), hook("name: back", "post-rollback,test"),
		strings.Replace(settings, "}}", ", annotations: {helm.sh/hook: pre-install}}}", 1),
	}
	wantKeys(t, mustWrap(t, wrap.Options{}, chart[:2]...), "configmap/settings")
	_, err := tryWrap(t, wrap.Options{}, chart...)
	wantPhrases(t, []string{fmt.Sprint(err)}, "in.yaml:5: job.batch/migrate (pre-install, pre-upgrade)", "job.batch/back", "--hooks=each-cluster", "--hooks=drop")
	wantKeys(t, mustWrap(t, wrap.Options{Hooks: wrap.HooksDrop}, chart...), "configmap/settings")

	r := mustWrap(t, wrap.Options{Hooks: wrap.HooksEachCluster}, chart...)
	wantKeys(t, r, "configmap/settings job.batch/migrate job.batch/upgrade")
	wantObject(t, r, "job.batch/migrate", "{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {"+podTemplate+"}}")
	wantPhrases(t, r.Notes, "Left out job.batch/test", "Left out job.batch/migrate, job.batch/back: only install", "Helm would run job.batch/upgrade only for an upgrade",
		"Left out configmap/settings: the input has another, identical copy")
}

func TestALargeWorkloadAdvisesServerSideApply(t *testing.T) {
	for size, want := range map[int]bool{250 << 10: false, 256 << 10: true} {
		r := mustWrap(t, wrap.Options{}, strings.Replace(settings, "}}", "}, data: {a: "+strings.Repeat("x", size)+"}}", 1))
		if got := strings.Contains(strings.Join(r.Notes, " "), "--server-side"); got != want {
			t.Errorf("with %d bytes, the advice is %v", size, got)
		}
	}
}

func TestTheAdviceExplainsTheSizeOfMarkup(t *testing.T) {
	r := mustWrap(t, wrap.Options{}, strings.Replace(settings, "}}", `}, data: {a: "`+strings.Repeat("<", 50<<10)+`"}}`, 1))
	wantPhrases(t, r.Notes, "takes 51 KiB, but 301 KiB as Kubernetes stores it", "--server-side")
}

func TestRealCharts(t *testing.T) {
	root := os.Getenv("FLOTILLA_UPSTREAM")
	if root == "" {
		t.Skip("FLOTILLA_UPSTREAM names no folder of samples")
	}
	for chart, want := range map[string]string{
		"gitlab-runner":    "6 objects, [ci-gitlab-runner], deployment.apps/ci-gitlab-runner 3, 1 warnings",
		"podinfo":          "8 objects, [], deployment.apps/shop-podinfo 3, 0 warnings",
		"podinfo-hpa-hook": "3 objects, [], deployment.apps/shop-podinfo 1, 0 warnings",
		"fluent-bit":       "6 objects, [],  1, 0 warnings",
	} {
		documents, err := manifest.Read([]string{filepath.Join(root, "charts", chart+".yaml")}, false, nil)
		if err != nil {
			t.Fatal(err)
		}
		options := wrap.Options{Name: chart, Namespace: "team", Hooks: wrap.HooksEachCluster}
		if chart == "podinfo" {
			options.Divide = "deployment/shop-podinfo"
		}
		r, err := wrap.Wrap(documents, options)
		if err != nil {
			t.Fatal(err)
		}
		spec := r.Workload.Spec
		if got := fmt.Sprintf("%d objects, %v, %s %d, %d warnings", len(spec.Objects), spec.Secrets, spec.Divide, r.Workload.Count(), len(r.Warnings)); got != want {
			t.Errorf("%s gives %q, want %q", chart, got, want)
		}
	}
}
