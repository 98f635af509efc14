package cli_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

const runnerHead = "apiVersion: flotilla.dev/v1alpha1\nkind: Runner\nmetadata: {name: ci}\nspec:\n  image: example.com/runner:1\n"

func TestPlanOfANewWorkload(t *testing.T) {
	path := writeFile(t, runnerHead+`  replicas: 6
  envFrom: [{secretRef: {name: token}}, {configMapRef: {name: local}}]
  placement: {clusterSelector: {matchLabels: {region: eu}}}
  overrides: [{clusterNames: [eu-2], patch: {image: "example.com/mirror:1"}}]
---
{apiVersion: v1, kind: Secret, metadata: {name: token, labels: {flotilla.dev/propagate: "true"}}, stringData: {key: hunter2}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: ci}}
`)
	run(t, "plan --check -f", path).wants(3, "No cluster for 6 replicas", "kubectl flotilla join")
	for _, name := range []string{"eu-1", "eu-2", "us-1"} {
		createRemoteCluster(t, name, v1alpha1.ReasonHeartbeat)
	}
	run(t, "plan --check -f", path).wants(0,
		"Runner default/ci new, 6 replicas", "eu-1 0 3 3 to start", "eu-2 0 3 3 to start", "None on us-1: spec.placement doesn't select it.",
		"must have its own ConfigMap/local", "No plan depends on ServiceAccount ci",
	).fits(12)
	run(t, "plan --without eu-2 -f", path).wants(0, "eu-1 0 6")
	run(t, "plan -n absent -f", path).wants(0, "Runner absent/ci", "kubectl create namespace absent")
	for _, format := range []string{"wide", "json"} {
		run(t, "plan --render -o "+format+" -f", path).wants(0, "example.com/mirror:1", "token-").lacks("hunter2", "aHVudGVyMg")
	}
	run(t, "plan --render -f", path).wants(0, "# Runner default/ci on eu-2", "replicas: 3", "isn't shown")

	for _, object := range []client.Object{&v1alpha1.Runner{ObjectMeta: objectMeta("default", "ci")}, &corev1.Secret{ObjectMeta: objectMeta("default", "token")}} {
		if admin.Get(t.Context(), client.ObjectKeyFromObject(object), object) == nil {
			t.Errorf("plan stored %s", object.GetName())
		}
	}
}

func TestPlanGivesTheFileAndLineOfEachError(t *testing.T) {
	for manifest, phrase := range map[string]string{
		runnerHead + "  replica: 2\n":                                               "f.yaml:6: Runner ci: unknown field spec.replica; did you mean replicas?",
		runnerHead + "  placement:\n    strategy: Even\n":                           `f.yaml:7: Runner ci: spec.placement.strategy: Unsupported value: "Even"`,
		runnerHead + "  overrides:\n  - patch: {imgae: b}\n":                        "f.yaml:7: spec.overrides[0].patch.imgae",
		runnerHead + "---\n" + runnerHead:                                           "f.yaml:3 has it too",
		upstreamRunner:                                                              "kubectl flotilla import -f",
		"{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {k: [hunter2]}}": "Secret a: the hub refuses it",
	} {
		run(t, "plan -f", writeFile(t, manifest)).wants(1, phrase).lacks("hunter2")
	}
	run(t, "plan -n team -f", writeFile(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: other}}")).wants(1, "-n says team")
	run(t, "plan --without eu-9").wants(1, "no cluster named eu-9")
	run(t, "plan").wants(2, "needs -f")
	run(t, "plan -n team"+asTenant(t, "team")+" -f", writeFile(t, runnerHead)).wants(1, "flotilla-view-clusters")
}

func TestPlanStaysShortInALargeFleet(t *testing.T) {
	for i := range 40 {
		createRemoteCluster(t, fmt.Sprintf("eu-%d", i), v1alpha1.ReasonHeartbeat)
	}
	run(t, "plan -f", writeFile(t, runnerHead+"  replicas: 30\n")).wants(0, "18 more clusters", "and 7 more: the other clusters take all").fits(20)
}

func TestPlanKnowsWhichClustersAdmitANamespace(t *testing.T) {
	mergePatch(t, createRemoteCluster(t, "eu-1", v1alpha1.ReasonHeartbeat), `{"spec": {"namespaceSelector": {"matchLabels": {"trusted": "true"}}}}`)
	run(t, "plan -f", writeFile(t, runnerHead)).wants(0, "isn't open to namespace default")
	run(t, "plan -f", writeFile(t, runnerHead+`---
{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {trusted: "true"}}}`)).wants(0, "eu-1 0 1")
	run(t, "plan -f", writeFile(t, runnerHead+`---
{apiVersion: flotilla.dev/v1alpha1, kind: RemoteCluster, metadata: {name: eu-1}, spec: {namespaceSelector: null}}`)).wants(0, "eu-1 0 1")
	run(t, "plan -f", writeFile(t, runnerHead+"  placement: {ocmPlacement: gpus}")).wants(1, "OCM Placement default/gpus")
}

func TestPlanSaysThatASilentClusterWaits(t *testing.T) {
	createRemoteCluster(t, "eu-1", v1alpha1.ReasonSilent)
	createRemoteCluster(t, "eu-2", v1alpha1.ReasonHeartbeat)
	createRunner(t, "team", "ci", statusOf("ClusterSilent", "", share("eu-1", 0, 4, "Silent")))
	createBundleOnEU1(t, "ci", v1alpha1.BundleSpec{Replicas: 4})
	run(t, "plan -n team -f", writeFile(t, runnerHead+"  replicas: 2\n")).wants(0, "2 to stop", "silent cluster until it returns: eu-1.")
	run(t, "plan -n team --without eu-1").wants(0, "4 lost").lacks("until it returns")
}
