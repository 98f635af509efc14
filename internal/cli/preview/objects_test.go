package preview

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

func TestWhichManifestsRestartPods(t *testing.T) {
	// rendered sets one field in the spec of the edited object.
	rendered := func(edited, field string) *v1alpha1.Rendered {
		r := &v1alpha1.Rendered{ScaleTarget: &v1alpha1.ObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "web"}}
		for _, o := range [][3]string{{"apps/v1", "Deployment", "web"}, {"apps/v1", "DaemonSet", "logs"}, {"batch/v1", "Job", "once"}, {"batch/v1", "CronJob", "daily"}} {
			spec := "{}"
			if o[2] == edited {
				spec = fmt.Sprintf(`{%q: 1}`, field)
			}
			r.Objects = append(r.Objects, runtime.RawExtension{Raw: fmt.Appendf(nil, `{"apiVersion": %q, "kind": %q, "metadata": {"name": %q}, "spec": %s}`, o[0], o[1], o[2], spec)})
		}
		return r
	}
	for _, c := range []struct{ edited, field, want string }{
		{"web", "template", "true []"},
		{"web", "minReadySeconds", "false []"},
		{"logs", "template", "false [daemonset.apps/logs]"},
		{"once", "backoffLimit", "false [job.batch/once]"},
		{"daily", "jobTemplate", "false []"},
	} {
		var row view.PlannedShare
		err := addManifestRestarts(&row, rendered("", ""), rendered(c.edited, c.field))
		if got := fmt.Sprint(row.Restarts, row.OtherRestarts); err != nil || got != c.want {
			t.Errorf("an edit of %s's %s gives %s (%v), want %s", c.edited, c.field, got, err, c.want)
		}
	}
}

func TestWhichEditsRestartANativePool(t *testing.T) {
	kind, _ := kinds.Named("WorkerPool")
	rendered := func(spec string) *v1alpha1.Rendered {
		pool := kindtest.Parse[*v1alpha1.WorkerPool](t, "{metadata: {namespace: team, name: w}, spec: {"+spec+"}}")
		built, err := revision.Build(kind, pool, &revision.Objects{}, nil)
		if err != nil {
			t.Fatal(err)
		}
		r, err := built.Render(revision.Target{Cluster: render.Cluster{NativeWorkerPools: true}})
		if err != nil {
			t.Fatal(err)
		}
		return &r
	}
	for spec, want := range map[string]bool{
		"workerImage: a": false,
		"ateomImage: a":  false,
		"workerImage: b": true,
		"workerImage: a, sandboxClasses: [{name: microvm}]":   true,
		"workerImage: a, template: {labels: {tier: gold}}":    true,
		`workerImage: a, restartedAt: "2030-01-02T03:04:05Z"`: true,
	} {
		var row view.PlannedShare
		if err := addRestarts(&row, kind, rendered("workerImage: a"), rendered(spec)); err != nil || row.Restarts != want {
			t.Errorf("an edit to %s restarts pods: %t (%v), want %t", spec, row.Restarts, err, want)
		}
	}
}
