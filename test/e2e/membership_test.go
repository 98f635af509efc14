package e2e

import (
	"context"
	"errors"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/spoke"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

func TestMembership(t *testing.T) {
	// That queue is the shortest.
	runScenarios(t, pushQueue,
		scenario{"AnAgentReachesOnlyItsOwnObjects", agentReachesOnlyItsOwnObjects},
		scenario{"ABadReportHarmsNothing", badReportHarmsNothing},
		scenario{"TokensRotateUnderOpenWatches", tokensRotateUnderOpenWatches},
		scenario{"ABrokenWatchIsNotHealthy", brokenWatchIsNotHealthy},
		scenario{"HeartbeatsPassSlowWrites", heartbeatsPassSlowWrites},
		scenario{"AnAgentDialsOnlyTheHubThroughItsProxy", agentDialsOnlyTheHubThroughItsProxy},
		scenario{"ALongLivedTokenIsKeptUntilTakenBack", longLivedTokenIsKeptUntilTakenBack},
		scenario{"AnInviteReplacesAnExpiredToken", inviteReplacesAnExpiredToken},
		scenario{"ACopyIsRefusedAndASuccessorInheritsNothing", copyAndSuccessor},
		scenario{"AnInviteHandsANameOver", inviteHandsANameOver},
		scenario{"AnUnreachableSpokeKeepsItsAgent", unreachableSpokeKeepsItsAgent},
		scenario{"APushClusterLeaves", pushClusterLeaves},
		scenario{"TheHubsOwnClusterJoinsAndLeaves", hubJoinsAndLeaves},
		scenario{"AForcedLeaveListsWhatRemains", forcedLeave},
	)
}

func copyAndSuccessor(e *testEnv) {
	w, gone := e.create("Runner", "w", noFailover+"image: v1, replicas: 4"), e.create("Runner", "gone", "image: v1, replicas: 4")
	only := e.create("Runner", "only", "image: v1, "+onEU1)
	w.awaitReady(bothSpokes)
	gone.awaitReady(bothSpokes)
	only.awaitReady(shares{eu1: 1})
	verify := e.expectSamePods(only)
	_, revoked := e.hubCredentials(eu2)
	second := e.fleet.Spoke(eu2)
	e.Must(second.Rebuild(e.ctx))
	gone.delete()
	e.Eventually("the removal is pending", func() error { return listsWorkload(e.cluster(eu2).Status.PendingRemovals, gone) })

	// The new cluster first tries with credentials that are eu-1's.
	log := e.logOf(second.Agent)
	mark, err := second.Audit.Mark()
	e.Must(err)
	_, err = e.fleet.Kubectl(e.ctx, e.plugin(e.joinArgs("invite", eu1)...), "apply", "--context", eu2, "-f", "-")
	e.Must(err, second.Agent.Start(e.ctx))
	e.Eventually("both sides tell of the refusal", func() error {
		return errors.Join(check.Contains(log(), "the hub knows eu-1 as cluster", "--replace"),
			hasCondition(e.cluster(eu1).Status.Conditions, v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonHeartbeat, "was refused"))
	})
	e.Must(second.Agent.Stop())
	writes, err := second.Audit.Since(mark)
	e.Must(err, check.Equal(writes.By(fleet.AgentUser).Except("leases", "events"), audit.Requests{}))
	e.Must(check.Equal(len(w.pods(eu2)), 0))
	e.rejoin(eu1)
	e.Must(check.Equal(e.cluster(eu1).Status.ClaimedBy, ""))

	secret, _ := e.hubCredentials(eu2)
	e.Must(e.spoke(eu2).Delete(e.ctx, secret))
	e.pluginRefuses("add --replace", e.joinArgs("join", eu2)...)
	stillTrying := e.keepAskingForTokens(revoked)
	e.plugin(e.joinArgs("join", eu2, "--replace")...)
	if err := stillTrying(); !apierrors.IsUnauthorized(err) {
		e.Fatalf("the old credentials, renewed without a pause, got %v", err)
	}
	e.Eventually("the removal is dropped", func() error { return check.Equal(e.cluster(eu2).Status.PendingRemovalCount, 0) })
	e.Must(check.Equal(w.bundle(eu2).Status, v1alpha1.BundleStatus{}), check.Equal(e.cluster(eu2).Labels["region"], "eu"))

	e.Must(second.Gate.Hold(e.ctx, e.ns))
	versions := w.record()
	e.Must(second.Agent.Start(e.ctx))
	e.awaitLive(eu2)
	w.await("sees the new pods", func(status *v1alpha1.FleetStatus) error { return check.Equal(status.Replicas, 4) })
	for _, version := range versions() {
		row := rowOf(version.FleetStatus(), eu2)
		e.Must(check.Equal(row.Name, eu2), check.Equal(row.ReadyReplicas, 0))
	}
	e.Must(second.Gate.Open(e.ctx, e.ns))
	w.awaitReady(bothSpokes)
	verify()
}

func inviteHandsANameOver(e *testEnv) {
	w := e.create("Runner", "w", noFailover+"image: v1, replicas: 4")
	w.awaitReady(bothSpokes)
	_, revoked := e.hubCredentials(eu2)
	second := e.fleet.Spoke(eu2)
	e.Must(second.Rebuild(e.ctx))
	invitation := e.plugin(e.joinArgs("invite", eu2, "--replace")...)
	if err := e.keepAskingForTokens(revoked)(); !apierrors.IsUnauthorized(err) {
		e.Fatalf("the old credentials got %v", err)
	}
	e.Must(check.Equal(e.cluster(eu2).Spec.ClusterID, ""), check.Equal(w.bundle(eu2).Status, v1alpha1.BundleStatus{}))

	_, err := e.fleet.Kubectl(e.ctx, invitation, "apply", "--context", eu2, "-f", "-")
	e.Must(err, second.Agent.Start(e.ctx))
	w.awaitTakeover(bothSpokes)
	system := get[corev1.Namespace](e, e.spoke(eu2), metav1.NamespaceSystem)
	e.Must(check.Equal(e.cluster(eu2).Spec.ClusterID, string(system.UID)), check.Equal(len(w.pods(eu2)), 2))
}

// keepAskingForTokens renews a token as fast as a test polls, always with the newest. The function
// that it returns stops that, and returns the result of one more request.
func (e *testEnv) keepAskingForTokens(creds credentials.Hub) func() error {
	renew := func(ctx context.Context) error {
		c, err := kubernetes.NewForConfig(creds.Config())
		if err != nil {
			return err
		}
		granted, err := c.CoreV1().ServiceAccounts(names.ClusterNamespace(creds.Cluster)).CreateToken(ctx, names.Agent, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
		if err == nil {
			creds.Token = granted.Status.Token
		}
		return err
	}
	ctx, cancel := context.WithCancel(e.ctx)
	e.Cleanup(cancel)
	done := make(chan struct{})
	go func() {
		defer close(done)
		wait.UntilWithContext(ctx, func(ctx context.Context) { _ = renew(ctx) }, pollInterval)
	}()
	return func() error {
		cancel()
		<-done
		return renew(e.ctx)
	}
}

func hubJoinsAndLeaves(e *testEnv) {
	const local = "local"
	bystander := e.create("Runner", "bystander", "image: v1, "+onEU1)
	bystander.awaitReady(shares{eu1: 1})
	verify := e.expectSamePods(bystander)

	e.plugin("join", local, "--spoke-context", fleet.HubName, "--heartbeat-seconds=2", "--allow-namespaces", e.ns, "--wait=false")
	config := rest.CopyConfig(e.fleet.Hub.Config)
	config.Impersonate.UserName = fleet.AgentUser
	ctx, cancel := context.WithCancel(e.ctx)
	done := make(chan error)
	go func() { done <- spoke.Run(ctx, config, spoke.Options{AllowNamespaces: []string{e.ns}}) }()
	e.Cleanup(func() {
		cancel()
		e.Must(<-done)
	})
	e.awaitLive(local)
	w := e.create("Runner", "w", "image: v1, replicas: 2, placement: {clusterNames: [local, eu-2]}")
	stuck := e.create("Runner", "stuck", "image: v1, placement: {clusterNames: [local], tolerations: [{operator: Exists}]}")
	w.awaitReady(shares{local: 1, eu2: 1})
	stuck.awaitReady(shares{local: 1})

	e.pluginRefuses(`joined as "eu-1"`, "leave", local, "--spoke-context", eu1)
	e.pluginRefuses("it still has "+stuck.ref().String(), "leave", local, "--spoke-context", fleet.HubName)
	stuck.delete()
	e.Must(check.Contains(e.plugin("leave", local, "--spoke-context", fleet.HubName), "local has left"))
	var left appsv1.DeploymentList
	e.Must(e.hub.List(e.ctx, &left, client.InNamespace(e.ns)))
	e.Must(check.Equal(len(left.Items), 0), e.noAgentOn(fleet.HubName))
	e.Must(check.Contains(e.plugin("leave", local, "--spoke-context", fleet.HubName), "local has left"))

	w.awaitReady(shares{eu2: 2})
	e.create("Runner", "later", "image: v1, replicas: 4").awaitReady(bothSpokes)
	e.plugin("clusters", "--check", "-n", e.ns)
	verify()
}

func forcedLeave(e *testEnv) {
	w := e.create("Runner", "w", "image: v1, replicas: 4")
	w.awaitReady(bothSpokes)
	verify := e.expectPodsSurvive(w)
	_, revoked := e.hubCredentials(eu2)
	e.Must(e.fleet.Spoke(eu2).Agent.Stop())
	e.awaitSilent(eu2)
	e.pluginRefuses("--force", "leave", eu2)
	e.Must(check.Contains(e.plugin("leave", eu2, "--force"), "may still run on eu-2", w.ref().String(), "uninstall --agent"))
	w.awaitReady(shares{eu1: 4})
	verify()

	// The API server may still have the token cached, but the token has lost its rights.
	if err := e.agentClient(revoked).List(e.ctx, &v1alpha1.BundleList{}, client.InNamespace(names.ClusterNamespace(eu2))); !apierrors.IsUnauthorized(err) && !apierrors.IsForbidden(err) {
		e.Fatalf("the agent of a cluster that has left got %v", err)
	}
	e.pluginRefuses("there is no RemoteCluster", "leave", eu2)
	e.rejoin(eu2)
	w.awaitTakeover(bothSpokes)
}
