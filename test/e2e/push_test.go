package e2e

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/credentials"
	"github.com/flotilla-fleet/flotilla/internal/install"
	"github.com/flotilla-fleet/flotilla/internal/names"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
	"github.com/flotilla-fleet/flotilla/test/fleet/loopback"
)

// pushUser is who the hub is in a spoke's audit log.
const pushUser = "system:serviceaccount:" + names.AgentNamespace + ":" + names.Hub

// relayTo returns a way to a spoke's API server that the test can break.
func (s *story) relayTo(spoke string) (*loopback.Relay, string) {
	s.Helper()
	relay, err := loopback.NewRelay(strings.TrimPrefix(s.fleet.Spoke(spoke).Config.Host, "https://"))
	s.must(err)
	s.Cleanup(relay.Close)
	return relay, "https://" + relay.Address()
}

// switchToPush has the hub serve a spoke, until pull is called or the test ends. It calls meanwhile
// when the agent still runs, as a pod that is slow to stop does.
func (s *story) switchToPush(name, url string, meanwhile func()) (pull func()) {
	s.Helper()
	spoke := s.fleet.Spoke(name)
	pull = func() {
		if s.cluster(name).Spec.KubeconfigSecretRef != nil {
			s.must(spoke.Join(s.ctx, spoke.JoinOptions()))
			s.heal(name)
		}
	}
	s.Cleanup(pull)
	s.kubectl("flotilla", "join", name, "--push", "--spoke-context", name, "--spoke-url", url, "--wait=false")
	meanwhile()
	s.must(spoke.Agent.Stop())
	s.awaitServed(name)
	return pull
}

func (s *story) awaitServed(name string) {
	s.Helper()
	s.awaitBeats(name, 2)
	s.eventually("the hub serves "+name, func() error {
		status := s.cluster(name).Status
		return equal(status.PushReason+status.PushError, "")
	})
	s.awaitLive(name)
}

// awaitCause waits until a cluster isn't Ready, and says why.
func (s *story) awaitCause(name, cause string) {
	s.Helper()
	s.eventually(name+" says why", func() error {
		conditions := s.cluster(name).Status.Conditions
		if is(conditions, v1alpha1.ConditionReady, metav1.ConditionUnknown, v1alpha1.ReasonSilent, cause) == nil {
			return nil
		}
		return is(conditions, v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonNeverJoined, cause)
	})
}

func (s *story) kubeconfigSecret(name string) *corev1.Secret {
	s.Helper()
	secret := &corev1.Secret{}
	s.must(s.hub.Get(s.ctx, client.ObjectKey{Namespace: names.HubNamespace, Name: name}, secret))
	return secret
}

// kubeconfigFor returns one for an account of eu-1, at that address.
func (s *story) kubeconfigFor(url string, account client.ObjectKey) []byte {
	s.Helper()
	spoke, request := s.fleet.Spoke(eu1), &authenticationv1.TokenRequest{}
	s.must(spoke.Client.SubResource("token").Create(s.ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: account.Namespace, Name: account.Name}}, request))
	kubeconfig, err := credentials.Kubeconfig(&clientcmdapi.Cluster{Server: url, CertificateAuthorityData: spoke.Config.CAData}, request.Status.Token)
	s.must(err)
	return kubeconfig
}

// registerPush adds a cluster by hand. The function that it returns removes it, as does the test's end.
func (s *story) registerPush(name string, kubeconfig []byte) (leave func()) {
	s.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: names.HubNamespace, Name: name}, Data: map[string][]byte{credentials.KeyKubeconfig: kubeconfig}}
	rc := &v1alpha1.RemoteCluster{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1alpha1.RemoteClusterSpec{HeartbeatSeconds: fleet.HeartbeatSeconds, KubeconfigSecretRef: &v1alpha1.SecretReference{Name: name}},
	}
	s.must(errors.Join(s.hub.Create(s.ctx, secret), s.hub.Create(s.ctx, rc)))
	leave = func() {
		s.must(errors.Join(client.IgnoreNotFound(s.hub.Delete(s.ctx, rc)), client.IgnoreNotFound(s.hub.Delete(s.ctx, secret))))
		s.eventually(name+" has left", func() error { return s.absent(s.hub, name, &v1alpha1.RemoteCluster{}) })
	}
	s.Cleanup(leave)
	return leave
}

