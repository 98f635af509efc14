package cli_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

const pullMessage = `Back-off pulling image "example.com/runner:missing": the registry has no such tag`

func share(cluster string, ready, replicas int32, state v1alpha1.ShareState) v1alpha1.ClusterShare {
	return v1alpha1.ClusterShare{Name: cluster, Replicas: replicas, ReadyReplicas: ready, UpdatedReplicas: ready, Revision: "7f9c4", State: state}
}

func statusOf(reason, message string, shares ...v1alpha1.ClusterShare) v1alpha1.FleetStatus {
	s := v1alpha1.FleetStatus{ObservedGeneration: 1, Revision: "7f9c4", Clusters: shares, Conditions: readyCondition(reason, message)}
	for _, share := range shares {
		s.DesiredReplicas += share.Replicas
		s.ReadyReplicas += share.ReadyReplicas
		s.UpdatedReplicas += share.UpdatedReplicas
	}
	return s
}

func createRunner(t *testing.T, namespace, name string, status v1alpha1.FleetStatus) *v1alpha1.Runner {
	t.Helper()
	r := &v1alpha1.Runner{ObjectMeta: objectMeta(namespace, name)}
	r.Labels, r.Spec.Image = map[string]string{"app": name}, "example.com/runner:1"
	must(t, patchStatus(t.Context(), create(t, r), status))
	return r
}

func createBundle(t *testing.T, cluster string, of *v1alpha1.Runner, status v1alpha1.BundleStatus) {
	t.Helper()
	ref := v1alpha1.WorkloadReference{Kind: "Runner", Namespace: of.Namespace, Name: of.Name}
	b := &v1alpha1.Bundle{ObjectMeta: objectMeta(names.ClusterNamespace(cluster), names.Bundle(ref)), Spec: v1alpha1.BundleSpec{Workload: ref}}
	b.Labels = names.WorkloadLabels(ref)
	must(t, patchStatus(t.Context(), create(t, b), status))
}

// createFailingTeam creates the healthy workload web, and the workload ci, which fails on us-1 and is Silent on eu-2.
func createFailingTeam(t *testing.T, message string) {
	t.Helper()
	createRunner(t, "team", "web", statusOf("Ready", "2 of 2 replicas ready.", share("eu-1", 2, 2, "Ready")))
	problem := v1alpha1.Problem{Reason: "ImagePullBackOff", Count: 5, Pod: "ci-0", Message: message}
	status := statusOf("Failing", "6 of 14 replicas ready. ImagePullBackOff on us-1: "+message,
		share("us-1", 0, 5, "Failing"), share("eu-2", 0, 3, "Silent"), share("eu-1", 6, 6, "Ready"))
	status.Problems = []v1alpha1.ClusterProblem{{Cluster: "us-1", Problem: problem}}
	ci := createRunner(t, "team", "ci", status)

	failing := v1alpha1.BundleStatus{
		Problems:        []v1alpha1.Problem{problem},
		Resources:       []v1alpha1.AppliedResource{{APIVersion: "apps/v1", Kind: "Deployment", Name: "ci"}, {APIVersion: "v1", Kind: "Service", Name: "ci"}},
		ServiceStatuses: []v1alpha1.ServiceSummary{{Name: "ci", Ready: true, Type: "ClusterIP", Address: "10.96.0.7", Ports: "80/TCP"}},
	}
	for i := range 5 {
		failing.PodStatuses = append(failing.PodStatuses, v1alpha1.PodSummary{
			Name: fmt.Sprint("ci-", i), Phase: "Pending", Node: "node-1", Reason: problem.Reason, Message: message,
		})
	}
	createBundle(t, "us-1", ci, failing)
	createBundle(t, "eu-1", ci, v1alpha1.BundleStatus{PodStatuses: []v1alpha1.PodSummary{{Name: "healthy", Ready: true, Phase: "Running"}}})
	createBundle(t, "eu-2", ci, v1alpha1.BundleStatus{PodStatuses: []v1alpha1.PodSummary{{Name: "stale-pod", Phase: "Pending"}}})
}

func TestStatusOfAll(t *testing.T) {
	run(t, "status").wants(0, "No workloads in namespace default", "-A")
	run(t, "status -A --check").wants(3, "No workloads in any namespace", "no workload to check")

	createFailingTeam(t, pullMessage)
	run(t, "status -n team").wants(0,
		"WORKLOAD READY STATUS eu-1 eu-2 us-1",
		"runner/ci ███░░░░░ 6/14 Failing 6/6 ?/3 0/5 !",
		"runner/web ████████ 2/2 Ready 2/2 - -",
		pullMessage, "2 workloads: 1 Failing, 1 Ready", "kubectl flotilla status runner/ci -n team",
	).lacks("\x1b").fits(12)
	run(t, "status -A -o wide").wants(0, "team/runner/ci", "REVISION", "7f9c4")
	run(t, "status -A --check").wants(3, "not ready: team/runner/ci")
	run(t, "status -A -l app=web --check").wants(0, "runner/web").lacks("runner/ci")
	run(t, "status -A -l app=none").wants(0, "No workloads match app=none")
	run(t, "status workerpools -n team").wants(0, "No workerpools in namespace team")

	var got view.Overview
	must(t, json.Unmarshal([]byte(run(t, "status -A -o json").out), &got))
	if w := got.Workloads; len(w) != 2 || w[0].Name != "ci" || w[0].Ready || w[0].Clusters[0].Problems[0].Count != 5 {
		t.Errorf("got %+v", w)
	}
}

