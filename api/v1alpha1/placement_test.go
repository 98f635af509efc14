package v1alpha1_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
)

func TestPlacementAndRolloutAreValidated(t *testing.T) {
	cluster, err := controlplane.StartAPIServer(t.Context(), controlplane.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := cluster.Stop(); err != nil {
			t.Error(err)
		}
	})
	if _, err := envtest.InstallCRDs(cluster.Config, envtest.CRDInstallOptions{Paths: []string{"../../deploy/hub/crds"}}); err != nil {
		t.Fatal(err)
	}
	c, err := client.New(cluster.Config, client.Options{})
	if err != nil {
		t.Fatal(err)
	}

	const runner, remote = "Runner", "RemoteCluster"
	for _, tc := range []struct{ kind, spec, refusal string }{
		{runner, `placement: {}, rollout: {}`, ""},
		{runner, `placement: {maxUnavailable: 10%, spreadBy: topology.kubernetes.io/region, tolerations: [{operator: Exists}]}`, ""},
		{runner, `placement: {maxUnavailable: 4294967296}`, "spec.placement.maxUnavailable"},
		{runner, `placement: {maxUnavailable: "3"}`, "spec.placement.maxUnavailable"},
		{runner, `placement: {spreadBy: "two words"}`, "spec.placement.spreadBy"},
		{runner, `placement: {tolerations: [{value: x}]}`, "needs operator Exists"},
		{runner, `placement: {tolerations: [{key: k, operator: Gt}]}`, "operator must be"},
		{runner, `placement: {preferences: [{minReplicas: 3, maxReplicas: 2}]}`, "preferences[0].minReplicas"},
		{runner, `placement: {strategy: Duplicated, preferences: [{maxReplicas: 2}]}`, ""},
		{runner, `placement: {strategy: Duplicated, preferences: [{minReplicas: 2}]}`, "no effect"},
		{runner, `rollout: {maxConcurrent: 0%}`, "spec.rollout.maxConcurrent"},
		{runner, `rollout: {stages: [{name: a}, {name: a}]}`, "must differ"},
		{runner, `rollout: {stages: [{name: rest}]}`, "stages[0].name"},
		{remote, `taints: [{key: k, effect: NoSelect, timeAdded: null}, {key: k, effect: NoSelectIfNew, timeAdded: "2026-01-01T00:00:00Z"}]`, ""},
		{remote, `taints: [{key: k, effect: NoSelect, timeAdded: "2026-01-01t00:00:00z"}]`, "spec.taints[0]"},
	} {
		t.Run(tc.spec, func(t *testing.T) {
			spec := tc.spec
			if tc.kind == runner {
				spec += ", image: example.com/runner"
			}
			var obj unstructured.Unstructured
			manifest := fmt.Sprintf(`{apiVersion: flotilla.dev/v1alpha1, kind: %s, metadata: {name: a, namespace: default}, spec: {%s}}`, tc.kind, spec)
			if err := yaml.Unmarshal([]byte(manifest), &obj); err != nil {
				t.Fatal(err)
			}
			err := c.Create(t.Context(), &obj, client.DryRunAll)
			if (err == nil) != (tc.refusal == "") || err != nil && !strings.Contains(err.Error(), tc.refusal) {
				t.Errorf("got error %v, want refusal %q", err, tc.refusal)
			}
		})
	}
}