var pushAccount = client.ObjectKey{Namespace: names.AgentNamespace, Name: names.Hub}

func TestJourneysPassWithPushAndPullMixed(t *testing.T) {
	s := begin(t)
	w := s.create("Runner", "w", "image: v1, replicas: 3")
	w.awaitReady(oneEach)
	spoke := s.fleet.Spoke(eu1)
	pods := w.podUIDs()
	mark, err := spoke.Audit.Mark()
	s.must(err)

	pull := s.switchToPush(eu1, spoke.Config.Host, func() {
		s.eventually("the hub waits for the agent", func() error { return equal(s.cluster(eu1).Status.PushReason, v1alpha1.PushLeaseHeld) })
	})
	s.eventually("the hub has a token of its own", func() error {
		return contains(s.kubeconfigSecret(eu1).Annotations["flotilla.dev/renewal"], "due")
	})
	// A push spoke holds no name of its own, so only the hub can catch these slips.
	s.pluginRefuses(`joined as "eu-1"`, "leave", "typo", "--spoke-context", eu1)
	s.pluginRefuses(`joined as "eu-1"`, "join", "typo", "--spoke-context", eu1)
	t.Run("journeys", func(t *testing.T) {
		for name, journey := range map[string]func(*testing.T){
			"each kind": TestEachKindFromApplyToDelete, "why": TestDescribeSaysWhyOnEachCluster, "drift": TestDriftIsRepaired,
			"ready": TestReadyIsNeverTrueTooEarlyOrTooLong, "secret": TestAnUnlabelledSecretStaysAtTheHub,
			"bundle state": TestBundleStateFollowsAnyPods, "removal": TestDeletionWaitsUntilThePodsAreGone,
		} {
			t.Run(name, journey)
		}
	})
	pull()
	w.awaitReady(oneEach)
	s.must(equal(w.podUIDs(), pods))

	// The writers took turns, each renewing the spoke's Lease all through its own.
	writes, err := spoke.Audit.Since(mark)
	s.must(err)
	var turns []string
	for _, write := range writes.By(fleet.AgentUser, pushUser).Where(func(w audit.Write) bool { return w.Code < 300 }) {
		if len(turns) == 0 || turns[len(turns)-1] != write.User {
			turns = append(turns, write.User)
		}
	}
	s.must(equal(turns, []string{fleet.AgentUser, pushUser, fleet.AgentUser}))
}

func TestEachBrokenPushClusterShowsItsOwnCause(t *testing.T) {
	s := begin(t)
	relay, url := s.relayTo(eu1)
	s.switchToPush(eu1, url, func() {})

	hanging, hangingURL := s.relayTo(eu1)
	refusing, refusingURL := s.relayTo(eu1)
	refusing.Cut()
	s.must(hanging.Freeze())
	s.stop(s.fleet.Hub.Controller)
	s.registerPush("hangs", s.kubeconfigFor(hangingURL, pushAccount))
	s.registerPush("refuses", s.kubeconfigFor(refusingURL, pushAccount))
	s.registerPush("powerless", s.kubeconfigFor(url, client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: "default"}))
	s.registerPush("runs-a-program", []byte(`{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}], `+
		`clusters: [{name: c, cluster: {server: "`+url+`"}}], users: [{name: u, user: {exec: {command: "true"}}}]}`))
	s.must(s.fleet.Hub.Controller.Start(s.ctx))

	w := s.create("Runner", "w", "image: v1, replicas: 3")
	w.awaitReady(oneEach)
	s.awaitCause("refuses", "can't connect")
	s.awaitCause("powerless", "lacks a right")
	s.awaitCause("runs-a-program", "its exec would run a program on the hub")
	s.awaitCause("hangs", "doesn't answer")
	pods, pid := w.podUIDs(), s.fleet.Hub.Controller.PID()

	s.must(relay.Freeze())
	s.awaitCause(eu1, "the spoke's API server")
	s.create("Runner", "elsewhere", "image: v1, replicas: 2").awaitReady(shares{eu2: 1, us1: 1})
	relay.Cut()
	s.awaitCause(eu1, "can't connect")

	secret := s.kubeconfigSecret(eu1)
	secret.Data[credentials.KeyKubeconfig] = s.kubeconfigFor(s.fleet.Spoke(eu1).Config.Host, pushAccount)
	s.must(s.hub.Update(s.ctx, secret))
	s.awaitServed(eu1)

	s.must(s.spoke(eu1).Delete(s.ctx, &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Namespace: names.AgentNamespace, Name: "flotilla-push"}}))
	s.awaitCause(eu1, "lacks a right")
	s.kubectl("flotilla", "join", eu1, "--push", "--spoke-context", eu1)
	w.awaitReady(oneEach)
	s.must(errors.Join(equal(w.podUIDs(), pods), equal(s.fleet.Hub.Controller.PID(), pid)))
}

