package e2e

import (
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
	"k8s.io/apimachinery/pkg/types"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
	"github.com/flotilla-fleet/flotilla/test/fleet/loopback"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// pushUser is who the hub is in a spoke's audit log.
const pushUser = "system:serviceaccount:" + names.AgentNamespace + ":" + names.Hub

// relayTo returns a relay to a spoke's API server, which the test can break, and its URL.
func (e *testEnv) relayTo(spoke string) (*loopback.Relay, string) {
	e.Helper()
	relay, err := loopback.NewRelay(strings.TrimPrefix(e.fleet.Spoke(spoke).Config.Host, "https://"))
	e.Must(err)
	e.Cleanup(relay.Close)
	return relay, "https://" + relay.Address()
}

// switchToPush has the hub serve a spoke, until pull is called or the test ends. It calls
// whileAgentRuns before the agent stops, as if the agent's pod were slow to stop.
func (e *testEnv) switchToPush(name, url string, whileAgentRuns func()) (pull func()) {
	e.Helper()
	spoke := e.fleet.Spoke(name)
	pull = func() {
		if e.cluster(name).Spec.KubeconfigSecretRef != nil {
			e.Must(spoke.Join(e.ctx, spoke.JoinOptions()))
			e.heal(name)
		}
	}
	e.Cleanup(pull)
	e.kubectl("flotilla", "join", name, "--push", "--spoke-context", name, "--spoke-url", url, "--wait=false")
	whileAgentRuns()
	e.Must(spoke.Agent.Stop())
	e.awaitServed(name)
	return pull
}

func (e *testEnv) awaitServed(name string) {
	e.Helper()
	e.awaitHeartbeats(name, 2)
	e.Eventually("the hub serves "+name, func() error {
		status := e.cluster(name).Status
		return check.Equal(status.PushReason+status.PushError, "")
	})
	e.awaitLive(name)
}

// awaitNotReady waits until a cluster isn't Ready, and says why.
func (e *testEnv) awaitNotReady(name, cause string) {
	e.Helper()
	e.Eventually(name+" says why", func() error {
		conditions := e.cluster(name).Status.Conditions
		if hasCondition(conditions, v1alpha1.ConditionReady, metav1.ConditionUnknown, v1alpha1.ReasonSilent, cause) == nil {
			return nil
		}
		return hasCondition(conditions, v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonNeverJoined, cause)
	})
}

func (e *testEnv) kubeconfigSecret(name string) *corev1.Secret {
	e.Helper()
	secret := &corev1.Secret{}
	e.Must(e.hub.Get(e.ctx, client.ObjectKey{Namespace: names.HubNamespace, Name: name}, secret))
	return secret
}

// kubeconfigFor returns a kubeconfig for an account of eu-1, at that address.
func (e *testEnv) kubeconfigFor(url string, account client.ObjectKey) []byte {
	e.Helper()
	spoke, request := e.fleet.Spoke(eu1), &authenticationv1.TokenRequest{}
	e.Must(spoke.Client.SubResource("token").Create(e.ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: account.Namespace, Name: account.Name}}, request))
	kubeconfig, err := credentials.Kubeconfig(&clientcmdapi.Cluster{Server: url, CertificateAuthorityData: spoke.Config.CAData}, request.Status.Token)
	e.Must(err)
	return kubeconfig
}

// registerPush adds a cluster by hand. The function that it returns removes it, as does the test's end.
func (e *testEnv) registerPush(name string, kubeconfig []byte) (leave func()) {
	e.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: names.HubNamespace, Name: name}, Data: map[string][]byte{credentials.KeyKubeconfig: kubeconfig}}
	rc := &v1alpha1.RemoteCluster{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1alpha1.RemoteClusterSpec{HeartbeatSeconds: fleet.HeartbeatSeconds, KubeconfigSecretRef: &v1alpha1.SecretReference{Name: name}},
	}
	e.Must(e.hub.Create(e.ctx, secret), e.hub.Create(e.ctx, rc))
	leave = func() {
		e.Must(client.IgnoreNotFound(e.hub.Delete(e.ctx, rc)), client.IgnoreNotFound(e.hub.Delete(e.ctx, secret)))
		e.Eventually(name+" has left", func() error { return e.absent(e.hub, name, &v1alpha1.RemoteCluster{}) })
	}
	e.Cleanup(leave)
	return leave
}

