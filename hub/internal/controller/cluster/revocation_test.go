package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub"
	"github.com/flotilla-fleet/flotilla/internal/cli/install"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
	"github.com/flotilla-fleet/flotilla/test/fleet/revoked"
)

// testEnv is a bare API server with the shipped manifests. It has no namespace controller, so a
// test decides when a namespace goes.
type testEnv struct {
	*testing.T
	plane *controlplane.Cluster
	admin client.Client
}

func (e testEnv) must(err error) {
	e.Helper()
	if err != nil {
		e.Fatal(err)
	}
}

func (e testEnv) eventually(what string, check func() error) {
	e.Helper()
	var last error
	if wait.PollUntilContextTimeout(e.Context(), 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	}) != nil {
		e.Fatalf("waiting until %s: %v", what, last)
	}
}

func startEnv(t *testing.T) testEnv {
	log.SetLogger(logr.Discard())
	e := testEnv{T: t}
	var err error
	e.plane, err = controlplane.StartAPIServer(t.Context(), controlplane.Options{Name: "hub", Progress: t.Output()})
	e.must(err)
	t.Cleanup(func() { e.must(e.plane.Stop()) })
	e.must(install.Hub(t.Context(), e.plane.Config, install.HubOptions{Image: "example.com/flotilla:v1"}))
	e.admin, err = client.New(e.plane.Config, client.Options{Scheme: process.Scheme})
	e.must(err)
	return e
}

func (e testEnv) startHub() (stop func()) {
	config, err := e.plane.ServiceAccountConfig(e.Context(), names.HubNamespace, names.Hub)
	e.must(err)
	ctx, cancel := context.WithCancel(e.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := hub.Run(ctx, config, hub.Options{}); err != nil {
			e.Error(err)
		}
	}()
	stop = func() {
		cancel()
		<-done
	}
	e.Cleanup(stop)
	return stop
}

// testCluster is a registered cluster, whose agent's token is about to be revoked.
type testCluster struct {
	testEnv
	name   string
	uid    types.UID
	holder *revoked.Holder
}

func (c *testCluster) remoteCluster() *v1alpha1.RemoteCluster {
	return &v1alpha1.RemoteCluster{ObjectMeta: metav1.ObjectMeta{Name: c.name}}
}

func (c *testCluster) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: names.ClusterNamespace(c.name), Name: names.Agent}
}

func (c *testCluster) clusterMeta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: names.ClusterNamespace(c.name)}
}

func (c *testCluster) get(obj client.Object) error {
	return c.admin.Get(c.Context(), client.ObjectKeyFromObject(obj), obj)
}

func (c *testCluster) awaitGone(obj client.Object) {
	c.Helper()
	c.eventually(fmt.Sprintf("the %T of %s is gone", obj, c.name), func() error {
		if err := c.get(obj); !apierrors.IsNotFound(err) {
			return errors.Join(err, errors.New("it exists"))
		}
		return nil
	})
}

// awaitCredentials waits for a ServiceAccount other than the last, and returns a holder of a token that has every right.
func (c *testCluster) awaitCredentials() *revoked.Holder {
	c.Helper()
	account := &corev1.ServiceAccount{ObjectMeta: c.meta()}
	c.eventually(c.name+" has a new ServiceAccount", func() error {
		if err := c.get(account); err != nil || account.UID == c.uid || len(account.Labels) == 0 {
			return errors.Join(err, errors.New("not yet"))
		}
		return nil
	})
	c.uid = account.UID
	config, err := c.plane.ServiceAccountConfig(c.Context(), account.Namespace, account.Name)
	c.must(err)
	holder := revoked.NewHolder(config, client.ObjectKeyFromObject(account),
		"/apis/flotilla.dev/v1alpha1/remoteclusters/"+c.name,
		"/apis/flotilla.dev/v1alpha1/namespaces/"+account.Namespace+"/bundles",
		"/api/v1/namespaces/"+account.Namespace+"/secrets")
	c.eventually(c.name+" has its rights", func() error { return holder.HasRights(c.Context()) })
	return holder
}

