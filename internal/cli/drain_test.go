package cli_test

import (
	"context"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

func mergePatch(t *testing.T, object client.Object, patch string) {
	t.Helper()
	must(t, admin.Patch(t.Context(), object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// start runs a command in the background. The returned function waits for the command's exit code, and checks it.
func start(t *testing.T, line string) (*liveOutput, func(want int)) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	t.Cleanup(stop)
	out, code := &liveOutput{}, make(chan int, 1)
	go func() { code <- cli.Run(ctx, strings.Fields(line), genericiooptions.IOStreams{Out: out, ErrOut: out}) }()
	return out, func(want int) {
		t.Helper()
		eventually(t, line+" to end", func() bool { return len(code) > 0 })
		if got := <-code; got != want {
			t.Errorf("%q exited with %d, want %d", line, got, want)
		}
	}
}

func withPlacement(status v1alpha1.FleetStatus, value metav1.ConditionStatus, reason, message string) v1alpha1.FleetStatus {
	status.Conditions = append(status.Conditions, metav1.Condition{
		Type: v1alpha1.ConditionPlaced, Status: value, Reason: reason, Message: message, LastTransitionTime: metav1.Now(),
	})
	return status
}

// createBundleOnEU1 gives a workload a Bundle on eu-1.
func createBundleOnEU1(t *testing.T, name string, spec v1alpha1.BundleSpec) *v1alpha1.Bundle {
	t.Helper()
	spec.Workload = v1alpha1.WorkloadReference{Kind: "Runner", Namespace: "team", Name: name}
	return create(t, &v1alpha1.Bundle{ObjectMeta: objectMeta(names.ClusterNamespace("eu-1"), names.Bundle(spec.Workload)), Spec: spec})
}

// observeGeneration sets a RemoteCluster's observedGeneration, as the hub would.
func observeGeneration(t *testing.T, rc *v1alpha1.RemoteCluster) {
	t.Helper()
	must(t, admin.Get(t.Context(), client.ObjectKeyFromObject(rc), rc))
	rc.Status.ObservedGeneration = rc.Generation
	must(t, patchStatus(t.Context(), rc, rc.Status))
}

func TestCordonAndUncordon(t *testing.T) {
	mergePatch(t, createRemoteCluster(t, "eu-1", v1alpha1.ReasonHeartbeat), `{"spec": {"taints": [{"key": "gpu", "value": "a100", "effect": "NoSelect"}]}}`)
	createRemoteCluster(t, "eu-2", v1alpha1.ReasonHeartbeat)
	createRemoteCluster(t, "us-1", v1alpha1.ReasonHeartbeat)

	run(t, "cordon us-1 eu-9").wants(1, "no cluster named eu-9").lacks("us-1 is")
	run(t, "cordon -l region=ap").wants(1, "no cluster matches")
	run(t, "cordon").wants(2, "names of clusters or -l")
	run(t, "cordon eu-1").wants(0, "eu-1 is cordoned:")
	run(t, "cordon -l region=eu").wants(0, "eu-1 is cordoned already", "eu-2 is cordoned:").lacks("us-1")
	run(t, "drain eu-1 --wait=false").wants(0, "marked for draining")
	run(t, "clusters").wants(0, "eu-1 Ready,Drained", "eu-2 Ready,Cordoned", "it gets no more replicas").fits(16)
	run(t, "uncordon eu-1 us-1").wants(0, "eu-1 is uncordoned", "us-1 is neither")
	run(t, "clusters eu-1").wants(0, "Ready,Tainted", "stay off unless they tolerate gpu=a100:NoSelect")
}

func TestDrainExplainsEachRemainingShare(t *testing.T) {
	rc := createRemoteCluster(t, "eu-1", v1alpha1.ReasonHeartbeat)
	here := share("eu-1", 2, 2, "Ready")
	failing := withPlacement(statusOf("Failing", "", here, share("us-1", 0, 2, "Failing")), "False", "Moving", "Keeping 2.")
	failing.Problems = []v1alpha1.ClusterProblem{{Cluster: "us-1", Problem: v1alpha1.Problem{Reason: "ImagePullBackOff", Count: 2, Message: "no such tag"}}}
	stalled := func(placed metav1.ConditionStatus, reason string) v1alpha1.FleetStatus {
		status := withPlacement(statusOf("MissingInput", "Secret team/token is gone", here), placed, reason, "Keeping 2.")
		status.Conditions = append(status.Conditions, metav1.Condition{Type: "Stalled", Status: "True", Reason: "MissingInput", LastTransitionTime: metav1.Now()})
		return status
	}
	var moving []*v1alpha1.Bundle
	for name, status := range map[string]v1alpha1.FleetStatus{
		"failing": failing, "stalled": stalled("Unknown", "MissingInput"), "moving": stalled("False", "Moving"),
		"unplaced": withPlacement(statusOf("Unplaced", "", here), "False", "Unplaced", "No cluster for 2 replicas."),
	} {
		createRunner(t, "team", name, status)
		moving = append(moving, createBundleOnEU1(t, name, v1alpha1.BundleSpec{Replicas: 2}))
	}
	mergePatch(t, createRunner(t, "team", "daemon", statusOf("Ready", "", here)), `{"spec": {"placement": {"tolerations": [{"operator": "Exists"}]}}}`)
	createBundleOnEU1(t, "daemon", v1alpha1.BundleSpec{Replicas: 2})

	run(t, "drain eu-1 --timeout 5s").wants(3,
		"Draining eu-1: 8 replicas of 4 workloads left", "team/runner/moving 2 Moving", "team/runner/daemon 2 Staying",
		"failing: Its replicas on us-1 aren't ready. ImagePullBackOff: no such tag", "unplaced: No cluster for 2 replicas. Widen",
		"stalled: Nothing moves until this is fixed: Secret team/token is gone", "timed out", "uncordon",
	).fits(20)

	out, expectExit := start(t, "drain eu-1")
	out.waitFor(t, "8 replicas")
	for _, b := range moving {
		must(t, admin.Delete(t.Context(), b))
	}
	out.waitFor(t, "waiting for the hub")
	observeGeneration(t, rc)
	out.waitFor(t, "Drained eu-1, except for")
	expectExit(0)
}

func TestDrainWaitsOutAToleration(t *testing.T) {
	rc := createRemoteCluster(t, "eu-1", v1alpha1.ReasonHeartbeat)
	mergePatch(t, rc, `{"spec": {"taints": [{"key": "flotilla.dev/drain", "effect": "NoSelect", "timeAdded": "`+time.Now().Format(time.RFC3339)+`"}]}}`)
	observeGeneration(t, rc)
	mergePatch(t, createRunner(t, "team", "ci", statusOf("Ready", "")), `{"spec": {"placement": {"tolerations": [{"operator": "Exists", "tolerationSeconds": 3600}]}}}`)
	b := createBundleOnEU1(t, "ci", v1alpha1.BundleSpec{Replicas: 2})
	out, expectExit := start(t, "drain eu-1")
	out.waitFor(t, "let it stay until")
	must(t, admin.Delete(t.Context(), b))
	out.waitFor(t, "Drained eu-1.")
	expectExit(0)
}

func TestDrainOfASilentClusterEndsOnceRemovalIsRequested(t *testing.T) {
	rc := createRemoteCluster(t, "eu-1", v1alpha1.ReasonSilent)
	b := createBundleOnEU1(t, "ci", v1alpha1.BundleSpec{Replicas: 2})
	out, expectExit := start(t, "drain eu-1")
	out.waitFor(t, "2 replicas")
	run(t, "uncordon eu-1").wants(0)
	out.waitFor(t, "called off")
	expectExit(3)

	run(t, "drain eu-1 --wait=false").wants(0)
	observeGeneration(t, rc)
	mergePatch(t, b, `{"spec": {"replicas": 0, "remove": true}}`)
	run(t, "drain eu-1").wants(0, "except for", "removes these pods when it returns")
}

func TestDrainCountsOnlyWorkloadsWithReplicasLeft(t *testing.T) {
	createRemoteCluster(t, "eu-1", v1alpha1.ReasonHeartbeat)
	createBundleOnEU1(t, "ci", v1alpha1.BundleSpec{Replicas: 1})
	createBundleOnEU1(t, "web", v1alpha1.BundleSpec{Remove: true})
	createBundleOnEU1(t, "api", v1alpha1.BundleSpec{Remove: true})
	run(t, "drain eu-1 --timeout 3s").wants(3, "1 replica of 1 workload left", "team/runner/web: The last pods are stopping", "3 workloads yet to leave")
}
