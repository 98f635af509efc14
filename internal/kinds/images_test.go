package kinds_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
)

func TestSetImages(t *testing.T) {
	// In a spec, @ marks each image that must change.
	const (
		web = `deployment.apps/web: {apiVersion: apps/v1, kind: Deployment, spec: {template: {spec: {containers: [{name: app, image: @}]}}}}`
		job = `cronjob.batch/j: {apiVersion: batch/v1, kind: CronJob, spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: app, image: old}]}}}}}}`
	)
	for _, c := range []struct {
		name, kind, spec, container, object string
		inOverrides                         bool
		left                                int
		err                                 string
	}{
		{name: "a Runner", kind: "Runner", spec: `image: @, initContainers: [{name: i, image: old}]`, container: "runtime"},
		{name: "every container", kind: "Runner", spec: `image: @, initContainers: [{name: i, image: @}]`, container: "*"},
		{name: "a wrong name", kind: "Runner", spec: `image: old, initContainers: [{name: i, image: old}]`, container: "ci", err: "use one of i, runtime"},
		{name: "an override stays", kind: "Runner", spec: `image: @, overrides: [{patch: {port: 1}}, {patch: {image: old}}]`, container: "runtime", left: 1},
		{name: "an override too", kind: "Runner", spec: `image: @, overrides: [{patch: {image: @}}]`, container: "runtime", inOverrides: true},
		{name: "--object of a Runner", kind: "Runner", spec: `image: old`, container: "*", object: "x", err: "is for a ManifestWorkload"},
		{name: "a pod", kind: "PodSpecWorkload", spec: `podSpec: {containers: [{name: a, image: old}, {name: b, image: @}]}`, container: "b"},
		{
			name: "an override's own container", kind: "PodSpecWorkload", container: "b", err: "only spec.overrides[0] has",
			spec: `podSpec: {containers: [{name: a, image: old}]}, overrides: [{patch: {podSpec: {containers: [{name: b, image: old}]}}}]`,
		},
		{name: "a pool", kind: "WorkerPool", spec: `workerImage: @`, container: "worker"},
		{name: "an earlier pool", kind: "WorkerPool", spec: `ateomImage: @`, container: "ateom"},
		{name: "exec nodes", kind: "RemoteExecNodes", spec: `coreImage: @, jobImage: old`, container: "ytserver"},
		{name: "image before coreImage", kind: "RemoteExecNodes", spec: `image: @, coreImage: old`, container: "ytserver"},
		{name: "a sidecar", kind: "RemoteExecNodes", spec: `coreImage: old, sidecars: ["name: s # why\nimage: @\n"]`, container: "s"},
		{name: "one object", kind: "ManifestWorkload", spec: "objects: {" + web + "}", container: "app"},
		{name: "two objects", kind: "ManifestWorkload", spec: "objects: {" + web + ", " + job + "}", container: "app", err: "cronjob.batch/j, deployment.apps/web: choose"},
		{name: "one of two", kind: "ManifestWorkload", spec: "objects: {" + web + ", " + job + "}", container: "*", object: "deployment.apps/web"},
		{name: "a wrong object", kind: "ManifestWorkload", spec: "objects: {" + web + "}", container: "app", object: "web", err: "use one of deployment.apps/web"},
		{
			name: "an object's override", kind: "ManifestWorkload", container: "app", inOverrides: true,
			spec: "objects: {" + web + "}, overrides: [{patch: {objects: {deployment.apps/web: {spec: {template: {spec: {containers: [{name: app, image: @}]}}}}}}}]",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := &unstructured.Unstructured{Object: kindtest.Parse[map[string]any](t, "spec: {"+strings.ReplaceAll(c.spec, "@", "old")+"}")}
			changed, left, err := named(t, c.kind).SetImages(w, kinds.ImageRequest{
				Images: map[string]string{c.container: "new"}, Objects: strings.Fields(c.object), InOverrides: c.inOverrides,
			})
			if c.err != "" {
				if err == nil || !strings.Contains(err.Error(), c.err) {
					t.Errorf("got error %v, want %q", err, c.err)
				}
				return
			}
			if err != nil || len(changed) != strings.Count(c.spec, "@") || len(left) != c.left {
				t.Errorf("changed %v and left %v, with error %v", changed, left, err)
			}
			kindtest.Equal(t, w.Object, "spec: {"+strings.ReplaceAll(c.spec, "@", "new")+"}")
		})
	}
}
