package revision_test

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// If this test has to change, then upgrading the hub rolls every workload.
func TestStoredFormAndNamesAreStable(t *testing.T) {
	rev := hubWithConfig(t).build(workload(t, "Runner", configured+`, overrides: [{clusterNames: [us-1], patch: {port: 81, args: null}}]`))
	data, err := rev.Marshal()
	must(t, err)
	const want = `{"format":1,"workload":{"kind":"Runner","namespace":"team","name":"w"},` +
		`"fields":{"envFrom":[{"configMapRef":{"name":"settings"}},{"secretRef":{"name":"token"}}],"image":"r","imagePullSecrets":[{"name":"pull"}]},` +
		`"overrides":[{"clusterNames":["us-1"],"patch":{"args":null,"port":81}}],` +
		`"configMaps":{"settings":{"data":{"key":"fast"}}},"secretVersions":{"token":"e20738c2"},"pullSecrets":["pull"]}`
	if string(data) != want {
		t.Errorf("stored as %s", data)
	}
	out := rendered(t, rev, eu)
	kindtest.Equal(t, append(out.Secrets, rev.ID, out.ClusterInputs, out.Observe.TemplateHash),
		`[pull-7281d9299c32a39739de, token-927f26ad8140b4a97d5d, "3513669619", f6071195864a4009, 4754d157acb8733a]`)
}

func TestUnmarshalRefusesWhatItCannotRender(t *testing.T) {
	for data, want := range map[string]string{
		`{"format":2}`: "format 2",
		`{"format":1,"workload":{"kind":"Later"}}`: `unknown kind "Later"`,
		`[`: "reading a revision",
	} {
		if _, err := revision.Unmarshal([]byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", data, err, want)
		}
	}
}

func TestWhatMakesARevision(t *testing.T) {
	type object = *unstructured.Unstructured
	spec := func(name string, value any) func(object) {
		return func(u object) { must(t, unstructured.SetNestedField(u.Object, value, "spec", name)) }
	}
	for name, c := range map[string]struct {
		edit  func(object)
		isNew bool
	}{
		"the count":      {spec("replicas", int64(9)), false},
		"placement":      {spec("placement", map[string]any{"strategy": "Duplicated"}), false},
		"a rebuilt hub":  {func(u object) { u.SetUID("new"); u.SetGeneration(7) }, false},
		"a request":      {func(u object) { u.SetAnnotations(map[string]string{v1alpha1.AnnotationAdopt: "true"}) }, false},
		"an own field":   {spec("servicePorts", "Container"), true},
		"a passed label": {func(u object) { u.SetLabels(map[string]string{"app": "shop"}) }, true},
	} {
		u := workload(t, "PodSpecWorkload", twoContainers)
		before := newHub(t).build(u)
		c.edit(u)
		if isNew := newHub(t).build(u).ID != before.ID; isNew != c.isNew {
			t.Errorf("%s: a new revision is %t", name, isNew)
		}
	}
}

func TestRenderedObjectsAreOwnedAndObserved(t *testing.T) {
	rev := hubWithConfig(t).build(workload(t, "Runner", configured))
	out := rendered(t, rev, eu)
	for _, raw := range out.Objects {
		o := kindtest.Parse[*unstructured.Unstructured](t, string(raw.Raw))
		kindtest.Equal(t, o.GetLabels(), `{app.kubernetes.io/managed-by: flotilla, flotilla.dev/kind: Runner, flotilla.dev/name: w,
			flotilla.dev/bundle: `+names.Bundle(rev.Workload)+`}`)
		if o.GetNamespace() != "team" || o.Object["status"] != nil {
			t.Errorf("got %s", raw.Raw)
		}
	}
	d := kindtest.Parse[appsv1.Deployment](t, string(out.Objects[1].Raw))
	if hash := d.Spec.Template.Annotations[v1alpha1.AnnotationTemplateHash]; hash == "" || hash != out.Observe.TemplateHash || d.Spec.Replicas != nil {
		t.Errorf("observes %q in %s", out.Observe.TemplateHash, out.Objects[1].Raw)
	}
	kindtest.Equal(t, out.Observe.Selector, `matchLabels: {cloudlab.training/runner: w, flotilla.dev/kind: Runner, flotilla.dev/name: w}`)
}

