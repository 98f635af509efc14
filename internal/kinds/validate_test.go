package kinds_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
)

// renderPatched treats fields as the result of an override.
func renderPatched(kind kinds.Kind, fields kinds.Fields) error {
	admitted, err := kind.Admit(fields)
	if err == nil {
		_, err = kind.Render(admitted, kindtest.Context(kind.Name, "w"))
	}
	return err
}

func TestOverridesThatRelease1AcceptedStayValid(t *testing.T) {
	for _, c := range []struct{ kind, fields string }{
		{"Runner", `image: r, env: [{name: A}, {name: A}], imagePullSecrets: [{name: s}, {name: s}]`},
		{"Runner", `image: r, resources: {claims: []}`},
		{"WorkerPool", `ateomImage: a, runDir: ""`},
		{"WorkerPool", `ateomImage: a, template: {resources: {claims: [{name: c}, {name: c}]}}`},
		{"PodSpecWorkload", `podSpec: {containers: [{name: a, image: a, ports: [{containerPort: 80}, {containerPort: 80}]}]}`},
		{"PodSpecWorkload", `podSpec: {containers: [{name: a, image: a}], restartPolicy: "", ephemeralContainers: []}`},
	} {
		if err := renderPatched(named(t, c.kind), kindtest.Parse[kinds.Fields](t, "{"+c.fields+"}")); err != nil {
			t.Errorf("%s {%s}: %v", c.kind, c.fields, err)
		}
	}
}

func TestAnOverrideCannotTurnAnObjectIntoASecret(t *testing.T) {
	err := renderPatched(named(t, "ManifestWorkload"), kindtest.Parse[kinds.Fields](t,
		`objects: {secret.example.com/a: {apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {key: hunter2}}}`))
	if got := fmt.Sprint(err); !strings.Contains(got, "[secret.example.com/a]: Invalid value: a Secret can't be inline") || strings.Contains(got, "hunter2") {
		t.Errorf("got %v", err)
	}
}

func manyContainers(count int) kinds.Fields {
	containers := make([]any, count)
	for i := range containers {
		containers[i] = map[string]any{"name": fmt.Sprintf("%x", i), "image": "a"}
	}
	return kinds.Fields{"podSpec": map[string]any{"containers": containers}}
}

func TestTheLargestSpecFitsTheCostBudget(t *testing.T) {
	// A container takes at least 39 bytes of a revision's 512 KiB.
	if _, err := named(t, "PodSpecWorkload").Render(manyContainers(512<<10/39), kindtest.Context("PodSpecWorkload", "w")); err != nil {
		t.Error(err)
	}
}

func TestEqualFieldsAreValidatedOnce(t *testing.T) {
	kind := named(t, "WorkerPool")
	for _, fields := range []string{`{ateomImage: a, workerImage: a}`, `{ateomImage: ""}`} {
		// Each validation allocates its own error.
		first := renderPatched(kind, kindtest.Parse[kinds.Fields](t, fields))
		second := renderPatched(kind, kindtest.Parse[kinds.Fields](t, fields))
		if first == nil || !errors.Is(second, first) {
			t.Errorf("%s: got %p and %p, want the same error", fields, first, second)
		}
	}
}

// BenchmarkValidate admits and renders the longest list that an override can leave, with and without the cache's help.
func BenchmarkValidate(b *testing.B) {
	kind, _ := kinds.Named("PodSpecWorkload")
	for name, step := range map[string]int64{"new": 1, "cached": 0} {
		b.Run(name, func(b *testing.B) {
			fields := manyContainers(512)
			pod, _ := fields["podSpec"].(map[string]any)
			for grace := int64(0); b.Loop(); grace += step {
				pod["terminationGracePeriodSeconds"] = grace
				if err := renderPatched(kind, fields); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
