package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// kubectlWithInput runs kubectl on a manifest, in the test's namespace.
func (e *testEnv) kubectlWithInput(manifest string, args ...string) string {
	e.Helper()
	out, err := e.fleet.Kubectl(e.ctx, manifest, append(args, "--namespace", e.ns, "-f", "-")...)
	e.Must(err)
	return out
}

func (e *testEnv) parsePlan(out string) (planned view.PlannedWorkload, after shares) {
	e.Helper()
	var plan view.Plan
	e.Must(json.Unmarshal([]byte(out), &plan))
	if len(plan.Workloads) != 1 {
		e.Fatalf("want one workload in %s", out)
	}
	after = shares{}
	for _, row := range plan.Workloads[0].Clusters {
		if row.After > 0 {
			after[row.Cluster] = row.After
		}
	}
	return plan.Workloads[0], after
}

// checkPlan plans a manifest, applies it, and wants the shares, revision, objects and restarts that the plan gave.
func (w workload) checkPlan(manifest string, apply ...string) {
	e := w.env
	e.Helper()
	planned, after := e.parsePlan(e.kubectlWithInput(manifest, "flotilla", "plan", "--render", "-o", "json"))
	pods := w.podUIDs()
	e.kubectlWithInput(manifest, append([]string{"apply"}, apply...)...)
	w.await("is as planned", func(status *v1alpha1.FleetStatus) error {
		return errors.Join(check.Equal(status.Revision, planned.Revision), check.Equal(sharesOf(status), after),
			hasCondition(status.Conditions, v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonReady))
	})
	for _, row := range planned.Clusters {
		if row.After == 0 {
			continue
		}
		var kept int32
		for _, pod := range w.pods(row.Cluster) {
			if pods[pod.UID] != "" {
				kept++
			}
		}
		if want := min(row.Before, row.After); row.Restarts && kept > 0 || !row.Restarts && kept != want {
			e.Errorf("%s kept %d of %d pods, and the plan said of restarts: %t", row.Cluster, kept, want, row.Restarts)
		}
		for i, sent := range w.bundle(row.Cluster).Spec.Objects {
			var object map[string]any
			e.Must(json.Unmarshal(sent.Raw, &object))
			if spec, ok := object["spec"].(map[string]any); ok && object["kind"] == "Deployment" {
				spec["replicas"] = float64(row.After)
			}
			e.Must(check.Equal(row.Objects[i], object))
		}
	}
}

func runnerManifest(spec string) string {
	return "apiVersion: flotilla.dev/v1alpha1\nkind: Runner\nmetadata: {name: ci}\nspec: {" + spec + "}"
}

func TestPluginPlanPredictsEachStrategyAndEdit(t *testing.T) {
	t.Parallel()
	for strategy, edits := range map[string][]string{
		"Weighted": {
			"replicas: 4, placement: {preferences: [{clusterNames: [eu-1], weight: 3}]}",
			// What a manifest leaves out is dropped.
			"replicas: 4, overrides: [{clusterNames: [us-1], patch: {image: v2}}]",
		},
		"Capacity": {
			"replicas: 2, placement: {strategy: Capacity}",
			"replicas: 5, placement: {strategy: Capacity}",
		},
		"Packed": {
			"replicas: 3, placement: {strategy: Packed, preferences: [{clusterNames: [eu-1]}, {clusterNames: [us-1]}]}",
			"replicas: 2, placement: {strategy: Packed, clusterNames: [us-1, eu-2]}",
		},
		"Duplicated": {
			"placement: {strategy: Duplicated, maxClusters: 2}",
			"port: 8080, placement: {strategy: Duplicated}",
		},
	} {
		t.Run(strategy, func(t *testing.T) {
			t.Parallel()
			e := newEnv(t)
			fields := "image: v1"
			if strategy == "Capacity" || strategy == "Packed" {
				e.addGPUs(shares{eu1: 2, us1: 4})
				fields = e.withGPU()
			}
			for _, edit := range edits {
				e.workload("Runner", "ci").checkPlan(runnerManifest(fields + ", " + edit))
			}
		})
	}
}

func TestPluginPlanFollowsInputsAndServerSideApply(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w := e.workload("Runner", "ci")
	const spec = "image: v1, envFrom: [{secretRef: {name: token}}]"
	secret := func(value string) string {
		return fmt.Sprintf("---\n"+`{apiVersion: v1, kind: Secret, metadata: {name: token, labels: {flotilla.dev/propagate: "true"}}, stringData: {key: %s}}`, value)
	}
	w.checkPlan(secret("one")+"\n---\n"+runnerManifest(spec+", args: [a]"), "--server-side")
	w.checkPlan(runnerManifest(spec), "--server-side")
	w.checkPlan(secret("two"), "--server-side")

	// A tenant may not list Bundles, and gets the same plan from the status.
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: e.ns},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "flotilla-view-clusters"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: e.ns}},
	}
	e.Must(e.hub.Create(e.ctx, binding))
	e.Cleanup(func() { e.Must(e.hub.Delete(e.ctx, binding)) })
	e.kubectl("create", "rolebinding", "tenant", "--clusterrole=edit", "--user="+e.ns)
	e.Eventually("the tenant has its rights", func() error {
		_, err := e.fleet.Kubectl(e.ctx, "", "get", "runners.flotilla.dev,remoteclusters", "--namespace", e.ns, "--as", e.ns)
		return err
	})
	scaled := runnerManifest(spec + ", replicas: 5")
	admins, _ := e.parsePlan(e.kubectlWithInput(scaled, "flotilla", "plan", "-o", "json"))
	tenants, _ := e.parsePlan(e.kubectlWithInput(scaled, "flotilla", "plan", "-o", "json", "--as", e.ns))
	e.Must(check.Equal(tenants.Clusters, admins.Clusters))
}

func TestPluginPlanPredictsTheLossOfACluster(t *testing.T) {
	e := newExclusiveEnv(t, silenceQueue)
	w := e.create("Runner", "ci", "image: v1, replicas: 4, placement: {preferences: [{clusterNames: [us-1], weight: 2}], failover: {afterSeconds: 600}}")
	w.awaitReady(shares{eu1: 1, eu2: 1, us1: 2})
	_, after := e.parsePlan(e.kubectl("flotilla", "plan", "--without", eu1, "--check", "-o", "json"))
	e.startPlugin("plan", "--without", "eu-1,eu-2", "--check").awaitExit(3, "2 replicas wouldn't be replaced", "is held")

	w.edit("placement: {failover: {afterSeconds: 0}}")
	e.cut(eu1)
	// eu-1 keeps its share while it is silent.
	after[eu1] = 1
	w.await("has failed over", func(status *v1alpha1.FleetStatus) error { return check.Equal(sharesOf(status), after) })
}