var pushAccount = client.ObjectKey{Namespace: names.AgentNamespace, Name: names.Hub}

func TestJourneysPassWithPushAndPullMixed(t *testing.T) {
	e := newExclusiveEnv(t, pushQueue)
	w := e.create("Runner", "w", "image: v1, replicas: 3")
	w.awaitReady(oneEach)
	spoke := e.fleet.Spoke(eu1)
	pods := w.requirePods()
	mark, err := spoke.Audit.Mark()
	e.Must(err)

	pull := e.switchToPush(eu1, spoke.Config.Host, func() {
		e.Eventually("the hub waits for the agent", func() error { return check.Equal(e.cluster(eu1).Status.PushReason, v1alpha1.PushLeaseHeld) })
	})
	e.Eventually("the hub has a token of its own", func() error {
		return check.Contains(e.kubeconfigSecret(eu1).Annotations["flotilla.dev/renewal"], "due")
	})
	// A repeat keeps the address, which here is the kubeconfig's by another name.
	named := strings.Replace(spoke.Config.Host, "127.0.0.1", "localhost", 1)
	for _, flags := range [][]string{{"--spoke-url", named}, nil} {
		e.plugin(append([]string{"join", eu1, "--push", "--spoke-context", eu1}, flags...)...)
		e.Must(check.Equal(strings.Contains(string(e.kubeconfigSecret(eu1).Data[credentials.KeyKubeconfig]), named), true))
	}
	e.awaitServed(eu1)
	// A push spoke doesn't store its own name, so only the hub can catch these mistakes.
	e.pluginRefuses(`joined as "eu-1"`, "leave", "typo", "--spoke-context", eu1)
	e.pluginRefuses(`joined as "eu-1"`, "join", "typo", "--spoke-context", eu1)
	t.Run("journeys", func(t *testing.T) {
		for name, journey := range map[string]func(*testing.T){
			"each kind": TestEachKindFromApplyToDelete, "why": TestDescribeSaysWhyOnEachCluster, "drift": TestDriftIsRepaired,
			"ready": TestReadyIsNeverTrueTooEarlyOrTooLong, "secret": TestAnUnlabelledSecretStaysAtTheHub,
			"bundle state": TestBundleStateFollowsAnyPods, "removal": TestDeletionWaitsUntilThePodsAreGone,
			"logs": TestATenantSeesItsPodsEventsAndLogs,
		} {
			t.Run(name, journey)
		}
	})
	pull()
	w.awaitReady(oneEach)
	e.Must(check.Equal(w.podUIDs(), pods))

	// The agent and the hub never wrote at the same time. Each renews the spoke's Lease while it is the writer.
	writes, err := spoke.Audit.Since(mark)
	e.Must(err)
	var writers []string
	for _, write := range writes.By(fleet.AgentUser, pushUser).Where(func(w audit.Request) bool { return w.Code < 300 }) {
		if len(writers) == 0 || writers[len(writers)-1] != write.User {
			writers = append(writers, write.User)
		}
	}
	e.Must(check.Equal(writers, []string{fleet.AgentUser, pushUser, fleet.AgentUser}))
}

