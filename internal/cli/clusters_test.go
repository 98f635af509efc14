package cli_test

import (
	"encoding/json"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/names"
)

func TestClusters(t *testing.T) {
	run(t, "clusters").wants(0, "No clusters yet", "kubectl flotilla join")

	troubledTeam(t, pullMessage)
	remoteCluster(t, "eu-1", v1alpha1.ReasonHeartbeat)
	remoteCluster(t, "us-1", v1alpha1.ReasonHeartbeat)
	remoteCluster(t, "ap-1", v1alpha1.ReasonNeverJoined)
	silent := remoteCluster(t, "eu-2", v1alpha1.ReasonSilent)
	old := []v1alpha1.WorkloadReference{{Kind: "Runner", Namespace: "team", Name: "old"}}
	silent.Status.PendingRemovals, silent.Status.PendingRemovalCount = old, 1
	silent.Status.Orphans, silent.Status.OrphanCount = old, 120
	must(t, patchStatus(t.Context(), silent, silent.Status))

	run(t, "clusters -A").wants(0,
		`NAME STATUS       REPLICAS     VERSION NODES LABELS
		eu-2  Silent      ░░░░░░░░ ?/3  v1.34.3 3     region=eu
		ap-1  NeverJoined -             -       -     region=ap
		eu-1  Ready       ████████ 8/8  v1.34.3 3     region=eu
		us-1  Ready       ░░░░░░░░ 0/5  v1.34.3 3     region=us`,
		"eu-2: The reason is Silent.", "it removes Runner team/old.", "Runner team/old and 119 more",
	).fits(14)
	run(t, "clusters").wants(0, "namespace default; -A counts all")
	run(t, "clusters -l region=us -o wide --check").wants(0, "AGENT", "v0.1.0").lacks("eu-1")
	run(t, "clusters eu-1 eu-2 --check").wants(3, "not ready: eu-2").lacks("us-1")
	run(t, "clusters eu-9").wants(1, "no cluster named eu-9")
	run(t, "version").wants(0, "Hub: "+hubImage, "Agents: v0.1.0 on eu-1, eu-2, us-1")
}

func TestOneUnreadableReportHidesNoOther(t *testing.T) {
	remoteCluster(t, "eu-1", v1alpha1.ReasonHeartbeat)
	var odd unstructured.Unstructured
	odd.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("RemoteCluster"))
	odd.SetName("us-1")
	must(t, patchStatus(t.Context(), create(t, &odd), json.RawMessage(
		`{"conditions": [{"type": "Ready", "status": "True", "reason": "Heartbeat", "message": "", "lastTransitionTime": "2026-01-01t00:00:00z"}]}`)))
	run(t, "clusters").wants(0, "us-1 Unreadable", "eu-1 Ready")
}

func TestLastSeenIgnoresTheAgentsClock(t *testing.T) {
	remoteCluster(t, "eu-1", v1alpha1.ReasonHeartbeat)
	create(t, &coordinationv1.Lease{
		ObjectMeta: named(names.ClusterNamespace("eu-1"), names.Agent),
		Spec:       coordinationv1.LeaseSpec{RenewTime: new(metav1.NewMicroTime(time.Now().Add(-5 * time.Hour)))},
	})
	run(t, "clusters").wants(0, "LAST SEEN", "s ago").lacks("h ago").fits(6)
}