func TestStatusOfOne(t *testing.T) {
	createFailingTeam(t, pullMessage)
	run(t, "status runner/ci -n team").wants(0,
		"Runner team/ci", "├─ us-1 ░░░░░░░░ 0/5 Failing", "Deployment ci", "Service ci ClusterIP 10.96.0.7 80/TCP",
		"ImagePullBackOff: Back-off", "Pod ci-2 Pending, on node-1", "and 2 more pods", "eu-2 ░░░░░░░░ ?/3 Silent",
	).lacks("healthy", "stale-pod").fits(16)
	run(t, "status runner/ci -n team -o wide").wants(0, "Pod ci-4", "Pod healthy").lacks("stale-pod")
	run(t, "status runner/ci -n team -o yaml").wants(0, "state: Failing", "name: ci-4")
	for _, spelling := range []string{"Runner ci", "runners.flotilla.dev/ci", "ci"} {
		run(t, "status -A --check "+spelling).wants(3, "runner/ci isn't ready: Failing")
	}
	run(t, "status runner/ci").wants(1, `no Runner "ci" in namespace default`, "status -A")
	createRunner(t, "other", "ci", statusOf("Ready", ""))
	run(t, "status ci -A").wants(1, "runner/ci -n other, runner/ci -n team")
}

func TestStatusOfBundleState(t *testing.T) {
	state := create(t, &v1alpha1.ResourceBundleState{ObjectMeta: objectMeta("team", "dns")})
	must(t, patchStatus(t.Context(), state, v1alpha1.ResourceBundleStateStatus{
		ObservedGeneration: 1, PodCount: 2, ReadyPodCount: 1, Conditions: readyCondition("Progressing", "Waiting for eu-1."),
		Clusters:    []v1alpha1.ClusterState{{Name: "eu-1", PodCount: 2, ReadyPodCount: 1, State: "Progressing"}, {Name: "eu-2", State: "Silent"}},
		PodStatuses: []v1alpha1.ClusterPod{{Cluster: "eu-1", PodSummary: v1alpha1.PodSummary{Name: "dns-1", Phase: "Running", Restarts: 2}}},
	}))
	as := asTenant(t, "team")
	run(t, "status -n team"+as).wants(0, "resourcebundlestate/dns ████░░░░ 1/2 Progressing 1/2 ~ ?").lacks("?/0")
	run(t, "status dns -n team"+as).wants(0, "Pod dns-1 Running, not ready, 2 restarts").lacks("Bundles")
}