func TestEachBrokenPushClusterShowsItsOwnCause(t *testing.T) {
	e := newExclusiveEnv(t, pushQueue)
	relay, url := e.relayTo(eu1)
	e.switchToPush(eu1, url, func() {})

	hanging, hangingURL := e.relayTo(eu1)
	refusing, refusingURL := e.relayTo(eu1)
	refusing.Cut()
	e.Must(hanging.Freeze())
	e.stop(e.fleet.Hub.Controller)
	e.registerPush("hangs", e.kubeconfigFor(hangingURL, pushAccount))
	e.registerPush("refuses", e.kubeconfigFor(refusingURL, pushAccount))
	e.registerPush("powerless", e.kubeconfigFor(url, client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: "default"}))
	e.registerPush("runs-a-program", []byte(`{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}], `+
		`clusters: [{name: c, cluster: {server: "`+url+`"}}], users: [{name: u, user: {exec: {command: "true"}}}]}`))
	e.Must(e.fleet.Hub.Controller.Start(e.ctx))

	w := e.create("Runner", "w", "image: v1, replicas: 3")
	w.awaitReady(oneEach)
	e.awaitNotReady("refuses", "can't connect")
	e.awaitNotReady("powerless", "lacks a right")
	e.awaitNotReady("runs-a-program", "its exec would run a program on the hub")
	e.awaitNotReady("hangs", "doesn't answer")
	pods, pid := w.requirePods(), e.fleet.Hub.Controller.PID()

	e.Must(relay.Freeze())
	e.awaitNotReady(eu1, "the spoke's API server")
	e.create("Runner", "elsewhere", "image: v1, replicas: 2").awaitReady(shares{eu2: 1, us1: 1})
	relay.Cut()
	e.awaitNotReady(eu1, "can't connect")

	secret := e.kubeconfigSecret(eu1)
	secret.Data[credentials.KeyKubeconfig] = e.kubeconfigFor(e.fleet.Spoke(eu1).Config.Host, pushAccount)
	e.Must(e.hub.Update(e.ctx, secret))
	e.awaitServed(eu1)

	e.Must(e.spoke(eu1).Delete(e.ctx, &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Namespace: names.AgentNamespace, Name: "flotilla-push"}}))
	e.awaitNotReady(eu1, "lacks a right")
	e.kubectl("flotilla", "join", eu1, "--push", "--spoke-context", eu1)
	w.awaitReady(oneEach)
	e.Must(check.Equal(w.podUIDs(), pods), check.Equal(e.fleet.Hub.Controller.PID(), pid))
}

// noPushCredentials is nil if the hub has neither a kubeconfig for a spoke nor an account there.
func (e *testEnv) noPushCredentials(name string) error {
	errs := []error{
		e.hub.Get(e.ctx, client.ObjectKey{Namespace: names.HubNamespace, Name: name}, &corev1.Secret{}),
		e.spoke(name).Get(e.ctx, pushAccount, &corev1.ServiceAccount{}),
		e.spoke(name).Get(e.ctx, client.ObjectKey{Name: "flotilla-push"}, &rbacv1.ClusterRoleBinding{}),
	}
	for _, err := range errs {
		if !apierrors.IsNotFound(err) {
			return fmt.Errorf("reading the kubeconfig, the account and its binding gave %v", errs)
		}
	}
	return nil
}

// replaceAtADeadAddress runs a "join --push --replace" that can't work, and returns its error.
func (e *testEnv) replaceAtADeadAddress(name string) string {
	e.Helper()
	relay, url := e.relayTo(name)
	relay.Cut()
	_, err := e.fleet.Kubectl(e.ctx, "", "flotilla", "join", name, "--push", "--replace", "--spoke-context", name, "--spoke-url", url, "--wait=false")
	e.Log(err)
	return fmt.Sprint(err)
}

// accountUID identifies a ServiceAccount, and so the tokens that are valid for it.
func (e *testEnv) accountUID(c client.Client, key client.ObjectKey) types.UID {
	e.Helper()
	var account corev1.ServiceAccount
	e.Must(c.Get(e.ctx, key, &account))
	return account.UID
}

func unreachableSpokeKeepsItsAgent(e *testEnv) {
	agent := client.ObjectKey{Namespace: names.ClusterNamespace(eu2), Name: names.Agent}
	account := e.accountUID(e.hub, agent)
	e.Must(check.Contains(e.replaceAtADeadAddress(eu2), "its agent stays", "can't connect"))
	e.hubCredentials(eu2)
	e.Must(e.spoke(eu2).Get(e.ctx, client.ObjectKey{Namespace: names.AgentNamespace, Name: names.Agent}, &appsv1.Deployment{}),
		check.Equal(e.cluster(eu2).Spec.KubeconfigSecretRef, nil), e.noPushCredentials(eu2), check.Equal(e.accountUID(e.hub, agent), account))
	e.awaitServed(eu2)
}

