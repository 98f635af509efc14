package cluster

import (
	"context"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// tokenAfterlife outlasts the ten seconds for which an API server remembers that a token is good.
// Until then, the token of a deleted ServiceAccount could ask for one of its namesake's.
const tokenAfterlife = 12 * time.Second

// revocations records when agents' ServiceAccounts were deleted. Its zero value is ready to use.
type revocations struct {
	mu sync.Mutex
	at map[string]time.Time
}

func (r *revocations) note(cluster string, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.at == nil {
		r.at = map[string]time.Time{}
	}
	maps.DeleteFunc(r.at, func(_ string, at time.Time) bool { return now.Sub(at) > time.Hour })
	r.at[cluster] = now
}

func (r *revocations) forget(cluster string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.at, cluster)
}

func (r *revocations) read(cluster string) (at time.Time, known bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	at, known = r.at[cluster]
	return at, known
}

// coolingOff returns how long a cluster must stay without a ServiceAccount, for its old tokens to die.
func (r *reconciler) coolingOff(ctx context.Context, cluster string, a access) (time.Duration, error) {
	err := r.client.Get(ctx, client.ObjectKeyFromObject(a.account), &corev1.ServiceAccount{})
	if !apierrors.IsNotFound(err) {
		r.revoked.forget(cluster)
		return 0, err
	}
	if at, known := r.revoked.read(cluster); known {
		return max(0, tokenAfterlife-time.Since(at)), nil
	}
	// A binding without its ServiceAccount shows that there was one.
	if err := r.client.Get(ctx, client.ObjectKeyFromObject(a.agentBinding), &rbacv1.RoleBinding{}); err != nil {
		return 0, client.IgnoreNotFound(err)
	}
	r.revoked.note(cluster, time.Now())
	return tokenAfterlife, nil
}
