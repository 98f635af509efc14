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

// An API server goes on accepting the token of a deleted ServiceAccount for a while. So the agent's
// name gets no binding and no new account until the hub has seen it without an account for
// credentials.TokenCacheWait. The cluster's ClusterRole stays for that long, bound to nobody. A hub
// that restarts finds it, and starts the wait again. No clock is compared with another.

// accountState is what this process knows of an agent's ServiceAccount. It is zero while one is being deleted.
type accountState struct {
	// uid is that of the account which has the agent's rights.
	uid types.UID
	// clearAt is set while there is no account. From then on, no earlier token works.
	clearAt time.Time
}

// accountStates holds them by cluster. Its zero value is ready to use.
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

// accept reports whether a ServiceAccount may have the agent's rights, and if so remembers it. One that
// took another's place without the wait may not, nor one of an earlier RemoteCluster. Release 1's have no owner.
func (s *accountStates) accept(rc *v1alpha1.RemoteCluster, account *corev1.ServiceAccount) bool {
	state, known := s.get(rc.Name)
	inherited := slices.ContainsFunc(account.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == ownerKind && o.UID != rc.UID })
	if inherited || account.DeletionTimestamp != nil || known && state.uid != account.UID {
		return false
	}
	s.set(rc.Name, accountState{uid: account.UID})
	return true
}

// checkAccount says whether the agent has a valid ServiceAccount, and otherwise how long it must wait
// for one. It reads uncached: a stale account would bring the bindings back. ns is nil if there is none.
func (r *reconciler) checkAccount(ctx context.Context, rc *v1alpha1.RemoteCluster, a access, ns *corev1.Namespace) (valid bool, wait time.Duration, err error) {
	account := &corev1.ServiceAccount{}
	err = r.uncached.Get(ctx, client.ObjectKeyFromObject(a.account), account)
	if client.IgnoreNotFound(err) != nil {
		return false, 0, err
	}
	state, known := r.accounts.get(rc.Name)
	switch exists := err == nil; {
	case exists && ns != nil && ns.DeletionTimestamp == nil && r.accounts.accept(rc, account):
		return true, 0, nil
	case exists:
	case !state.clearAt.IsZero():
		return false, max(0, state.clearAt.Sub(r.clock.Now())), nil
	case !known && ns == nil:
		err := r.uncached.Get(ctx, client.ObjectKeyFromObject(a.ownRecord), &rbacv1.ClusterRole{})
		if apierrors.IsNotFound(err) {
			// The name is new, or its wait is over.
			r.accounts.set(rc.Name, accountState{clearAt: r.clock.Now()})
		}
		if err != nil {
			return false, 0, client.IgnoreNotFound(err)
		}
	}
	if wait, err = r.revokeAccount(ctx, rc.Name, a); err == nil && account.DeletionTimestamp != nil {
		err = fmt.Errorf("ServiceAccount %s is still being deleted: remove its finalizers", client.ObjectKeyFromObject(account))
	}
	return false, wait, err
}

// revokeAccount deletes the agent's ServiceAccount and bindings, and says how long its tokens may still work.
func (r *reconciler) revokeAccount(ctx context.Context, cluster string, a access) (time.Duration, error) {
	state, _ := r.accounts.get(cluster)
	r.accounts.set(cluster, accountState{})
	// The account goes first: while it exists, a hub that restarts would bind it again.
	err := r.client.Delete(ctx, a.account)
	if client.IgnoreNotFound(err) != nil {
		return 0, fmt.Errorf("revoking the agent's access: %w", err)
	}
	// A finalizer may keep the account, so the wait starts only when a later pass finds none.
	gone := err != nil
	if err := r.deleteAll(ctx, a.ownRecordFor, a.agentBinding); err != nil {
		return 0, err
	}
	if !gone {
		return credentials.TokenCacheWait, nil
	}
	if state.clearAt.IsZero() {
		state = accountState{clearAt: r.clock.Now().Add(credentials.TokenCacheWait)}
		log.FromContext(ctx).Info("Waiting for the API server to forget the agent's revoked tokens", "wait", credentials.TokenCacheWait.String())
	}
	r.accounts.set(cluster, state)
	return max(0, state.clearAt.Sub(r.clock.Now())), nil
}

// revoke takes the agent's access away, and only then drops its Bundles, so that it never sees them go.
func (r *reconciler) revoke(ctx context.Context, cluster string) error {
	a := accessFor(cluster)
	ns, err := r.namespace(ctx, a.namespace.Name)
	if err != nil {
		return err
	}
	if ns == nil || !ours(ns, a.namespace) {
		return r.deleteAll(ctx, a.ownRecordFor)
	}
	if _, err := r.revokeAccount(ctx, cluster, a); err != nil {
		return err
	}
	if err := r.ensure(ctx, a.ownRecord); err != nil || ns.DeletionTimestamp != nil {
		return err
	}
	// The Bundles go with the namespace.
	return r.deleteAll(ctx, a.namespace)
}

// cleanUp deletes the ClusterRole of a RemoteCluster that is gone, and says how long that must wait. It also
// revokes the access of one that went without its finalizer. That one's Bundles stay.
func (r *reconciler) cleanUp(ctx context.Context, cluster string) (time.Duration, error) {
	a := accessFor(cluster)
	if err := r.client.Get(ctx, client.ObjectKeyFromObject(a.ownRecord), &rbacv1.ClusterRole{}); err != nil {
		r.accounts.forget(cluster)
		return 0, client.IgnoreNotFound(err)
	}
	if err := r.uncached.Get(ctx, client.ObjectKey{Name: cluster}, &v1alpha1.RemoteCluster{}); !apierrors.IsNotFound(err) {
		return 0, err
	}
	ns, err := r.namespace(ctx, a.namespace.Name)
	if err != nil {
		return 0, err
	}
	if ns == nil || ours(ns, a.namespace) {
		if wait, err := r.revokeAccount(ctx, cluster, a); err != nil || wait > 0 {
			return wait, err
		}
	}
	return 0, r.deleteAll(ctx, a.ownRecordFor, a.ownRecord)
}

func (r *reconciler) deleteAll(ctx context.Context, objects ...client.Object) error {
	for _, obj := range objects {
		if err := r.client.Delete(ctx, obj); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("revoking the agent's access: %w", err)
		}
	}
	return nil
}
