package kinds_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
)

func object(t *testing.T, kind, spec string) *unstructured.Unstructured {
	t.Helper()
	return kindtest.Parse[*unstructured.Unstructured](t,
		`{apiVersion: flotilla.dev/v1alpha1, kind: `+kind+`, metadata: {name: w, namespace: default}, spec: {`+spec+`}}`)
}

func named(t *testing.T, name string) kinds.Kind {
	t.Helper()
	kind, ok := kinds.Named(name)
	if !ok {
		t.Fatalf("no kind is named %s", name)
	}
	return kind
}

func TestEveryKindHasItsOwnFields(t *testing.T) {
	for _, kind := range kinds.All() {
		if _, err := kind.Fields(kind.New()); err != nil {
			t.Errorf("%s: %v", kind.Name, err)
		}
		for _, shared := range []string{"replicas", "instanceCount", "placement", "rollout", "overrides"} {
			if kind.Owns(shared) {
				t.Errorf("%s owns %s", kind.Name, shared)
			}
		}
	}
	if _, err := named(t, "Runner").Fields(&v1alpha1.WorkerPool{}); err == nil {
		t.Error("a WorkerPool passed for a Runner")
	}
}

func TestDecodeKeepsTheValidFields(t *testing.T) {
	for tooLong, want := range map[string]string{
		`resources: {limits: {cpu: "1e1.5"}}`:        `spec.resources.limits.cpu: Invalid value: "1e1.5": must be a quantity`,
		`resources: {limits: {cpu: "1e-999999999"}}`: `spec.resources.limits.cpu: Invalid value: "1e-999999999": is out of range`,
		`port: 4294967376`:                           `spec.port: Invalid value: "4294967376": must be an integer of 32 bits`,
		`env: [{name: A}, {name: [B]}]`:              `spec.env[1].name: Invalid value: "[B]": must be a string`,
		`args: a, nodeSelector: b`:                   `spec.args: Invalid value: "a": must be a list`,
	} {
		u := object(t, "Runner", `image: r, replicas: 7, placement: {clusterNames: [eu-1]}, `+tooLong)
		u.Object["status"] = map[string]any{"readyReplicas": int64(5)}
		w, err := named(t, "Runner").Decode(u)
		if err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", tooLong, err, want)
		}
		if w.GetName() != "w" || w.Count() != 7 || w.FleetStatus().ReadyReplicas != 5 || len(w.FleetSpec().Placement.ClusterNames) != 1 {
			t.Errorf("%s: kept only %+v", tooLong, w)
		}
	}
}

func TestDecodeIgnoresFieldsOfALaterRelease(t *testing.T) {
	w, err := named(t, "Runner").Decode(object(t, "Runner", `image: r, later: 1, resources: {limits: {cpu: 2, memory: "1e9"}}`))
	if err != nil {
		t.Fatal(err)
	}
	fields, _ := named(t, "Runner").Fields(w)
	kindtest.Equal(t, fields, `{image: r, resources: {limits: {cpu: "2", memory: "1e9"}}}`)
}

func TestToolsMetadataStaysAtTheHub(t *testing.T) {
	all := kindtest.Parse[map[string]string](t, `
app: shop
flotilla.dev: no-prefix
notfluxcd.io/a: mine
kubectl.kubernetes.io/last-applied-configuration: x
kustomize.toolkit.fluxcd.io/name: x
argocd.argoproj.io/tracking-id: x
flotilla.dev/approve: x
deployment.kubernetes.io/revision: x
pod-template-hash: x`)
	const mine = `{app: shop, flotilla.dev: no-prefix, notfluxcd.io/a: mine}`
	for kind, want := range map[string][2]string{"PodSpecWorkload": {mine, mine}, "WorkerPool": {mine, "null"}, "Runner": {"null", "null"}} {
		labels, annotations := named(t, kind).InheritedMetadata(&metav1.ObjectMeta{Labels: all, Annotations: all})
		kindtest.Equal(t, labels, want[0])
		kindtest.Equal(t, annotations, want[1])
	}
}