func (c *testCluster) register() { c.must(c.admin.Create(c.Context(), c.remoteCluster())) }

func (c *testCluster) deregister() {
	c.must(c.admin.Delete(c.Context(), c.remoteCluster()))
	c.awaitGone(c.remoteCluster())
}

func (c *testCluster) forceDeregister() {
	c.patch(c.remoteCluster(), `{"metadata":{"finalizers":null}}`)
	c.deregister()
}

func (c *testCluster) deleteAccount() {
	c.must(client.IgnoreNotFound(c.admin.Delete(c.Context(), &corev1.ServiceAccount{ObjectMeta: c.meta()})))
}

func (c *testCluster) awaitUnbound() {
	c.Helper()
	c.awaitGone(&rbacv1.RoleBinding{ObjectMeta: c.meta()})
	c.awaitGone(&rbacv1.ClusterRoleBinding{ObjectMeta: c.clusterMeta()})
}

func (c *testCluster) awaitReason(reason string) {
	c.Helper()
	c.eventually(c.name+" is "+reason, func() error {
		rc := c.remoteCluster()
		err := c.get(rc)
		if ready := meta.FindStatusCondition(rc.Status.Conditions, v1alpha1.ConditionReady); ready == nil || ready.Reason != reason {
			return errors.Join(err, fmt.Errorf("the condition is %v", ready))
		}
		return nil
	})
}

