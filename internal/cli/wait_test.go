package cli_test

import (
	"context"
	"fmt"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// stuck has a workload on eu-1 that no hub acts on, so that every wait goes on.
func stuck(t *testing.T) (*v1alpha1.Runner, *v1alpha1.RemoteCluster) {
	t.Helper()
	order(t, "ci", v1alpha1.BundleSpec{Replicas: 2})
	return runner(t, "team", "ci", statusOf("Progressing", "Waiting.", share("eu-1", 1, 2, "Progressing"))), remoteCluster(t, "eu-1", v1alpha1.ReasonHeartbeat)
}

// waiting starts commands, and returns once each shows its phrase. The function that it returns
// checks that they all fail with some words.
func waiting(t *testing.T, flags string, lines map[string]string) (fail func(words string)) {
	t.Helper()
	var checks []func(string)
	for line, phrase := range lines {
		out, ends := start(t, line+flags)
		out.next(t, phrase)
		checks = append(checks, func(words string) {
			ends(1)
			out.next(t, words)
		})
	}
	return func(words string) {
		for _, check := range checks {
			check(words)
		}
	}
}

func TestWaitsEndWhenRightsAreTakenAway(t *testing.T) {
	stuck(t)
	binding := create(t, &rbacv1.ClusterRoleBinding{
		ObjectMeta: named("", "operator"),
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "operator"}},
	})
	allowed := func() bool { return run(t, "orphans --as operator").code == 0 }
	eventually(t, "the binding to take effect", allowed)
	link, kubeconfig := relayed(t)
	flags := " --as operator --kubeconfig " + kubeconfig
	drains := waiting(t, flags, map[string]string{"drain eu-1": "2 replicas"})
	others := waiting(t, flags, map[string]string{
		"status -w": "1/2", "clusters -w": "1/2", "rollout status ci": "Waiting.", "rebalance ci": "Pending", "rebalance --all": "Pending",
	})

	// An API server checks rights only as a watch starts.
	link.Cut()
	must(t, admin.Delete(t.Context(), binding))
	eventually(t, "the binding to lapse", func() bool { return !allowed() })
	must(t, link.Heal())
	drains("Ask the cluster's administrator")
	others("ask for the view role")
}

func TestWaitsEndWhenTheirSubjectIsDeleted(t *testing.T) {
	ci, rc := stuck(t)
	fail := waiting(t, " -n team", map[string]string{"status ci -w": "1/2", "rollout status ci": "Waiting.", "rebalance ci": "Pending"})
	must(t, admin.Delete(t.Context(), ci))
	fail(`"kubectl flotilla status -A" lists what there is`)

	fail = waiting(t, "", map[string]string{"clusters eu-1 -w": "Ready", "drain eu-1": "2 replicas"})
	must(t, admin.Delete(t.Context(), rc))
	fail("no cluster named eu-1")
}

func TestWaitsEndWhenTheHubIsUninstalled(t *testing.T) {
	stuck(t)
	fail := waiting(t, "", map[string]string{"clusters -w": "Ready", "drain eu-1": "2 replicas"})

	var crd unstructured.Unstructured
	crd.SetAPIVersion("apiextensions.k8s.io/v1")
	crd.SetKind("CustomResourceDefinition")
	crd.SetName("remoteclusters.flotilla.dev")
	serve := func(ctx context.Context, served bool) {
		must(t, admin.Patch(ctx, &crd, client.RawPatch(types.JSONPatchType, fmt.Appendf(nil, `[{"op": "replace", "path": "/spec/versions/0/served", "value": %t}]`, served))))
	}
	serve(t.Context(), false)
	fail(`run "kubectl flotilla install"`)
	serve(t.Context(), true)
	eventually(t, "the kind to be served again", func() bool { return run(t, "clusters").code == 0 })
}

func TestAWaitOutlivesTheLink(t *testing.T) {
	ci, _ := stuck(t)
	link, kubeconfig := relayed(t)
	out, ends := start(t, "rollout status ci --kubeconfig "+kubeconfig)
	out.next(t, "Waiting.")
	link.Cut()
	out.next(t, "trying again")
	done := statusOf("Ready", "", share("eu-1", 2, 2, "Ready"))
	done.Rollout = &v1alpha1.RolloutStatus{Phase: v1alpha1.RolloutComplete, LastGoodRevision: done.Revision}
	must(t, patchStatus(t.Context(), ci, done))
	must(t, link.Heal())
	ends(0)
}

func TestResumeEndsWhenTheWorkloadIsDeleted(t *testing.T) {
	ci := runner(t, "team", "ci", statusOf(v1alpha1.ReasonRolloutHalted, "Halted."))
	out, ends := start(t, "rollout resume ci -n team")
	eventually(t, "the pause", func() bool {
		return admin.Get(t.Context(), client.ObjectKeyFromObject(ci), ci) == nil && ci.Generation > 1
	})
	must(t, admin.Delete(t.Context(), ci))
	ends(1)
	out.next(t, `there is no Runner "ci"`)
}
