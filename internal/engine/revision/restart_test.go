package revision_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
)

const restarted = `, restartedAt: "2030-01-02T04:04:05+01:00"`

func TestARestartIsPartOfTheRevision(t *testing.T) {
	h := newHub(t)
	before, after := h.build(workload(t, "Runner", "image: r")), h.build(workload(t, "Runner", "image: r"+restarted))
	if data, _ := before.Marshal(); bytes.Contains(data, []byte("restart")) {
		t.Errorf("a workload that was never restarted has a new stored form: %s", data)
	}
	if !restarts(t, before, after, eu) {
		t.Error("the pods stay")
	}
	for from, to := range map[string]*revision.Revision{"image: r" + restarted: before, "image: r": after} {
		u := workload(t, "Runner", from)
		must(t, stored(t, to).Restore(u))
		if got := h.build(u).ID; got != to.ID {
			t.Errorf("restored %s as %s: %v", to.ID, got, u)
		}
	}
	_, err := h.try(workload(t, "Runner", "image: r, overrides: [{patch: {image: s"+restarted+"}}]"))
	wantError[*revision.InvalidError](t, err, "applies to the whole fleet")
}

func TestAnAgentReportsTheRestartOfItsPods(t *testing.T) {
	native := eu
	native.Cluster.NativeWorkerPools = true
	for kind, spec := range map[string]string{
		"Runner":     "image: r",
		"WorkerPool": "ateomImage: a, template: {tolerations: [{key: spot}]}",
		"ManifestWorkload": `objects: {
			configmap/c: {apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {text: flotilla.dev/restarted-at}},
			daemonset.apps/x: {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: x}, spec: {template: {spec: {containers: [{name: c, image: i}]}}}}}`,
	} {
		for edit, want := range map[string]string{"": "null", restarted: `"2030-01-02T03:04:05Z"`} {
			applied := &v1alpha1.AppliedBundle{}
			applied.Spec.Rendered = rendered(t, newHub(t).build(workload(t, kind, spec+edit)), native)
			if got, _ := json.Marshal(protocol.DescribeApplied(applied).RestartedAt); string(got) != want {
				t.Errorf("%s: got %s, want %s", kind, got, want)
			}
		}
	}
}

func TestANativePoolRestartsByAToleration(t *testing.T) {
	native := eu
	native.Cluster.NativeWorkerPools = true
	rev := newHub(t).build(workload(t, "WorkerPool", "ateomImage: a, template: {tolerations: [{key: spot}]}"+restarted))
	kindtest.Equal(t, pod(t, rev, native).Tolerations,
		`[{key: spot}, {key: flotilla.dev/restarted-at, operator: Equal, value: 20300102T030405Z, effect: PreferNoSchedule}]`)
	if d := rendered(t, rev, native).Observe.Delegate; !bytes.Contains(d.PodSpec.Raw, []byte("20300102T030405Z")) {
		t.Errorf("an agent of release 1 wouldn't wait for the restart: %s", d.PodSpec.Raw)
	}
	template, err := revision.Pod(rendered(t, rev, eu))
	must(t, err)
	kindtest.Equal(t, []any{template.Annotations["flotilla.dev/restarted-at"], template.Spec.Tolerations}, `["2030-01-02T03:04:05Z", [{key: spot}]]`)

	_, err = newHub(t).try(workload(t, "WorkerPool", "ateomImage: a, template: {tolerations: ["+strings.Repeat("{key: k},", 16)+"]}"+restarted))
	wantError[*revision.InvalidError](t, err, "substrate allows only 16")
}

func TestARestartOfManifestsRunsNoJobAgain(t *testing.T) {
	for _, c := range []struct {
		group, kind, spec string
		want              bool
	}{
		{"apps", "Deployment", "", true},
		{"apps", "StatefulSet", "", true},
		{"apps", "DaemonSet", "", true},
		{"apps", "DaemonSet", "updateStrategy: {type: OnDelete}", false},
		{"batch", "Job", "", false},
	} {
		object := strings.ToLower(c.kind) + "." + c.group + "/x: {apiVersion: " + c.group + "/v1, kind: " + c.kind + `, metadata: {name: x},
			spec: {template: {metadata: {annotations: {own: kept}}, spec: {containers: [{name: c, image: i}]}}, ` + c.spec + "}}"
		raw := rendered(t, newHub(t).build(workload(t, "ManifestWorkload", "objects: {"+object+"}"+restarted)), eu).Objects[0].Raw
		if bytes.Contains(raw, []byte(`{"flotilla.dev/restarted-at":"2030-01-02T03:04:05Z","own":"kept"}`)) != c.want {
			t.Errorf("%s %s: want a restart to be %t, and got %s", c.kind, c.spec, c.want, raw)
		}
	}
}