func pushClusterLeaves(e *testEnv) {
	spoke := e.fleet.Spoke(eu2)
	w := e.create("Runner", "w", "image: v1, replicas: 4")
	w.awaitReady(bothSpokes)
	// The demo runs its agents this way.
	followDeployment, err := spoke.FollowDeployment(e.ctx)
	e.Must(err)
	e.switchToPush(eu2, spoke.Config.Host, func() { e.Must(followDeployment(e.ctx), check.Equal(spoke.Agent.PID(), 0)) })

	account := e.accountUID(spoke.Client, pushAccount)
	e.Must(check.Contains(e.replaceAtADeadAddress(eu2), "its earlier kubeconfig", "can't connect"))
	e.Must(check.Equal(e.accountUID(spoke.Client, pushAccount), account))
	e.awaitServed(eu2)

	// At an address that works, the account is replaced.
	verify := e.expectSamePods(w)
	_, url := e.relayTo(eu2)
	e.plugin("join", eu2, "--push", "--replace", "--spoke-context", eu2, "--spoke-url", url, "--namespace-labels", "mesh=on", "--long-lived-token")
	e.Must(check.Equal(e.accountUID(spoke.Client, pushAccount) != account, true))
	e.awaitServed(eu2)
	verify()
	longLived := func() string {
		out, err := e.fleet.Kubectl(e.ctx, "", "get", "secrets", "--context", eu2, "-n", names.AgentNamespace, "--field-selector=type="+string(corev1.SecretTypeServiceAccountToken), "-o", "name")
		e.Must(err)
		return out
	}
	e.Must(check.Contains(longLived(), "flotilla-hub-token-"), check.Equal(e.cluster(eu2).Status.Token, &v1alpha1.TokenReport{LongLived: true}))
	e.plugin("join", eu2, "--push", "--spoke-context", eu2, "--spoke-url", url, "--long-lived-token=false")
	e.Must(check.Equal(longLived(), ""))

	other := e.newNamespace()
	labelled := other.create("Runner", "w", "image: v1, placement: {clusterNames: [eu-2]}")
	labelled.awaitReady(shares{eu2: 1})
	e.Must(check.Equal(get[corev1.Namespace](e, spoke.Client, other.ns).Labels["mesh"], "on"))
	labelled.delete()

	e.Must(check.Contains(e.plugin("leave", eu2, "--spoke-context", eu2), "eu-2 has left"))
	e.Must(e.absent(e.hub, eu2, &v1alpha1.RemoteCluster{}), e.noPushCredentials(eu2), e.noAgentOn(eu2), check.Equal(w.kindsOn(eu2), nil))
	w.awaitReady(shares{eu1: 4})
	e.Must(check.Contains(fmt.Sprint(spoke.CheckRelayed(e.ctx)), "--hub-url "+spoke.HubURL))
	e.plugin(e.joinArgs("join", eu2)...)
	e.Must(followDeployment(e.ctx), spoke.CheckRelayed(e.ctx))
	e.heal(eu2)
}

// It runs alone, because it counts the goroutines of this process.
func TestSlowJoiningAndLeavingLeaksNoGoroutines(t *testing.T) {
	check.Slow(t)
	e := newSerialEnv(t)
	spoke := e.fleet.Spoke(eu1)
	e.switchToPush(eu1, spoke.Config.Host, func() {})
	// eu-1 stays in push mode, and lends its spoke to the clusters below.
	e.patch(e.hub, e.cluster(eu1), "{spec: {kubeconfigSecretRef: {name: absent}}}")
	e.Eventually("the hub lets go of it", func() error { return check.Contains(e.cluster(eu1).Status.PushError, "there is no Secret") })

	e.hubInProcess()

	kubeconfig := e.kubeconfigFor(spoke.Config.Host, pushAccount)
	var early int
	for round := range 50 {
		name := fmt.Sprint(e.ns, "-guest-", round)
		leave := e.registerPush(name, kubeconfig)
		e.awaitLive(name)
		leave()
		if round == 2 {
			early = runtime.NumGoroutine()
		}
	}
	e.Eventually("the goroutines have ended", func() error {
		// One leaked in each round would be twice this allowance.
		if now := runtime.NumGoroutine(); now > early+20 {
			return fmt.Errorf("%d goroutines, and %d after the third round", now, early)
		}
		return nil
	})
}