func (c *testCluster) patch(obj client.Object, patch string) {
	c.Helper()
	c.must(c.admin.Patch(c.Context(), obj, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// finishNamespace does the namespace controller's work, without its delay.
func (c *testCluster) finishNamespace() {
	ns := &corev1.Namespace{ObjectMeta: c.clusterMeta()}
	c.must(errors.Join(c.get(ns), c.admin.DeleteAllOf(c.Context(), &rbacv1.RoleBinding{}, client.InNamespace(ns.Name))))
	c.deleteAccount()
	ns.Spec.Finalizers = nil
	c.must(c.admin.SubResource("finalize").Update(c.Context(), ns))
}

func (c *testCluster) leave() {
	c.deregister()
	c.finishNamespace()
}

// scenario revokes a token while the hub runs, while it is stopped, or with a step in each phase.
type scenario struct {
	name             string
	running, stopped func(*testCluster)
}

// runScenarios runs the scenarios side by side, so that they share the wait for the token cache.
func runScenarios(t *testing.T, scenarios []scenario) {
	e := startEnv(t)
	stop := e.startHub()
	clusters := make([]*testCluster, len(scenarios))
	for i, s := range scenarios {
		clusters[i] = &testCluster{testEnv: e, name: s.name}
		clusters[i].register()
	}
	for _, c := range clusters {
		c.holder = c.awaitCredentials()
	}
	results, restart := make([]func() error, len(clusters)), false
	for i, s := range scenarios {
		results[i] = clusters[i].holder.KeepTrying(t.Context())
		if restart = restart || s.stopped != nil; s.running != nil {
			s.running(clusters[i])
		}
	}
	if restart {
		stop()
		for i, s := range scenarios {
			s.stopped(clusters[i])
		}
		e.startHub()
	}
	for i, c := range clusters {
		c.awaitCredentials()
		if err := results[i](); err != nil {
			t.Errorf("%s: %v", c.name, err)
		}
	}
}

func TestARevokedTokenRegainsNothing(t *testing.T) {
	t.Parallel()
	runScenarios(t, []scenario{
		{name: "left-and-registered-again", running: func(c *testCluster) {
			c.leave()
			c.register()
		}},
		{name: "registered-while-the-namespace-goes", running: func(c *testCluster) {
			c.deregister()
			c.register()
			c.finishNamespace()
		}},
		{name: "replaced", running: (*testCluster).deleteAccount},
		{name: "namespace-deleted", running: func(c *testCluster) {
			c.must(c.admin.Delete(c.Context(), &corev1.Namespace{ObjectMeta: c.clusterMeta()}))
			c.finishNamespace()
		}},
		{name: "account-recreated-by-hand", running: func(c *testCluster) {
			c.deleteAccount()
			c.must(c.admin.Create(c.Context(), &corev1.ServiceAccount{ObjectMeta: c.meta()}))
		}},
	})
}

func TestARevokedTokenRegainsNothingWhenTheHubRestarts(t *testing.T) {
	t.Parallel()
	runScenarios(t, []scenario{
		{name: "left-before", running: (*testCluster).leave, stopped: (*testCluster).register},
		{name: "replaced-before", running: (*testCluster).deleteAccount, stopped: func(*testCluster) {}},
		{name: "replaced-meanwhile", stopped: (*testCluster).deleteAccount},
		{name: "finalizer-removed-meanwhile", stopped: func(c *testCluster) {
			c.forceDeregister()
			c.register()
		}},
	})
}

func TestRevocation(t *testing.T) {
	t.Parallel()
	e := startEnv(t)
	join := func(t *testing.T, name string) *testCluster {
		c := &testCluster{testEnv: testEnv{t, e.plane, e.admin}, name: name}
		c.register()
		c.holder = c.awaitCredentials()
		return c
	}
	stop := e.startHub()

	t.Run("a ServiceAccount with a finalizer loses its bindings, and the status says why", func(t *testing.T) {
		c := join(t, "finalizer")
		c.patch(&corev1.ServiceAccount{ObjectMeta: c.meta()}, `{"metadata":{"finalizers":["example.com/hold"]}}`)
		c.deleteAccount()
		c.awaitUnbound()
		c.awaitReason(v1alpha1.ReasonSetupFailed)
	})

	t.Run("an account with no owner, as release 1 made them, is kept and gets a deleted binding back", func(t *testing.T) {
		c := join(t, "repaired")
		stop()
		account := &corev1.ServiceAccount{ObjectMeta: c.meta()}
		c.patch(account, `{"metadata":{"ownerReferences":null}}`)
		binding := &rbacv1.RoleBinding{ObjectMeta: c.meta()}
		c.must(c.admin.Delete(t.Context(), binding))
		stop = e.startHub()
		c.eventually("the binding is back", func() error { return errors.Join(c.get(binding), c.holder.HasRights(t.Context())) })
		if c.must(c.get(account)); account.UID != c.uid {
			t.Error("the ServiceAccount was replaced")
		}
	})

	t.Run("a successor doesn't inherit the heartbeat of a revoked agent", func(t *testing.T) {
		c := join(t, "succeeded")
		c.patch(&coordinationv1.Lease{ObjectMeta: c.meta()}, `{"spec":{"holderIdentity":"old","renewTime":"2026-01-01T00:00:00.000000Z"}}`)
		c.deregister()
		stop()
		c.register()
		stop = e.startHub()
		c.awaitReason(v1alpha1.ReasonSetupFailed)
	})

	t.Run("a RemoteCluster that goes without its finalizer leaves no rights", func(t *testing.T) {
		c := join(t, "forced")
		stop()
		c.forceDeregister()
		stop = e.startHub()
		c.awaitUnbound()
		c.awaitGone(&corev1.ServiceAccount{ObjectMeta: c.meta()})
		c.awaitGone(&rbacv1.ClusterRole{ObjectMeta: c.clusterMeta()})
	})

	t.Run("even with no hub, a token can't be traded for one of another ServiceAccount", func(t *testing.T) {
		c := join(t, "traded")
		stop()
		c.deleteAccount()
		c.must(c.admin.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: c.meta()}))
		if err := c.holder.Renew(t.Context()); !apierrors.IsForbidden(err) && !apierrors.IsUnauthorized(err) {
			t.Errorf("the request for a token got %v", err)
		}
	})
}
