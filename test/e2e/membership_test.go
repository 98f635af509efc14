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
	"github.com/flotilla-fleet/flotilla/internal/credentials"
	"github.com/flotilla-fleet/flotilla/internal/names"
	"github.com/flotilla-fleet/flotilla/spoke"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
)

func TestMembership(t *testing.T) {
	t.Parallel()
	runChapters(t,
		chapter{"AnAgentKeepsToItsOwn", agentKeepsToItsOwn},
		chapter{"ABadReportHarmsNothing", badReportHarmsNothing},
		chapter{"TokensRotateUnderOpenWatches", tokensRotateUnderOpenWatches},
		chapter{"ABrokenWatchIsNotHealthy", brokenWatchIsNotHealthy},
		chapter{"AnInviteMendsAnExpiredToken", inviteMendsAnExpiredToken},
		chapter{"ACopyIsRefusedAndASuccessorInheritsNothing", copyAndSuccessor},
		chapter{"AnInviteHandsANameOver", inviteHandsANameOver},
		chapter{"AnUnreachableSpokeKeepsItsAgent", unreachableSpokeKeepsItsAgent},
		chapter{"APushClusterLeaves", pushClusterLeaves},
		chapter{"TheHubsOwnClusterJoinsAndLeaves", hubJoinsAndLeaves},
		chapter{"AForcedLeaveListsWhatRemains", forcedLeave},
	)
}

func copyAndSuccessor(s *story) {
	w, gone := s.create("Runner", "w", noFailover+"image: v1, replicas: 4"), s.create("Runner", "gone", "image: v1, replicas: 4")
	only := s.create("Runner", "only", "image: v1, "+onEU1)
	w.awaitReady(bothSpokes)
	gone.awaitReady(bothSpokes)
	only.awaitReady(shares{eu1: 1})
	check := s.undisturbed(only)
	_, revoked := s.access(eu2)
	second := s.fleet.Spoke(eu2)
	s.must(second.Rebuild(s.ctx))
	gone.delete()
	s.eventually("the removal is pending", func() error { return listed(s.cluster(eu2).Status.PendingRemovals, gone) })

	// The new cluster first tries with credentials that are eu-1's.
	log := s.logOf(second.Agent)
	mark, err := second.Audit.Mark()
	s.must(err)
	_, err = s.fleet.Kubectl(s.ctx, s.plugin(s.memberArgs("invite", eu1)...), "apply", "--context", eu2, "-f", "-")
	s.must(errors.Join(err, second.Agent.Start(s.ctx)))
	s.eventually("both sides tell of the refusal", func() error {
		return errors.Join(contains(log(), "the hub knows eu-1 as cluster", "--replace"),
			is(s.cluster(eu1).Status.Conditions, v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonHeartbeat, "was refused"))
	})
	s.must(second.Agent.Stop())
	writes, err := second.Audit.Since(mark)
	s.must(errors.Join(err, equal(writes.By(fleet.AgentUser).Except("leases", "events"), audit.Writes{})))
	s.must(equal(len(w.pods(eu2)), 0))
	s.rejoin(eu1)
	s.must(equal(s.cluster(eu1).Status.ClaimedBy, ""))

	secret, _ := s.access(eu2)
	s.must(s.spoke(eu2).Delete(s.ctx, secret))
	s.pluginRefuses("add --replace", s.memberArgs("join", eu2)...)
	stillTrying := s.keepAskingForTokens(revoked)
	s.plugin(s.memberArgs("join", eu2, "--replace")...)
	if err := stillTrying(); !apierrors.IsUnauthorized(err) {
		s.Fatalf("the old credentials, renewed without a pause, got %v", err)
	}
	s.eventually("the removal is dropped", func() error { return equal(s.cluster(eu2).Status.PendingRemovalCount, 0) })
	s.must(errors.Join(equal(w.bundle(eu2).Status, v1alpha1.BundleStatus{}), equal(s.cluster(eu2).Labels["region"], "eu")))

	s.must(second.Gate.Hold(s.ctx, s.ns))
	versions := w.record()
	s.must(second.Agent.Start(s.ctx))
	s.awaitLive(eu2)
	w.await("sees the new pods", func(status *v1alpha1.FleetStatus) error { return equal(status.Replicas, 4) })
	for _, version := range versions() {
		s.must(equal(rowOf(version.FleetStatus(), eu2).ReadyReplicas, 0))
	}
	s.must(second.Gate.Open(s.ctx, s.ns))
	w.awaitReady(bothSpokes)
	check()
}

