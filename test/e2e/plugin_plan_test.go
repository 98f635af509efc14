package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/report"
)

// piped runs kubectl on a manifest, in the story's namespace.
func (s *story) piped(manifest string, args ...string) string {
	s.Helper()
	out, err := s.fleet.Kubectl(s.ctx, manifest, append(args, "--namespace", s.ns, "-f", "-")...)
	s.must(err)
	return out
}

func (s *story) onlyPlanned(out string) (planned report.Planned, after shares) {
	s.Helper()
	var plan report.Plan
	s.must(json.Unmarshal([]byte(out), &plan))
	if len(plan.Workloads) != 1 {
		s.Fatalf("want one workload in %s", out)
	}
	after = shares{}
	for _, row := range plan.Workloads[0].Clusters {
		if row.After > 0 {
			after[row.Cluster] = row.After
		}
	}
	return plan.Workloads[0], after
}

// foretell plans a manifest, applies it, and wants the shares, revision, objects and restarts that the plan gave.
func (w workload) foretell(manifest string, apply ...string) {
	s := w.s
	s.Helper()
	planned, after := s.onlyPlanned(s.piped(manifest, "flotilla", "plan", "--render", "-o", "json"))
	pods := w.podUIDs()
	s.piped(manifest, append([]string{"apply"}, apply...)...)
	w.await("is as planned", func(status *v1alpha1.FleetStatus) error {
		return errors.Join(equal(status.Revision, planned.Revision), equal(sharesOf(status), after),
			is(status.Conditions, v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonReady))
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
			s.Errorf("%s kept %d of %d pods, and the plan said of restarts: %t", row.Cluster, kept, want, row.Restarts)
		}
		for i, sent := range w.bundle(row.Cluster).Spec.Objects {
			var object map[string]any
			s.must(json.Unmarshal(sent.Raw, &object))
			if spec, ok := object["spec"].(map[string]any); ok && object["kind"] == "Deployment" {
				spec["replicas"] = float64(row.After)
			}
			s.must(equal(row.Objects[i], object))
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
			s := begin(t)
			fields := "image: v1"
			if strategy == "Capacity" || strategy == "Packed" {
				s.offer(shares{eu1: 2, us1: 4})
				fields = s.withGPU()
			}
			for _, edit := range edits {
				s.workload("Runner", "ci").foretell(runnerManifest(fields + ", " + edit))
			}
		})
	}
}

func TestPluginPlanFollowsInputsAndServerSideApply(t *testing.T) {
	t.Parallel()
	s := begin(t)
	w := s.workload("Runner", "ci")
	const spec = "image: v1, envFrom: [{secretRef: {name: token}}]"
	secret := func(value string) string {
		return fmt.Sprintf("---\n"+`{apiVersion: v1, kind: Secret, metadata: {name: token, labels: {flotilla.dev/propagate: "true"}}, stringData: {key: %s}}`, value)
	}
	w.foretell(secret("one")+"\n---\n"+runnerManifest(spec+", args: [a]"), "--server-side")
	w.foretell(runnerManifest(spec), "--server-side")
	w.foretell(secret("two"), "--server-side")

	// A tenant may not list Bundles, and gets the same answer from the status.
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: s.ns},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "flotilla-view-clusters"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: s.ns}},
	}
	s.must(s.hub.Create(s.ctx, binding))
	s.Cleanup(func() { s.must(s.hub.Delete(s.ctx, binding)) })
	s.kubectl("create", "rolebinding", "tenant", "--clusterrole=edit", "--user="+s.ns)
	s.eventually("the tenant has its rights", func() error {
		_, err := s.fleet.Kubectl(s.ctx, "", "get", "runners.flotilla.dev,remoteclusters", "--namespace", s.ns, "--as", s.ns)
		return err
	})
	scaled := runnerManifest(spec + ", replicas: 5")
	admins, _ := s.onlyPlanned(s.piped(scaled, "flotilla", "plan", "-o", "json"))
	tenants, _ := s.onlyPlanned(s.piped(scaled, "flotilla", "plan", "-o", "json", "--as", s.ns))
	s.must(equal(tenants.Clusters, admins.Clusters))
}

func TestPluginPlanPredictsTheLossOfACluster(t *testing.T) {
	s := begin(t)
	w := s.create("Runner", "ci", "image: v1, replicas: 4, placement: {preferences: [{clusterNames: [us-1], weight: 2}], failover: {afterSeconds: 600}}")
	w.awaitReady(shares{eu1: 1, eu2: 1, us1: 2})
	_, after := s.onlyPlanned(s.kubectl("flotilla", "plan", "--without", eu1, "--check", "-o", "json"))
	s.launch("plan", "--without", "eu-1,eu-2", "--check").ends(3, "2 replicas wouldn't be replaced", "is held")

	w.edit("placement: {failover: {afterSeconds: 0}}")
	s.cut(eu1)
	// It keeps its share while it is silent.
	after[eu1] = 1
	w.await("has failed over", func(status *v1alpha1.FleetStatus) error { return equal(sharesOf(status), after) })
}
