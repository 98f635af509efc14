package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
)

// An API server keeps accepting the token of a deleted ServiceAccount for a while. So the hub creates no
// new ServiceAccount or binding for an agent until it has seen the old ServiceAccount gone for
// credentials.TokenCacheWait. The cluster's ClusterRole stays for that long, bound to nobody. A hub that
// restarts finds the ClusterRole and starts the wait again, so no two clocks are ever compared.

// accountState is what this process knows of an agent's ServiceAccount. It is zero while the ServiceAccount is being deleted.
type accountState struct {
	// uid identifies the ServiceAccount that has the agent's rights.
	uid types.UID
	// tokensInvalidAt is when the last revoked token stops working. It is set only while there is no ServiceAccount.
	tokensInvalidAt time.Time
}

// accountStates maps each cluster to its accountState. Its zero value is ready to use.
type accountStates struct {
	mu     sync.Mutex
	states map[string]accountState
}

func (s *accountStates) set(cluster string, state accountState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.states == nil {
		s.states = map[string]accountState{}
	}
	s.states[cluster] = state
}

func (s *accountStates) forget(cluster string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.states, cluster)
}

func (s *accountStates) get(cluster string) (state accountState, known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	state, known = s.states[cluster]
	return state, known
}

// accept reports whether a ServiceAccount may have the agent's rights, and if so remembers it. It refuses a
// ServiceAccount that replaced another without the wait, or that an earlier RemoteCluster owns.
// The ServiceAccounts of release 1 have no owner.
func (s *accountStates) accept(rc *v1alpha1.RemoteCluster, account *corev1.ServiceAccount) bool {
	state, known := s.get(rc.Name)
	inherited := slices.ContainsFunc(account.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == ownerKind && o.UID != rc.UID })
	if inherited || account.DeletionTimestamp != nil || known && state.uid != account.UID {
		return false
	}
	s.set(rc.Name, accountState{uid: account.UID})
	return true
}

// checkAccount reports whether the agent has a valid ServiceAccount, and otherwise how long it must wait
// for one. It reads uncached, because a stale ServiceAccount would bring the bindings back. ns is nil
// if the cluster's namespace doesn't exist.
func (r *reconciler) checkAccount(ctx context.Context, rc *v1alpha1.RemoteCluster, objects clusterObjects, ns *corev1.Namespace) (valid bool, wait time.Duration, err error) {
	account := &corev1.ServiceAccount{}
	err = r.uncached.Get(ctx, client.ObjectKeyFromObject(objects.account), account)
	if client.IgnoreNotFound(err) != nil {
		return false, 0, err
	}
	state, known := r.accounts.get(rc.Name)
	switch exists := err == nil; {
	case exists && ns != nil && ns.DeletionTimestamp == nil && r.accounts.accept(rc, account):
		return true, 0, nil
	case exists:
	case !state.tokensInvalidAt.IsZero():
		return false, max(0, state.tokensInvalidAt.Sub(r.clock.Now())), nil
	case !known && ns == nil:
		err := r.uncached.Get(ctx, client.ObjectKeyFromObject(objects.clusterRole), &rbacv1.ClusterRole{})
		if apierrors.IsNotFound(err) {
			// The name is new, or its wait is over.
			r.accounts.set(rc.Name, accountState{tokensInvalidAt: r.clock.Now()})
		}
		if err != nil {
			return false, 0, client.IgnoreNotFound(err)
		}
	}
	if wait, err = r.revokeAccount(ctx, rc.Name, objects); err == nil && account.DeletionTimestamp != nil {
		err = fmt.Errorf("ServiceAccount %s is still being deleted: remove its finalizers", client.ObjectKeyFromObject(account))
	}
	return false, wait, err
}

// revokeAccount deletes the agent's ServiceAccount and bindings, and says how long its tokens may still work.
func (r *reconciler) revokeAccount(ctx context.Context, cluster string, objects clusterObjects) (time.Duration, error) {
	state, _ := r.accounts.get(cluster)
	r.accounts.set(cluster, accountState{})
	// The account goes first: while it exists, a hub that restarts would bind it again.
	err := r.client.Delete(ctx, objects.account)
	if client.IgnoreNotFound(err) != nil {
		return 0, fmt.Errorf("revoking the agent's access: %w", err)
	}
	// A finalizer may keep the account, so the wait starts only when a later reconcile finds it gone.
	gone := err != nil
	if err := r.deleteAll(ctx, objects.clusterRoleBinding, objects.agentBinding); err != nil {
		return 0, err
	}
	if !gone {
		return credentials.TokenCacheWait, nil
	}
	if state.tokensInvalidAt.IsZero() {
		state = accountState{tokensInvalidAt: r.clock.Now().Add(credentials.TokenCacheWait)}
		log.FromContext(ctx).Info("Waiting for the API server to forget the agent's revoked tokens", "wait", credentials.TokenCacheWait.String())
	}
	r.accounts.set(cluster, state)
	return max(0, state.tokensInvalidAt.Sub(r.clock.Now())), nil
}

// revoke removes the agent's rights before it deletes the Bundles, so that the agent never sees them disappear.
func (r *reconciler) revoke(ctx context.Context, cluster string) error {
	objects := objectsFor(cluster)
	ns, err := r.getNamespace(ctx, objects.namespace.Name)
	if err != nil {
		return err
	}
	if ns == nil || !createdByHub(ns, objects.namespace) {
		return r.deleteAll(ctx, objects.clusterRoleBinding)
	}
	if _, err := r.revokeAccount(ctx, cluster, objects); err != nil {
		return err
	}
	if err := r.ensure(ctx, objects.clusterRole); err != nil || ns.DeletionTimestamp != nil {
		return err
	}
	// The Bundles go with the namespace.
	return r.deleteAll(ctx, objects.namespace)
}

// cleanUp deletes the ClusterRole of a RemoteCluster that is gone, or returns how long that must wait. If the
// RemoteCluster's finalizer was removed by force, cleanUp also revokes the agent's rights. The Bundles then stay.
func (r *reconciler) cleanUp(ctx context.Context, cluster string) (time.Duration, error) {
	objects := objectsFor(cluster)
	if err := r.client.Get(ctx, client.ObjectKeyFromObject(objects.clusterRole), &rbacv1.ClusterRole{}); err != nil {
		r.accounts.forget(cluster)
		return 0, client.IgnoreNotFound(err)
	}
	if err := r.uncached.Get(ctx, client.ObjectKey{Name: cluster}, &v1alpha1.RemoteCluster{}); !apierrors.IsNotFound(err) {
		return 0, err
	}
	ns, err := r.getNamespace(ctx, objects.namespace.Name)
	if err != nil {
		return 0, err
	}
	if ns == nil || createdByHub(ns, objects.namespace) {
		if wait, err := r.revokeAccount(ctx, cluster, objects); err != nil || wait > 0 {
			return wait, err
		}
	}
	return 0, r.deleteAll(ctx, objects.clusterRoleBinding, objects.clusterRole)
}

func (r *reconciler) deleteAll(ctx context.Context, objects ...client.Object) error {
	for _, obj := range objects {
		if err := r.client.Delete(ctx, obj); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("revoking the agent's access: %w", err)
		}
	}
	return nil
}