func inviteHandsANameOver(s *story) {
	w := s.create("Runner", "w", noFailover+"image: v1, replicas: 4")
	w.awaitReady(bothSpokes)
	_, revoked := s.access(eu2)
	second := s.fleet.Spoke(eu2)
	s.must(second.Rebuild(s.ctx))
	invitation := s.plugin(s.memberArgs("invite", eu2, "--replace")...)
	if err := s.keepAskingForTokens(revoked)(); !apierrors.IsUnauthorized(err) {
		s.Fatalf("the old credentials got %v", err)
	}
	s.must(errors.Join(equal(s.cluster(eu2).Spec.ClusterID, ""), equal(w.bundle(eu2).Status, v1alpha1.BundleStatus{})))

	_, err := s.fleet.Kubectl(s.ctx, invitation, "apply", "--context", eu2, "-f", "-")
	s.must(errors.Join(err, second.Agent.Start(s.ctx)))
	w.awaitTakeover(bothSpokes)
	system := get[corev1.Namespace](s, s.spoke(eu2), metav1.NamespaceSystem)
	s.must(errors.Join(equal(s.cluster(eu2).Spec.ClusterID, string(system.UID)), equal(len(w.pods(eu2)), 2)))
}

// keepAskingForTokens renews a token as fast as a test polls, always with the newest. The function
// that it returns stops that, and gives the hub's answer to one more request.
func (s *story) keepAskingForTokens(access credentials.Hub) func() error {
	renew := func(ctx context.Context) error {
		c, err := kubernetes.NewForConfig(access.Config())
		if err != nil {
			return err
		}
		granted, err := c.CoreV1().ServiceAccounts(names.ClusterNamespace(access.Cluster)).CreateToken(ctx, names.Agent, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
		if err == nil {
			access.Token = granted.Status.Token
		}
		return err
	}
	ctx, cancel := context.WithCancel(s.ctx)
	s.Cleanup(cancel)
	done := make(chan struct{})
	go func() {
		defer close(done)
		wait.UntilWithContext(ctx, func(ctx context.Context) { _ = renew(ctx) }, pollInterval)
	}()
	return func() error {
		cancel()
		<-done
		return renew(s.ctx)
	}
}

func hubJoinsAndLeaves(s *story) {
	const local = "local"
	bystander := s.create("Runner", "bystander", "image: v1, "+onEU1)
	bystander.awaitReady(shares{eu1: 1})
	check := s.undisturbed(bystander)

	s.plugin("join", local, "--spoke-context", fleet.HubName, "--heartbeat-seconds=2", "--allow-namespaces", s.ns, "--wait=false")
	config := rest.CopyConfig(s.fleet.Hub.Config)
	config.Impersonate.UserName = fleet.AgentUser
	ctx, cancel := context.WithCancel(s.ctx)
	done := make(chan error)
	go func() { done <- spoke.Run(ctx, config, spoke.Options{AllowNamespaces: []string{s.ns}}) }()
	s.Cleanup(func() {
		cancel()
		s.must(<-done)
	})
	s.awaitLive(local)
	w := s.create("Runner", "w", "image: v1, replicas: 2, placement: {clusterNames: [local, eu-2]}")
	stuck := s.create("Runner", "stuck", "image: v1, placement: {clusterNames: [local], tolerations: [{operator: Exists}]}")
	w.awaitReady(shares{local: 1, eu2: 1})
	stuck.awaitReady(shares{local: 1})

	s.pluginRefuses(`joined as "eu-1"`, "leave", local, "--spoke-context", eu1)
	s.pluginRefuses("it still has "+stuck.ref().String(), "leave", local, "--spoke-context", fleet.HubName)
	stuck.delete()
	s.must(contains(s.plugin("leave", local, "--spoke-context", fleet.HubName), "local has left"))
	var left appsv1.DeploymentList
	s.must(s.hub.List(s.ctx, &left, client.InNamespace(s.ns)))
	s.must(errors.Join(equal(len(left.Items), 0), s.noAgentOn(fleet.HubName)))
	s.must(contains(s.plugin("leave", local, "--spoke-context", fleet.HubName), "local has left"))

	w.awaitReady(shares{eu2: 2})
	s.create("Runner", "later", "image: v1, replicas: 4").awaitReady(bothSpokes)
	s.plugin("clusters", "--check", "-n", s.ns)
	check()
}

func forcedLeave(s *story) {
	w := s.create("Runner", "w", "image: v1, replicas: 4")
	w.awaitReady(bothSpokes)
	check := s.survivors(w)
	_, revoked := s.access(eu2)
	s.must(s.fleet.Spoke(eu2).Agent.Stop())
	s.awaitSilent(eu2)
	s.pluginRefuses("--force", "leave", eu2)
	s.must(contains(s.plugin("leave", eu2, "--force"), "may still run on eu-2", w.ref().String(), "uninstall --agent"))
	w.awaitReady(shares{eu1: 4})
	check()

	// A token that was good a moment ago is remembered, and has lost its rights.
	if err := s.asAgent(revoked).List(s.ctx, &v1alpha1.BundleList{}, client.InNamespace(names.ClusterNamespace(eu2))); !apierrors.IsUnauthorized(err) && !apierrors.IsForbidden(err) {
		s.Fatalf("the agent of a cluster that has left got %v", err)
	}
	s.pluginRefuses("there is no RemoteCluster", "leave", eu2)
	s.rejoin(eu2)
	w.awaitTakeover(bothSpokes)
}
