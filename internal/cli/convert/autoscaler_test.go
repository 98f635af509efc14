package convert_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/flotilla-fleet/flotilla/internal/cli/convert"
	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
)

func TestImportConvertsAnAutoscalerOfAWorkload(t *testing.T) {
	const (
		pool     = "apiVersion: ate.dev/v1alpha1, kind: WorkerPool"
		external = "[{type: External, external: {metric: {name: jobs}, target: {type: AverageValue, averageValue: 1}}}]"
		left     = "kind: HorizontalPodAutoscaler"
	)
	for name, c := range map[string]struct{ target, metrics, wantOutput, wantNote string }{
		"an upstream kind":     {pool, "[]", "kind: FleetAutoscaler", ""},
		"one of Flotilla's":    {"apiVersion: flotilla.dev/v1alpha1, kind: Runner", "[]", "  scaleTargetRef:\n    kind: Runner\n    name: w\n", ""},
		"another metric":       {pool, external, left, "a metric of type External"},
		"another API's Runner": {"apiVersion: example.com/v1, kind: Runner", "[]", left, "kubectl flotilla wrap"},
		"a Deployment":         {"apiVersion: apps/v1, kind: Deployment", "[]", left, "kubectl flotilla wrap"},
	} {
		documents, err := manifest.Parse("in.yaml", strings.NewReader(fmt.Sprintf("---\n{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, "+
			"metadata: {name: a}, spec: {scaleTargetRef: {%s, name: w}, maxReplicas: 9, metrics: %s}}", c.target, c.metrics)))
		if err != nil {
			t.Fatal(err)
		}
		if _, err := convert.ToFlotilla(documents); err != nil {
			t.Fatal(err)
		}
		if out, err := documents[0].YAML(); err != nil || !strings.Contains(string(out), c.wantOutput) {
			t.Errorf("%s: got %v and\n%s\nwant %q", name, err, out, c.wantOutput)
		}
		if notes := strings.Join(convert.Unconverted(documents), "\n"); !strings.Contains(notes, c.wantNote) || c.wantNote == "" && notes != "" {
			t.Errorf("%s: got the notes %q, want %q", name, notes, c.wantNote)
		}
	}
}
