package view

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func TestObjectChanges(t *testing.T) {
	decode := func(objects string) (decoded map[string]any) {
		t.Helper()
		if err := yaml.Unmarshal([]byte(objects), &decoded); err != nil {
			t.Fatal(err)
		}
		return decoded
	}
	got := objectChanges(decode(`
configmap/a: {chart: v1, data: {conf: "a\nb\nc\n", more: "a\nc\n"}}
deployment.apps/a: {chart: v1, containers: [{name: app, image: "a:1", env: [{name: B, value: b}]}], pullSecrets: []}
job.batch/old: {}
persistentvolumeclaim/data: {apiVersion: v1, kind: PersistentVolumeClaim}
service/a: {ports: [{name: a, port: 1}, {name: b, port: 2}]}
service/same: {big: 9007199254740992}
widget/a: {big: 9007199254740992}
`), decode(`
configmap/a: {chart: v2, data: {conf: "a\nB\nc\n", more: "a\nb1\nb2\nc\n"}}
deployment.apps/a: {chart: v2, containers: [{name: app, image: "a:2", env: [{name: A, value: a}, {name: B, value: b}]}], pullSecrets: [{name: p}]}
job.batch/new: {}
service/a: {ports: [{name: b, port: 2}, {name: a, port: 1}]}
service/same: {big: 9007199254740992}
widget/a: {big: 9007199254740993}
`))
	want := []string{
		"job.batch/new added",
		"job.batch/old removed",
		"persistentvolumeclaim/data leaves the spec, and stays on the clusters",
		"configmap/a: data.conf, line 2: b → B",
		"configmap/a: data.more, line 2: (none) → b1 ⏎ b2",
		"deployment.apps/a: containers[app].env[A].value: (none) → a",
		"deployment.apps/a: containers[app].image: a:1 → a:2",
		"deployment.apps/a: pullSecrets[p].name: (none) → p",
		"service/a: the order of a list, or an empty field, changed",
		"widget/a: big: 9007199254740992 → 9007199254740993",
		"2 objects: chart: v1 → v2",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}
