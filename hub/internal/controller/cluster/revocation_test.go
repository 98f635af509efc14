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

// member is a registered cluster, whose agent's token is about to be revoked.
type member struct {
	testEnv
	name   string
	uid    types.UID
	holder *revoked.Holder
}

func (m *member) record() *v1alpha1.RemoteCluster {
	return &v1alpha1.RemoteCluster{ObjectMeta: metav1.ObjectMeta{Name: m.name}}
}

func (m *member) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: names.ClusterNamespace(m.name), Name: names.Agent}
}

func (m *member) clusterMeta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: names.ClusterNamespace(m.name)}
}

func (m *member) get(obj client.Object) error {
	return m.admin.Get(m.Context(), client.ObjectKeyFromObject(obj), obj)
}

func (m *member) awaitGone(obj client.Object) {
	m.Helper()
	m.eventually(fmt.Sprintf("the %T of %s is gone", obj, m.name), func() error {
		if err := m.get(obj); !apierrors.IsNotFound(err) {
			return errors.Join(err, errors.New("it exists"))
		}
		return nil
	})
}

// awaitAccess waits for a ServiceAccount other than the last, and returns a holder of a token that has every right.
func (m *member) awaitAccess() *revoked.Holder {
	m.Helper()
	account := &corev1.ServiceAccount{ObjectMeta: m.meta()}
	m.eventually(m.name+" has a new ServiceAccount", func() error {
		if err := m.get(account); err != nil || account.UID == m.uid || len(account.Labels) == 0 {
			return errors.Join(err, errors.New("not yet"))
		}
		return nil
	})
	m.uid = account.UID
	config, err := m.plane.ServiceAccountConfig(m.Context(), account.Namespace, account.Name)
	m.must(err)
	holder := revoked.NewHolder(config, client.ObjectKeyFromObject(account),
		"/apis/flotilla.dev/v1alpha1/remoteclusters/"+m.name,
		"/apis/flotilla.dev/v1alpha1/namespaces/"+account.Namespace+"/bundles",
		"/api/v1/namespaces/"+account.Namespace+"/secrets")
	m.eventually(m.name+" has its rights", func() error { return holder.HasRights(m.Context()) })
	return holder
}

func (m *member) register() { m.must(m.admin.Create(m.Context(), m.record())) }

func (m *member) deregister() {
	m.must(m.admin.Delete(m.Context(), m.record()))
	m.awaitGone(m.record())
}

func (m *member) forceDeregister() {
	m.patch(m.record(), `{"metadata":{"finalizers":null}}`)
	m.deregister()
}

func (m *member) deleteAccount() {
	m.must(client.IgnoreNotFound(m.admin.Delete(m.Context(), &corev1.ServiceAccount{ObjectMeta: m.meta()})))
}

func (m *member) awaitUnbound() {
	m.Helper()
	m.awaitGone(&rbacv1.RoleBinding{ObjectMeta: m.meta()})
	m.awaitGone(&rbacv1.ClusterRoleBinding{ObjectMeta: m.clusterMeta()})
}

func (m *member) awaitReason(reason string) {
	m.Helper()
	m.eventually(m.name+" is "+reason, func() error {
		rc := m.record()
		err := m.get(rc)
		if ready := meta.FindStatusCondition(rc.Status.Conditions, v1alpha1.ConditionReady); ready == nil || ready.Reason != reason {
			return errors.Join(err, fmt.Errorf("the condition is %v", ready))
		}
		return nil
	})
}

