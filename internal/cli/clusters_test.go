package cli_test

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

func TestClusters(t *testing.T) {
	run(t, "clusters").wants(0, "No clusters yet", "kubectl flotilla join")

	createFailingTeam(t, pullMessage)
	createRemoteCluster(t, "eu-1", v1alpha1.ReasonHeartbeat)
	upgraded := createRemoteCluster(t, "us-1", v1alpha1.ReasonHeartbeat)
	upgraded.Status.Protocol, upgraded.Status.Features = 2, []v1alpha1.Feature{v1alpha1.FeatureManifests}
	must(t, patchStatus(t.Context(), upgraded, upgraded.Status))
	createRemoteCluster(t, "ap-1", v1alpha1.ReasonNeverJoined)
	silent := createRemoteCluster(t, "eu-2", v1alpha1.ReasonSilent)
	old := []v1alpha1.WorkloadReference{{Kind: "Runner", Namespace: "team", Name: "old"}}
	silent.Status.PendingRemovals, silent.Status.PendingRemovalCount = old, 1
	silent.Status.Orphans, silent.Status.OrphanCount = old, 120
	must(t, patchStatus(t.Context(), silent, silent.Status))

	run(t, "clusters -A").wants(0,
		`NAME STATUS      REPLICAS MODE  VERSION NODES LABELS
		eu-2  Silent      ?/3      agent v1.34.3 3     region=eu
		ap-1  NeverJoined -        agent -       -     region=ap
		eu-1  Ready       8/8      agent v1.34.3 3     region=eu
		us-1  Ready       0/5      agent v1.34.3 3     region=us`,
		"eu-2: The reason is Silent.", "it removes Runner team/old.", "Runner team/old and 119 more",
	).fits(15)
	run(t, "clusters").wants(0, "namespace default; -A counts all")
	run(t, "clusters -l region=us -o wide --check").wants(0, "AGENT PROTOCOL FEATURES", "v0.1.0 2 Manifests").lacks("eu-1")
	run(t, "clusters eu-1 eu-2 --check").wants(3, "not ready: eu-2").lacks("us-1")
	run(t, "clusters eu-9").wants(1, "no cluster named eu-9")
	run(t, "version").wants(0, "Hub: "+hubImage, "Agents: v0.1.0 on eu-1, eu-2, us-1",
		"Protocol: 1 on eu-1, eu-2 Protocol: 2 on us-1 Feature: Manifests on us-1")
}

func TestOneUnreadableReportHidesNoOther(t *testing.T) {
	createRemoteCluster(t, "eu-1", v1alpha1.ReasonHeartbeat)
	var odd unstructured.Unstructured
	odd.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("RemoteCluster"))
	odd.SetName("us-1")
	create(t, &odd)

	// The CRD refuses values that Go can't decode. Change its schema, to simulate a hub of another release.
	var crd unstructured.Unstructured
	crd.SetAPIVersion("apiextensions.k8s.io/v1")
	crd.SetKind("CustomResourceDefinition")
	crd.SetName("remoteclusters.flotilla.dev")
	setType := func(ctx context.Context, name string) {
		must(t, admin.Patch(ctx, &crd, client.RawPatch(types.JSONPatchType, []byte(
			`[{"op": "replace", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/nativeWorkerPools/type", "value": "`+name+`"}]`))))
	}
	setType(t.Context(), "string")
	t.Cleanup(func() { setType(context.WithoutCancel(t.Context()), "boolean") })
	eventually(t, "the schema to change", func() bool {
		return patchStatus(t.Context(), &odd, json.RawMessage(`{"nativeWorkerPools": "maybe"}`)) == nil
	})
	run(t, "clusters").wants(0, "us-1 Unreadable", "eu-1 Ready")
}

func TestLastSeenIgnoresTheAgentsClock(t *testing.T) {
	createRemoteCluster(t, "eu-1", v1alpha1.ReasonHeartbeat)
	create(t, &coordinationv1.Lease{
		ObjectMeta: objectMeta(names.ClusterNamespace("eu-1"), names.Agent),
		Spec:       coordinationv1.LeaseSpec{RenewTime: new(metav1.NewMicroTime(time.Now().Add(-5 * time.Hour)))},
	})
	run(t, "clusters").wants(0, "LAST SEEN", "s ago").lacks("h ago").fits(6)
}

func TestClustersShowCapacityAndMode(t *testing.T) {
	gpus := func(n int64) []v1alpha1.ResourceAmount {
		return []v1alpha1.ResourceAmount{{Name: "nvidia.com/gpu", Amount: n}}
	}
	for name, reason := range map[string]string{"eu-1": v1alpha1.ReasonHeartbeat, "eu-2": v1alpha1.ReasonSilent} {
		rc := createRemoteCluster(t, name, reason)
		rc.Status.Allocatable = v1alpha1.Resources{MilliCPU: 96_000, Memory: 384 << 30, Other: gpus(8)}
		rc.Status.Free = v1alpha1.Resources{MilliCPU: 48_000, Memory: 1, Other: gpus(6)}
		must(t, patchStatus(t.Context(), rc, rc.Status))
	}
	mergePatch(t, &v1alpha1.RemoteCluster{ObjectMeta: objectMeta("", "eu-1")}, `{"spec": {"kubeconfigSecretRef": {"name": "eu-1"}}}`)
	run(t, "clusters").wants(0, "eu-1 Ready - ██░░░ 50% ████░ 99% push", "eu-2 Silent - ? ? agent").fits(12)
	run(t, "clusters -o wide").wants(0, "50% of 96", "99% of 384Gi", "nvidia.com/gpu", "25% of 8")
}

func TestClustersNameAnOrphanOnce(t *testing.T) {
	for _, name := range []string{"eu-1", "eu-2"} {
		rc := createRemoteCluster(t, name, v1alpha1.ReasonHeartbeat)
		rc.Status.Orphans, rc.Status.OrphanCount = []v1alpha1.WorkloadReference{{Kind: "Runner", Namespace: "team", Name: "old"}}, 1
		must(t, patchStatus(t.Context(), rc, rc.Status))
	}
	run(t, "clusters").wants(0, "eu-1, eu-2: Still running, and no longer at the hub: Runner team/old.", "kubectl flotilla orphans")
}
