package install

import (
	"context"
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
	"github.com/flotilla-fleet/flotilla/test/fleet/revoked"
)

// holderOf returns a client that has a working token of the ServiceAccount.
func (s testCluster) holderOf(t *testing.T, account types.NamespacedName, renews bool, path string) *revoked.Holder {
	t.Helper()
	config, err := s.ServiceAccountConfig(t.Context(), account.Namespace, account.Name)
	must(t, err)
	if !renews {
		account = types.NamespacedName{}
	}
	holder := revoked.NewHolder(config, account, path)
	var last error
	if wait.PollUntilContextCancel(withTimeout(t, time.Minute), 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		last = holder.HasRights(ctx)
		return last == nil, nil
	}) != nil {
		t.Fatal(last)
	}
	return holder
}

// No hub runs: the test creates what join waits for. The spoke is the hub's own cluster.
func TestARevokedTokenRegainsNothingOnASpoke(t *testing.T) {
	t.Parallel()
	ctx, both := t.Context(), startCluster(t, "hub", controlplane.Start)
	must(t, Hub(ctx, both.Config, HubOptions{Image: testImage}))
	options := JoinOptions{Name: "eu-1"}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: names.ClusterNamespace(options.Name)}}
	_, err := both.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
	must(t, err)
	accounts, account := both.CoreV1().ServiceAccounts(namespace.Name), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: names.Agent}}
	go wait.UntilWithContext(withTimeout(t, 5*time.Minute), func(ctx context.Context) { _, _ = accounts.Create(ctx, account, metav1.CreateOptions{}) }, pollInterval)

	push := func(options JoinOptions) error { return JoinPush(ctx, both.Config, both.Config, "", options) }
	must(t, push(options))
	const secrets = "/api/v1/namespaces/default/secrets"
	for _, path := range []struct {
		name   string
		revoke func() error
	}{
		{"join, then join --push", func() error { return errors.Join(Join(ctx, both.Config, both.Config, options), push(options)) }},
		{"join --push --replace", func() error { return push(JoinOptions{Name: options.Name, Replace: true}) }},
		{"uninstall --agent, then join --push", func() error { return errors.Join(UninstallAgent(ctx, both.Config, nil), push(options)) }},
	} {
		t.Run(path.name, func(t *testing.T) {
			verdict := both.holderOf(t, types.NamespacedName{Namespace: names.AgentNamespace, Name: names.Hub}, true, secrets).KeepTrying(ctx)
			must(t, errors.Join(path.revoke(), verdict()))
		})
	}
}

func TestARevokedTokenRegainsNothingWhenTheHubIsInstalledAgain(t *testing.T) {
	t.Parallel()
	ctx, hub := t.Context(), startCluster(t, "hub", controlplane.Start)
	must(t, Hub(ctx, hub.Config, HubOptions{Image: testImage}))

	// An uninstall was interrupted.
	self := types.NamespacedName{Namespace: names.HubNamespace, Name: names.Hub}
	own := hub.holderOf(t, self, false, "/api/v1/secrets").KeepTrying(ctx)
	must(t, hub.RbacV1().ClusterRoleBindings().Delete(ctx, names.Hub, metav1.DeleteOptions{}))
	must(t, hub.CoreV1().ServiceAccounts(self.Namespace).Delete(ctx, self.Name, metav1.DeleteOptions{}))
	must(t, errors.Join(Hub(ctx, hub.Config, HubOptions{Image: testImage}), own()))

	// What the hub would have created for a cluster.
	owned := metav1.ObjectMeta{Name: names.ClusterNamespace("eu-1"), Labels: map[string]string{v1alpha1.LabelManagedBy: v1alpha1.ManagedBy, v1alpha1.LabelCluster: "eu-1"}}
	_, err := hub.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: owned}, metav1.CreateOptions{})
	must(t, err)
	_, err = hub.CoreV1().ServiceAccounts(owned.Name).Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: names.Agent}}, metav1.CreateOptions{})
	must(t, err)

	agent := hub.holderOf(t, types.NamespacedName{Namespace: owned.Name, Name: names.Agent}, false, "/apis").KeepTrying(ctx)
	_, err = Uninstall(ctx, hub.Config, nil)
	must(t, errors.Join(err, agent()))
}