func TestInputNamesIncludeWhatOverridesName(t *testing.T) {
	kind := named(t, "RemoteExecNodes")
	w, err := kind.Decode(object(t, kind.Name, kindtest.ExecNodes+`, overrides: [
		{patch: {remoteClusterSpec: {name: other}}}, {patch: {imgae: x}}, {patch: {configOverrides: {name: tuning}}}]`))
	must(t, err)
	inputs := kind.InputNames(w)
	kindtest.Equal(t, inputs.Ytsaurus, `[other, yt]`)
	kindtest.Equal(t, inputs.ConfigMaps, `[tuning]`)
	kindtest.Equal(t, named(t, "Runner").InputNames(&v1alpha1.Runner{}), `{}`)
}

func TestInputNamesMergeNoOtherField(t *testing.T) {
	kind := named(t, "RemoteExecNodes")
	// Merging a mount that has no path would fail, and hide the name.
	w, err := kind.Decode(object(t, kind.Name, kindtest.ExecNodes+
		`, overrides: [{patch: {remoteClusterSpec: {name: other}, volumeMounts: [{name: data}]}}]`))
	must(t, err)
	kindtest.Equal(t, kind.InputNames(w).Ytsaurus, `[other, yt]`)
}

func TestLongListsAreNotMerged(t *testing.T) {
	kind := named(t, "PodSpecWorkload")
	pod := func(key string, items int) string {
		return `{"podSpec": {"containers": [{"name": "a", "` + key + `": [` + strings.Repeat(`{"name": "A"}, `, items-1) + `{"name": "B"}]}]}}`
	}
	for _, key := range []string{"env", "$setElementOrder/env", "$deleteFromPrimitiveList/args", "$retainKeys"} {
		_, err := kind.ParsePatch([]byte(pod(key, 513)), nil)
		if want := "podSpec.containers[0]." + key + ": Too many: 513"; err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	patch, err := kind.ParsePatch([]byte(pod("env", 512)), nil)
	must(t, err)
	_, err = kind.Apply(kindtest.Parse[kinds.Fields](t, pod("env", 513)), patch)
	if want := "can't patch spec.podSpec.containers[0].env: Too many: 513"; err == nil || !strings.HasPrefix(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestSummarizeReachesTheKind(t *testing.T) {
	var nodes v1alpha1.RemoteExecNodes
	named(t, "RemoteExecNodes").Summarize(&nodes)
	named(t, "Runner").Summarize(&v1alpha1.Runner{})
	if nodes.Status.ReleaseStatus == "" {
		t.Error("releaseStatus is unset")
	}
}

func TestAdmitFillsInDefaults(t *testing.T) {
	admitted, err := named(t, "PodSpecWorkload").Admit(kindtest.Parse[kinds.Fields](t,
		`podSpec: {containers: [{name: a, ports: [{containerPort: 80}]}]}`))
	must(t, err)
	kindtest.Equal(t, admitted, `{servicePorts: Sequential, podSpec: {containers: [{name: a, ports: [{containerPort: 80, protocol: TCP}]}]}}`)
}

func TestConstraints(t *testing.T) {
	for _, c := range []struct{ kind, spec, want string }{
		{"Runner", `image: r`, `{}`},
		{"RemoteExecNodes", kindtest.ExecNodes, `{StatefulSet: true}`},
		{"ManifestWorkload", oneObject, `{Undivided: true}`},
		{"ManifestWorkload", `divide: deployment.apps/a, volumes: Disposable`, `{Volumes: Disposable}`},
		{"ManifestWorkload", `divide: statefulset.apps/a, volumes: Pinned`, `{StatefulSet: true, Volumes: Pinned}`},
	} {
		kind := named(t, c.kind)
		w, err := kind.Decode(object(t, c.kind, c.spec))
		must(t, err)
		kindtest.Equal(t, kind.Constraints(w), c.want)
	}
}