func TestNativePoolIsObservedThroughItsDelegate(t *testing.T) {
	rev, native := newHub(t).build(workload(t, "WorkerPool", `ateomImage: a`)), eu
	native.Cluster.NativeWorkerPools = true
	kindtest.Equal(t, rendered(t, rev, native).Observe, `
selector: {matchLabels: {ate.dev/worker-pool: w}}
delegate: {deployment: w-deployment, podSpec: {containers: [{name: ateom, image: a, resources: {}}]}}`)
	kindtest.Equal(t, rev.Selector, `ate.dev/worker-pool=w`)
}

func TestRestoreUndoesTheRevisionAndKeepsTheRest(t *testing.T) {
	h := newHub(t)
	old := workload(t, "PodSpecWorkload", twoContainers+`, replicas: 1, overrides: [{`+inUS+`, patch: {podSpec: {hostname: null}}}]`)
	old.SetLabels(map[string]string{"app": "old"})
	rev := h.build(old)

	u := workload(t, "PodSpecWorkload", `podSpec: {overhead: {cpu: "1e1.5"}}, servicePorts: Container, replicas: 9, placement: {clusterNames: [eu-1]}`)
	u.SetLabels(map[string]string{"tier": "new", "kustomize.toolkit.fluxcd.io/name": "apps"})
	must(t, stored(t, rev).Restore(u))

	if got := h.build(u.DeepCopy()).ID; got != rev.ID {
		t.Errorf("restored %s as %s: %v", rev.ID, got, u)
	}
	kindtest.Equal(t, u.GetLabels(), `{app: old, kustomize.toolkit.fluxcd.io/name: apps}`)
	spec, _, _ := unstructured.NestedMap(u.Object, "spec")
	kindtest.Equal(t, []any{spec["replicas"], spec["placement"]}, `[9, {clusterNames: [eu-1]}]`)
	if rev.Restore(workload(t, "Runner", `image: r`)) == nil {
		t.Error("restored to another kind")
	}
}

func TestPrivileges(t *testing.T) {
	native := us
	native.Cluster.NativeWorkerPools = true
	overridden := twoContainers + `, overrides: [{` + inUS + `, patch: {podSpec: {initContainers: [{name: i, image: i, securityContext: {privileged: true}}]}}}]`
	for _, c := range []struct {
		name, kind, spec string
		target           revision.Target
		want             string
	}{
		{"a Runner", "Runner", configured, eu, ""},
		{"beside an override", "PodSpecWorkload", overridden, eu, ""},
		{"through an override", "PodSpecWorkload", overridden, us, `privileged (container "i"`},
		{"the host's network", "PodSpecWorkload", `podSpec: {hostNetwork: true, containers: [{name: a, image: a}]}`, eu, "hostNetwork=true"},
		{"a worker", "WorkerPool", `ateomImage: a`, eu, `privileged (container "ateom"`},
		{"a native worker", "WorkerPool", `ateomImage: a, sandboxClass: microvm`, native, `"dev-kvm"`},
	} {
		got, err := revision.Privileges(rendered(t, hubWithConfig(t).build(workload(t, c.kind, c.spec)), c.target))
		if err != nil || !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, err, c.want)
		}
	}
	if _, err := revision.Privileges(v1alpha1.Rendered{Objects: []runtime.RawExtension{{Raw: []byte(`{"apiVersion":"apps/v1","kind":"Deployment"}`)}}}); err == nil {
		t.Error("an unreadable pod passed for a harmless one")
	}
}