// noPushAccess is nil if the hub has neither a kubeconfig for a spoke nor an account there.
func (s *story) noPushAccess(name string) error {
	errs := []error{
		s.hub.Get(s.ctx, client.ObjectKey{Namespace: names.HubNamespace, Name: name}, &corev1.Secret{}),
		s.spoke(name).Get(s.ctx, pushAccount, &corev1.ServiceAccount{}),
		s.spoke(name).Get(s.ctx, client.ObjectKey{Name: "flotilla-push"}, &rbacv1.ClusterRoleBinding{}),
	}
	for _, err := range errs {
		if !apierrors.IsNotFound(err) {
			return fmt.Errorf("reading the kubeconfig, the account and its binding gave %v", errs)
		}
	}
	return nil
}

func unreachableSpokeKeepsItsAgent(s *story) {
	spoke := s.fleet.Spoke(eu2)
	relay, url := s.relayTo(eu2)
	relay.Cut()
	ctx, giveUp := context.WithCancel(s.ctx)
	defer giveUp()
	done := make(chan error, 1)
	go func() {
		done <- install.JoinPush(ctx, s.fleet.Hub.Config, spoke.Config, url, install.JoinOptions{Name: eu2})
	}()
	s.eventually("the hub fails to connect", func() error { return equal(s.cluster(eu2).Status.PushReason, v1alpha1.PushUnreachable) })
	s.awaitBeats(eu2, 2)
	// By itself it would wait for much longer.
	giveUp()
	s.must(contains(fmt.Sprint(<-done), "its agent stays", "can't connect"))

	s.access(eu2)
	s.must(errors.Join(s.spoke(eu2).Get(s.ctx, client.ObjectKey{Namespace: names.AgentNamespace, Name: names.Agent}, &appsv1.Deployment{}),
		equal(s.cluster(eu2).Spec.KubeconfigSecretRef, nil), s.noPushAccess(eu2)))
	s.awaitServed(eu2)
}

func pushClusterLeaves(s *story) {
	w := s.create("Runner", "w", "image: v1, replicas: 4")
	w.awaitReady(bothSpokes)
	s.switchToPush(eu2, s.fleet.Spoke(eu2).Config.Host, func() {})
	s.must(contains(s.plugin("leave", eu2, "--spoke-context", eu2), "eu-2 has left"))
	s.must(errors.Join(s.absent(s.hub, eu2, &v1alpha1.RemoteCluster{}), s.noPushAccess(eu2), s.noAgentOn(eu2), equal(w.kindsOn(eu2), nil)))
	w.awaitReady(shares{eu1: 4})
	s.rejoin(eu2)
}

func TestJoiningAndLeavingLeaksNoGoroutines(t *testing.T) {
	s := begin(t)
	spoke := s.fleet.Spoke(eu1)
	s.switchToPush(eu1, spoke.Config.Host, func() {})
	// It stays in push mode, and lends its spoke to the clusters below.
	s.patch(s.hub, s.cluster(eu1), "{spec: {kubeconfigSecretRef: {name: absent}}}")
	s.eventually("the hub lets go of it", func() error { return contains(s.cluster(eu1).Status.PushError, "there is no Secret") })

	s.hubInProcess()

	kubeconfig := s.kubeconfigFor(spoke.Config.Host, pushAccount)
	var early int
	for round := range 50 {
		name := fmt.Sprint(s.ns, "-guest-", round)
		leave := s.registerPush(name, kubeconfig)
		s.awaitLive(name)
		leave()
		if round == 2 {
			early = runtime.NumGoroutine()
		}
	}
	s.eventually("the goroutines have ended", func() error {
		// One leaked in each round would be twice this allowance.
		if now := runtime.NumGoroutine(); now > early+20 {
			return fmt.Errorf("%d goroutines, and %d after the third round", now, early)
		}
		return nil
	})
}
