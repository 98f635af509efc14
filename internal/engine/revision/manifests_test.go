package revision_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

const carriedWeb = `divide: deployment.apps/web, secrets: [token], objects: {deployment.apps/web: {apiVersion: apps/v1, kind: Deployment,
  metadata: {name: web, namespace: team, resourceVersion: "7", labels: {app.kubernetes.io/managed-by: Helm, flotilla.dev/bundle: forged}}, status: {replicas: 1},
  spec: {replicas: 3, template: {spec: {containers: [{name: c, image: v1, env: null, envFrom: [{secretRef: {name: token}}, {configMapRef: {name: settings}}]}]}}}}}`

func TestManifestsArriveAsWritten(t *testing.T) {
	h := newHub(t)
	h.secret("token", "true", "a")
	h.configMap("settings", "true", "a")
	rev, err := h.try(workload(t, v1alpha1.ManifestWorkloadKind, carriedWeb))
	must(t, err)
	out := rendered(t, rev, eu)
	if len(out.Objects) != 1 || len(out.Secrets) != 1 || out.Secrets[0] == "token" || out.SecretTargets[out.Secrets[0]].Name != "token" {
		t.Fatalf("%d objects, and the Secrets %v as %v", len(out.Objects), out.Secrets, out.SecretTargets)
	}
	kindtest.Equal(t, out.Objects[0], `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, labels: {app.kubernetes.io/managed-by: Helm,
  flotilla.dev/kind: ManifestWorkload, flotilla.dev/name: w, flotilla.dev/bundle: `+names.Bundle(rev.Workload)+`}},
  spec: {template: {spec: {containers: [{name: c, image: v1, envFrom: [{secretRef: {name: token}}, {configMapRef: {name: settings}}]}]}}}}`)
	kindtest.Equal(t, protocol.ScaleTarget(&out), `{apiVersion: apps/v1, kind: Deployment, name: web}`)

	again, err := h.try(workload(t, v1alpha1.ManifestWorkloadKind, carriedWeb+", volumes: Pinned, replicas: 9"))
	if must(t, err); again.ID != rev.ID {
		t.Error("volumes or replicas made a revision")
	}
}

func TestAnOverrideIsCheckedLikeTheObjects(t *testing.T) {
	for patch, want := range map[string]string{
		`metadata: {namespace: other}`:                                    "after spec.overrides[0]: spec.objects[deployment.apps/web].metadata.namespace",
		`metadata: {name: other}`:                                         "key must be deployment.apps/other",
		`spec: {template: {spec: {volumes: [{name: v, ephemeral: {}}]}}}`: "spec.volumes: Required",
	} {
		h := newHub(t)
		h.secret("token", "true", "a")
		_, err := h.try(workload(t, v1alpha1.ManifestWorkloadKind, carriedWeb+`, overrides: [{`+inUS+`, patch: {objects: {deployment.apps/web: {`+patch+`}}}}]`))
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", patch, err, want)
		}
	}
}

// Release 1 named no scale target, and its spokes' CRD drops the field.
func TestAnAbsentScaleTargetMeansTheOneThatIsNamed(t *testing.T) {
	rev, err := newHub(t).try(workload(t, "Runner", "image: v1"))
	must(t, err)
	out := rendered(t, rev, eu)
	named := *out.ScaleTarget
	out.ScaleTarget = nil
	if got := protocol.ScaleTarget(&out); got == nil || *got != named || protocol.Min(&v1alpha1.BundleSpec{Workload: rev.Workload, Rendered: out}) != 0 {
		t.Errorf("got %v, want %v at protocol 1", got, named)
	}
}

// The largest workload, with the most overrides, is what one tenant can make the hub work on.
func BenchmarkTheLargestManifestWorkload(b *testing.B) {
	var objects, overrides []string
	for i := range 128 {
		objects = append(objects, fmt.Sprintf(`deployment.apps/d%d: {apiVersion: apps/v1, kind: Deployment, metadata: {name: d%[1]d},
  spec: {template: {spec: {containers: [{name: c, env: [%s]}]}}}}`, i, strings.Repeat("{name: A, value: a},", 140)))
		overrides = append(overrides, fmt.Sprintf(`{patch: {objects: {deployment.apps/d%d: {spec: {paused: true}}}}}`, i))
	}
	t := &testing.T{}
	u := workload(t, v1alpha1.ManifestWorkloadKind, "objects: {"+strings.Join(objects, ",")+"}, overrides: ["+strings.Join(overrides[:64], ",")+"]")
	for i := 0; b.Loop(); i++ {
		// Another name defeats the cache.
		u.SetName(fmt.Sprint("w", i))
		if _, err := newHub(t).try(u); err != nil {
			b.Fatal(err)
		}
	}
}