func (m *member) patch(obj client.Object, patch string) {
	m.Helper()
	m.must(m.admin.Patch(m.Context(), obj, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// finishNamespace does the namespace controller's work, without its delay.
func (m *member) finishNamespace() {
	ns := &corev1.Namespace{ObjectMeta: m.clusterMeta()}
	m.must(errors.Join(m.get(ns), m.admin.DeleteAllOf(m.Context(), &rbacv1.RoleBinding{}, client.InNamespace(ns.Name))))
	m.deleteAccount()
	ns.Spec.Finalizers = nil
	m.must(m.admin.SubResource("finalize").Update(m.Context(), ns))
}

func (m *member) leave() {
	m.deregister()
	m.finishNamespace()
}

// scenario revokes a token while the hub runs, or while it is stopped, or begins with the one and ends with the other.
type scenario struct {
	name             string
	running, stopped func(*member)
}

// runScenarios runs them side by side, so that they share the wait for the token cache.
func runScenarios(t *testing.T, scenarios []scenario) {
	e := startEnv(t)
	stop := e.startHub()
	members := make([]*member, len(scenarios))
	for i, s := range scenarios {
		members[i] = &member{testEnv: e, name: s.name}
		members[i].register()
	}
	for _, m := range members {
		m.holder = m.awaitAccess()
	}
	verdicts, restart := make([]func() error, len(members)), false
	for i, s := range scenarios {
		verdicts[i] = members[i].holder.KeepTrying(t.Context())
		if restart = restart || s.stopped != nil; s.running != nil {
			s.running(members[i])
		}
	}
	if restart {
		stop()
		for i, s := range scenarios {
			s.stopped(members[i])
		}
		e.startHub()
	}
	for i, m := range members {
		m.awaitAccess()
		if err := verdicts[i](); err != nil {
			t.Errorf("%s: %v", m.name, err)
		}
	}
}

func TestARevokedTokenRegainsNothing(t *testing.T) {
	t.Parallel()
	runScenarios(t, []scenario{
		{name: "left-and-registered-again", running: func(m *member) {
			m.leave()
			m.register()
		}},
		{name: "registered-while-the-namespace-goes", running: func(m *member) {
			m.deregister()
			m.register()
			m.finishNamespace()
		}},
		{name: "replaced", running: (*member).deleteAccount},
		{name: "namespace-deleted", running: func(m *member) {
			m.must(m.admin.Delete(m.Context(), &corev1.Namespace{ObjectMeta: m.clusterMeta()}))
			m.finishNamespace()
		}},
		{name: "account-recreated-by-hand", running: func(m *member) {
			m.deleteAccount()
			m.must(m.admin.Create(m.Context(), &corev1.ServiceAccount{ObjectMeta: m.meta()}))
		}},
	})
}

func TestARevokedTokenRegainsNothingWhenTheHubRestarts(t *testing.T) {
	t.Parallel()
	runScenarios(t, []scenario{
		{name: "left-before", running: (*member).leave, stopped: (*member).register},
		{name: "replaced-before", running: (*member).deleteAccount, stopped: func(*member) {}},
		{name: "replaced-meanwhile", stopped: (*member).deleteAccount},
		{name: "finalizer-removed-meanwhile", stopped: func(m *member) {
			m.forceDeregister()
			m.register()
		}},
	})
}

func TestRevocation(t *testing.T) {
	t.Parallel()
	e := startEnv(t)
	join := func(t *testing.T, name string) *member {
		m := &member{testEnv: testEnv{t, e.plane, e.admin}, name: name}
		m.register()
		m.holder = m.awaitAccess()
		return m
	}
	stop := e.startHub()

	t.Run("a ServiceAccount with a finalizer loses its bindings, and the status says why", func(t *testing.T) {
		m := join(t, "held")
		m.patch(&corev1.ServiceAccount{ObjectMeta: m.meta()}, `{"metadata":{"finalizers":["example.com/hold"]}}`)
		m.deleteAccount()
		m.awaitUnbound()
		m.awaitReason(v1alpha1.ReasonSetupFailed)
	})

	t.Run("an account with no owner, as release 1 made them, is kept and gets a deleted binding back", func(t *testing.T) {
		m := join(t, "mended")
		stop()
		account := &corev1.ServiceAccount{ObjectMeta: m.meta()}
		m.patch(account, `{"metadata":{"ownerReferences":null}}`)
		binding := &rbacv1.RoleBinding{ObjectMeta: m.meta()}
		m.must(m.admin.Delete(t.Context(), binding))
		stop = e.startHub()
		m.eventually("it is back", func() error { return errors.Join(m.get(binding), m.holder.HasRights(t.Context())) })
		if m.must(m.get(account)); account.UID != m.uid {
			t.Error("the ServiceAccount was replaced")
		}
	})

	t.Run("a successor doesn't inherit the heartbeat of a revoked agent", func(t *testing.T) {
		m := join(t, "succeeded")
		m.patch(&coordinationv1.Lease{ObjectMeta: m.meta()}, `{"spec":{"holderIdentity":"old","renewTime":"2026-01-01T00:00:00.000000Z"}}`)
		m.deregister()
		stop()
		m.register()
		stop = e.startHub()
		m.awaitReason(v1alpha1.ReasonSetupFailed)
	})

	t.Run("a RemoteCluster that goes without its finalizer leaves no access", func(t *testing.T) {
		m := join(t, "forced")
		stop()
		m.forceDeregister()
		stop = e.startHub()
		m.awaitUnbound()
		m.awaitGone(&corev1.ServiceAccount{ObjectMeta: m.meta()})
		m.awaitGone(&rbacv1.ClusterRole{ObjectMeta: m.clusterMeta()})
	})

	t.Run("even with no hub, a token can't be traded for one of another ServiceAccount", func(t *testing.T) {
		m := join(t, "traded")
		stop()
		m.deleteAccount()
		m.must(m.admin.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: m.meta()}))
		if err := m.holder.Renew(t.Context()); !apierrors.IsForbidden(err) && !apierrors.IsUnauthorized(err) {
			t.Errorf("the request for a token got %v", err)
		}
	})
}
