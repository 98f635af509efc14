package cli_test

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

func reread(t *testing.T, r *v1alpha1.Runner) *v1alpha1.Runner {
	t.Helper()
	fresh := &v1alpha1.Runner{}
	must(t, admin.Get(t.Context(), client.ObjectKeyFromObject(r), fresh))
	return fresh
}

func TestRestart(t *testing.T) {
	halted := statusOf("RolloutHalted", "")
	halted.Rollout = &v1alpha1.RolloutStatus{Phase: v1alpha1.RolloutHalted, LastGoodRevision: "0a1b2"}
	ci, web := createRunner(t, "team", "ci", statusOf("Ready", "")), createRunner(t, "team", "web", halted)
	run(t, "rollout restart ci -n team --dry-run=server").wants(0, "runner/ci would restart").lacks("Warning")
	run(t, "rollout restart ci nope -n team").wants(1, `no workload "nope"`)
	if at := reread(t, ci).Spec.RestartedAt; at != nil {
		t.Fatalf("restarted at %s", at)
	}

	run(t, "rollout restart flr ci web -n team --change-cause certs").wants(0, "runner/ci restarts", "runner/web restarts", "revision 7f9c4 is Halted")
	first := reread(t, ci)
	run(t, "rollout pause web -n team").wants(0)
	run(t, "rollout restart flr --all -n team").wants(1, "runner/ci restarts", "runner/web is unchanged: a paused", "rollout resume runner/web")
	second := reread(t, ci)
	if !first.Spec.RestartedAt.Before(second.Spec.RestartedAt) || reread(t, web).Generation != 3 {
		t.Errorf("ci restarted at %s and %s, and web has generation %d", first.Spec.RestartedAt, second.Spec.RestartedAt, reread(t, web).Generation)
	}
	if first.Annotations[v1alpha1.AnnotationChangeCause] != "certs" || len(second.Annotations) > 0 {
		t.Errorf("the annotations were %v, and then %v", first.Annotations, second.Annotations)
	}

	config := &v1alpha1.ManifestWorkload{ObjectMeta: objectMeta("team", "config")}
	config.Spec.Objects = map[string]runtime.RawExtension{"configmap/c": {Raw: []byte(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"c"}}`)}}
	create(t, config)
	run(t, "rollout restart config -n team").wants(1, "has no Deployment")
	run(t, "rollout restart -l app=none -n team").wants(1, "no workload matches")
}

// Flux removes each field that a manager named kubectl* has set, unless Git has the field.
func TestOnlyEditsOfTheManifestHaveAManagerThatFluxReverts(t *testing.T) {
	ci := createRunner(t, "team", "ci", statusOf("Ready", ""))
	for _, line := range []string{"rollout restart ci", "rollout pause ci", "set image ci runtime=r:2"} {
		run(t, line+" -n team").wants(0)
	}
	var reverted string
	for _, entry := range reread(t, ci).ManagedFields {
		if strings.HasPrefix(entry.Manager, "kubectl") {
			reverted += entry.FieldsV1.String()
		}
	}
	if strings.Contains(reverted, "restartedAt") || strings.Contains(reverted, "paused") || !strings.Contains(reverted, "image") {
		t.Errorf("Flux would revert %s", reverted)
	}
}

func TestRestartOfAllNamesTheKindsThatItLeavesOut(t *testing.T) {
	createRunner(t, "team", "ci", statusOf("Ready", ""))
	role := create(t, &rbacv1.Role{ObjectMeta: objectMeta("team", "runners"), Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"flotilla.dev"}, Resources: []string{"runners"}, Verbs: []string{"get", "list", "patch"}},
	}})
	create(t, &rbacv1.RoleBinding{
		ObjectMeta: objectMeta("team", role.Name), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: role.Name},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "runner-owner"}},
	})
	eventually(t, "the binding to take effect", func() bool { return run(t, "status flr -n team --as=runner-owner").code == 0 })
	run(t, "rollout restart --all -n team --as=runner-owner").wants(0, "runner/ci restarts", "may not list", "workerpools")
	run(t, "rollout restart ci -n team --as=runner-owner").wants(0).lacks("may not list")
}

func TestSetImage(t *testing.T) {
	ci := createRunner(t, "team", "ci", statusOf("Ready", ""))
	mergePatch(t, ci, `{"spec": {"overrides": [{"patch": {"image": "mirror\u001b[2J"}}]}}`)
	run(t, "set image ci runtime=r:2 -n team --dry-run").wants(0, "would get", "runtime: example.com/runner:1 → r:2")
	run(t, "set image ci ci=r:2 -n team").wants(1, "use one of runtime")
	run(t, "set image runner ci runtime=r:2 -n team").wants(0, "example.com/runner:1 → r:2", "runtime in spec.overrides[0]: mirror", "--include-overrides").lacks("\x1b")
	run(t, "set image ci runtime=r:2 -n team --change-cause again").wants(0, "has that already").lacks("To follow")
	run(t, "rollout pause ci -n team").wants(0)
	run(t, "set image -l app=ci *=r:3 -n team --include-overrides").wants(0, "r:2 → r:3", "the rollout is paused").lacks("\x1b")
	if got := reread(t, ci); got.Spec.Image != "r:3" || string(got.Spec.Overrides[0].Patch.Raw) != `{"image":"r:3"}` {
		t.Errorf("the spec is %+v", got.Spec)
	}
}

func TestVerbMistakes(t *testing.T) {
	for line, phrase := range map[string]string{
		"rollout restart":                  "-l or --all",
		"rollout restart runner":           "-l or --all",
		"rollout restart ci --all":         "-l or --all",
		"rollout restart flrbs/all":        "only watches",
		"rollout restart ci --dry-run=yes": "client, server or none",
		"set imgae ci a=b":                 `"set image"`,
		"set image ci r:2":                 "CONTAINER=IMAGE",
		"set image a=b ci":                 "workloads come first",
		"set image ci a=b,c=d":             "isn't an image",
		"set image ci a=b a=c":             "given twice",
		"status --on=":                     "one cluster",
		"status flrc/eu-1":                 "clusters eu-1",
	} {
		run(t, line).wants(2, phrase)
	}
	run(t, "set image --help").wants(0, "Examples:").fits(40)
}

func TestStatusOnOneCluster(t *testing.T) {
	createFailingTeam(t, pullMessage)
	createRemoteCluster(t, "empty", v1alpha1.ReasonHeartbeat)
	run(t, "status --on us-1 -n team --check").wants(3, "runner/ci ░░░░░░░░ 0/5 Failing 7f9c4", "ImagePullBackOff", "1 workload on us-1").lacks("web").fits(10)
	run(t, "status --on eu-1 -A --check").wants(0, "team/runner/ci", "6/6 Ready", "2 workloads on eu-1").lacks("ImagePull")
	run(t, "status --on eu-2 -n team").wants(0, "?/3 Silent", "may be running")
	run(t, "status --on empty -n team --check").wants(3, "Found nothing on empty", "-A")
	run(t, "status --on eu-9 -n team").wants(1, "no cluster named eu-9")
	run(t, "status ci --on eu-1 -n team --check").wants(0, "eu-1 ████████ 6/6 Ready").lacks("Pod ci-0")
	run(t, "status ci --on us-1 -n team --check").wants(3, "Pod ci-0")
	run(t, "status ci --on empty -n team").wants(0, "no share on empty")

	createRunner(t, "shop", "cart", statusOf("Ready", "", share("us-1", 1, 1, "Ready")))
	tenant := asTenant(t, "shop")
	run(t, "status --on us-1 -A -n shop -o json"+tenant).wants(0, `"cluster": "us-1"`, "cart", "covers only shop").lacks("ImagePull")
	for _, command := range []string{"status", "logs cart", "events cart", "pods cart"} {
		run(t, "__complete "+command+" -n shop"+tenant+" --on u").wants(0, "us-1")
	}
}

func TestShortNames(t *testing.T) {
	served, err := discovery.NewDiscoveryClientForConfigOrDie(hub.Config).ServerResourcesForGroupVersion(v1alpha1.GroupVersion.String())
	must(t, err)
	shortNames := map[string]string{}
	for _, r := range served.APIResources {
		shortNames[r.Name] = strings.Join(r.ShortNames, ",")
	}
	for _, kind := range view.Kinds() {
		if shortNames[kind.Plural] != kind.ShortName() {
			t.Errorf("the CRD of %s has the short name %q, and the plugin takes %q", kind.Name, shortNames[kind.Plural], kind.ShortName())
		}
	}
	createRunner(t, "team", "ci", statusOf("Ready", ""))
	run(t, "status flr -n team").wants(0, "runner/ci", "1 workload")
	run(t, "status flr/ci -n team").wants(0, "Runner team/ci")
	createRunner(t, "team", "flr", statusOf("Ready", ""))
	run(t, "status flr -n team").wants(0, "Runner team/flr")
}

func TestHistoryAndItsCompletion(t *testing.T) {
	status := statusOf("Ready", "")
	status.Rollout = &v1alpha1.RolloutStatus{Stages: []v1alpha1.StageStatus{{Name: "canary"}, {Name: "us"}}}
	ci := createRunner(t, "team", "ci", status)
	stored := &appsv1.ControllerRevision{ObjectMeta: objectMeta("team", "ci"), Revision: 1}
	stored.Data.Raw = []byte(`{"format": 1, "workload": {"kind": "Runner"}, "fields": {"image": "r"}}`)
	stored.Labels = names.PodLabels(v1alpha1.WorkloadReference{Kind: "Runner", Name: "ci"})
	stored.Labels[v1alpha1.LabelRevision] = "7f9c4"
	stored.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(ci, v1alpha1.GroupVersion.WithKind("Runner"))}
	stored.Annotations = map[string]string{"flotilla.dev/rollouts": `[
		{"started": "2030-01-01T10:00:00Z", "approvals": [{"stage": "us", "time": "2030-01-01T11:00:00Z"}], "rollbacks": [
			{"time": "2030-01-01T10:20:00Z", "toRevision": "0a1b2", "cluster": "eu-1", "reason": "OOMKilled\u001b", "retried": "2030-01-01T10:30:00Z"}]},
		{"started": "2030-01-02T10:00:00Z", "changeCause": "revert\u001b[2J\u009b"}]`}
	create(t, stored)

	run(t, "rollout history ci -n team").wants(0,
		"2030-01-01T10:00:00Z Became current ├", "10:20:00Z Rolled back to 0a1b2 after failing on eu-1: OOMKilled",
		"10:30:00Z Tried again ├─ 2030-01-01T11:00:00Z Stage us approved", "2030-01-02T10:00:00Z Became current again: revert").lacks("\x1b", "\u009b")
	run(t, "rollout history ci -n team -o json").wants(0, `"changeCause": "revert`).lacks("\x1b", "\u009b")
	for line, want := range map[string]string{
		"rollout undo ci --to-revision": "7f9c4 revert",
		"rollout history ci --revision": "7f9c4 revert",
		"rollout approve ci --revision": "7f9c4",
		"rollout approve ci --stage":    "canary us",
		"set image flr/ci":              "runtime=",
		"set image runner":              "ci",
		"rollout undo --to-revision":    ":4",
	} {
		if got := run(t, "__complete -n team "+line, "").lacks("\x1b").out; !strings.HasPrefix(collapseSpace(got), want) {
			t.Errorf("%s completes to %q, want %q", line, got, want)
		}
	}
}

func TestRestartSaysThatTheHubIsTooOld(t *testing.T) {
	createRunner(t, "team", "ci", statusOf("Ready", ""))
	renameField := func(from, to string, want int) result {
		const fields = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/"
		crd := &metav1.PartialObjectMetadata{ObjectMeta: objectMeta("", "runners.flotilla.dev")}
		crd.APIVersion, crd.Kind = "apiextensions.k8s.io/v1", "CustomResourceDefinition"
		patch := fmt.Appendf(nil, `[{"op": "move", "from": %q, "path": %q}]`, fields+from, fields+to)
		must(t, admin.Patch(t.Context(), crd, client.RawPatch(types.JSONPatchType, patch)))
		var last result
		eventually(t, "the schema to be served", func() bool {
			last = run(t, "rollout restart ci -n team --dry-run")
			return last.code == want
		})
		return last
	}
	defer renameField("absent", "restartedAt", 0)
	renameField("restartedAt", "absent", 1).wants(1, "the hub is too old", "kubectl flotilla install")
}
