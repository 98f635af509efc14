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

// createStuckWorkload creates a workload on eu-1. No hub acts on it, so no wait ends by itself.
func createStuckWorkload(t *testing.T) (*v1alpha1.Runner, *v1alpha1.RemoteCluster) {
	t.Helper()
	createBundleOnEU1(t, "ci", v1alpha1.BundleSpec{Replicas: 2})
	return createRunner(t, "team", "ci", statusOf("Progressing", "Waiting.", share("eu-1", 1, 2, "Progressing"))), createRemoteCluster(t, "eu-1", v1alpha1.ReasonHeartbeat)
}

// startWaiting starts commands, and returns once each has printed its phrase. The returned function checks
// that they all fail with the given words.
func startWaiting(t *testing.T, flags string, lines map[string]string) (fail func(words string)) {
	t.Helper()
	var checks []func(string)
	for line, phrase := range lines {
		out, expectExit := start(t, line+flags)
		out.waitFor(t, phrase)
		checks = append(checks, func(words string) {
			expectExit(1)
			out.waitFor(t, words)
		})
	}
	return func(words string) {
		for _, check := range checks {
			check(words)
		}
	}
}

func TestWaitsEndWhenRightsAreTakenAway(t *testing.T) {
	createStuckWorkload(t)
	binding := create(t, &rbacv1.ClusterRoleBinding{
		ObjectMeta: objectMeta("", "operator"),
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "operator"}},
	})
	allowed := func() bool { return run(t, "orphans --as operator").code == 0 }
	eventually(t, "the binding to take effect", allowed)
	relay, kubeconfig := relayToHub(t)
	flags := " --as operator --kubeconfig " + kubeconfig
	drains := startWaiting(t, flags, map[string]string{"drain eu-1": "2 replicas"})
	others := startWaiting(t, flags, map[string]string{
		"status -w": "1/2", "clusters -w": "1/2", "rollout status ci": "Waiting.", "rebalance ci": "Pending", "rebalance --all": "Pending",
	})

	// An API server authorizes a watch only when the watch starts.
	relay.Cut()
	must(t, admin.Delete(t.Context(), binding))
	eventually(t, "the binding to lapse", func() bool { return !allowed() })
	must(t, relay.Heal())
	drains("Ask the cluster's administrator")
	others("ask for the view role")
}

func TestWaitsEndWhenTheirObjectIsDeleted(t *testing.T) {
	ci, rc := createStuckWorkload(t)
	fail := startWaiting(t, " -n team", map[string]string{"status ci -w": "1/2", "rollout status ci": "Waiting.", "rebalance ci": "Pending"})
	must(t, admin.Delete(t.Context(), ci))
	fail(`"kubectl flotilla status -A" lists what there is`)

	fail = startWaiting(t, "", map[string]string{"clusters eu-1 -w": "Ready", "drain eu-1": "2 replicas"})
	must(t, admin.Delete(t.Context(), rc))
	fail("no cluster named eu-1")
}

func TestWaitsEndWhenTheHubIsUninstalled(t *testing.T) {
	createStuckWorkload(t)
	fail := startWaiting(t, "", map[string]string{"clusters -w": "Ready", "drain eu-1": "2 replicas"})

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

func TestAWaitSurvivesALostConnection(t *testing.T) {
	ci, _ := createStuckWorkload(t)
	relay, kubeconfig := relayToHub(t)
	out, expectExit := start(t, "rollout status ci --kubeconfig "+kubeconfig)
	out.waitFor(t, "Waiting.")
	relay.Cut()
	out.waitFor(t, "trying again")
	done := statusOf("Ready", "", share("eu-1", 2, 2, "Ready"))
	done.Rollout = &v1alpha1.RolloutStatus{Phase: v1alpha1.RolloutComplete, LastGoodRevision: done.Revision}
	must(t, patchStatus(t.Context(), ci, done))
	must(t, relay.Heal())
	expectExit(0)
}

func TestResumeEndsWhenTheWorkloadIsDeleted(t *testing.T) {
	ci := createRunner(t, "team", "ci", statusOf(v1alpha1.ReasonRolloutHalted, "Halted."))
	out, expectExit := start(t, "rollout resume ci -n team")
	eventually(t, "the pause", func() bool {
		return admin.Get(t.Context(), client.ObjectKeyFromObject(ci), ci) == nil && ci.Generation > 1
	})
	must(t, admin.Delete(t.Context(), ci))
	expectExit(1)
	out.waitFor(t, `there is no Runner "ci"`)
}