func TestStatusAdmitsWhatItDoesNotKnow(t *testing.T) {
	web := createRunner(t, "team", "web", statusOf("Ready", "", share("eu-1", 1, 1, "Ready")))
	must(t, setHubPods(t.Context(), 0))
	t.Cleanup(func() { must(t, setHubPods(context.WithoutCancel(t.Context()), 1)) })
	run(t, "status -n team --check").wants(3, "The hub has no ready pod")

	must(t, admin.Patch(t.Context(), web, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"image":"next"}}`))))
	run(t, "status web -n team --check").wants(3, "Pending", "hasn't acted on the latest edit")
}

func TestStatusOfASpecThatDoesNotDecode(t *testing.T) {
	var odd unstructured.Unstructured
	must(t, odd.UnmarshalJSON([]byte(`{"apiVersion": "flotilla.dev/v1alpha1", "kind": "Runner", "metadata": {"namespace": "team", "name": "odd"},
		"spec": {"image": "i", "resources": {"limits": {"cpu": "1e1.5"}}}}`)))
	create(t, &odd)
	run(t, "status -n team").wants(0, "runner/odd - Pending", "hasn't seen it yet")
	must(t, patchStatus(t.Context(), &odd, statusOf("InvalidSpec", "spec.resources.limits.cpu is no quantity")))
	run(t, "status odd -n team").wants(0, "InvalidSpec", "spec.resources.limits.cpu")
}

func TestReportsCarryNoEscapes(t *testing.T) {
	const escapes = "a\x1b[2Jb\u009b31mc\r\nd\u202ee\a"
	createFailingTeam(t, escapes)
	must(t, patchStatus(t.Context(), create(t, &v1alpha1.RemoteCluster{ObjectMeta: objectMeta("", "us-1")}), v1alpha1.RemoteClusterStatus{
		Conditions: readyCondition("Silent", escapes), ClusterReport: v1alpha1.ClusterReport{Version: escapes, AgentVersion: escapes},
	}))
	for _, command := range []string{"status -A", "status ci -A", "clusters", "version"} {
		for _, format := range []string{"", " -o json", " -o yaml"} {
			run(t, command+format).wants(0, "[2Jb").lacks("\x1b", "\u009b", "\r", "\u202e", "\a", `\u001b`, `\e`)
		}
	}
}

func TestTenant(t *testing.T) {
	createFailingTeam(t, pullMessage)
	createRunner(t, "other", "secret", statusOf("Ready", "", share("ap-1", 1, 1, "Ready")))
	as := asTenant(t, "team")
	run(t, "status ci -n team"+as).wants(0, "ImagePullBackOff", "Pod ci-0", "and 4 more pods", "may not list Bundles").fits(16)
	run(t, "status -A -n team"+as).wants(0, "runner/ci", "covers only team").lacks("secret")
	run(t, "status -A -n team -l app=web --check"+as).wants(3, "can't tell")
	run(t, "status -n other"+as).wants(1, "may not list workloads in namespace other", "-n")
	run(t, "clusters -n team"+as).wants(0, "eu-2 Silent ?/3", "eu-1 Ready 8/8", "flotilla-view-clusters").lacks("ap-1").fits(12)
	run(t, "clusters -n team -l region=eu"+as).wants(1, "may not read the clusters' labels")
	run(t, "version"+as).wants(0, "Plugin:")
}

func TestTwoHundredClusters(t *testing.T) {
	var (
		shares   []v1alpha1.ClusterShare
		problems []v1alpha1.ClusterProblem
	)
	for i := range 200 {
		name, reason := fmt.Sprintf("edge-%03d", i), v1alpha1.ReasonHeartbeat
		switch i % 20 {
		case 0:
			shares = append(shares, share(name, 0, 5, "Failing"))
			problems = append(problems, v1alpha1.ClusterProblem{Cluster: name, Problem: v1alpha1.Problem{Reason: "OOMKilled", Count: 5, Pod: "p"}})
		case 1:
			shares, reason = append(shares, share(name, 0, 5, "Silent")), v1alpha1.ReasonSilent
		default:
			shares = append(shares, share(name, 5, 5, "Ready"))
		}
		createRemoteCluster(t, name, reason)
	}
	status := statusOf("Failing", "OOMKilled on edge-000", shares...)
	status.Problems = problems
	createRunner(t, "team", "edge", status)

	run(t, "status -A").wants(0, "900/1000 Failing 180/200 ready").fits(10)
	run(t, "status edge -A").wants(0, "9 more clusters Failing with OOMKilled", "9 more clusters Silent", "180 clusters Ready").fits(16)
	run(t, "clusters -A").wants(0, "200 clusters: 10 Silent, 190 Ready", "edge-001, edge-021, edge-041 and 7 more").fits(210)
	var got view.Detail
	must(t, json.Unmarshal([]byte(run(t, "status edge -A -o json").out), &got))
	if len(got.Clusters) != 200 {
		t.Errorf("the JSON has %d clusters", len(got.Clusters))
	}
}

func createRemoteCluster(t *testing.T, name, reason string) *v1alpha1.RemoteCluster {
	t.Helper()
	rc := create(t, &v1alpha1.RemoteCluster{ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: map[string]string{v1alpha1.LabelCluster: name, "region": name[:2]},
	}})
	status := v1alpha1.RemoteClusterStatus{ObservedGeneration: 1, Conditions: readyCondition(reason, "The reason is "+reason+".")}
	if reason != v1alpha1.ReasonNeverJoined {
		status.ClusterReport = v1alpha1.ClusterReport{Version: "v1.34.3", AgentVersion: "v0.1.0", Nodes: 3}
	}
	must(t, patchStatus(t.Context(), rc, status))
	return rc
}

func TestStatusDropsTheBarBeforeTheClusterColumns(t *testing.T) {
	createRunner(t, "team", "a-name-of-some-length-too", statusOf("RolloutHalted", "Halted.",
		share("eu-1", 12, 12, "Ready"), share("eu-2", 6, 6, "Ready"), share("us-1", 5, 6, "Failing")))
	run(t, "status -n team").wants(0, "23/24 RolloutHalted 12/12 6/6 5/6 !").fits(10)
}

func TestStatusOfAClusterPointsToClusters(t *testing.T) {
	createRemoteCluster(t, "eu-1", v1alpha1.ReasonHeartbeat)
	run(t, "status eu-1").wants(1, "kubectl flotilla clusters eu-1")
	run(t, "status runner/eu-1").wants(1, `no Runner "eu-1"`)
}
