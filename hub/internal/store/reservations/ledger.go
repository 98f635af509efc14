// Package reservations keeps the hub's ledger of free capacity: each cluster's report, less the replicas
// that are assigned to it and that the report doesn't include yet.
package reservations

import (
	"context"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/bundles"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/kube/cached"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// Ledger is shared by all workloads. All that must outlast a restart is in Bundles and reports.
type Ledger struct {
	cache   client.Reader
	decider *engine.Engine

	// planning is held from a plan's first question until its claims are in, so that two plans
	// can't count on the same room.
	planning sync.Mutex

	mu sync.Mutex
	// claims are the orders that the cache may not show yet, by Bundle name and cluster.
	claims map[string]map[string]bundles.DesiredBundle
}

// NewLedger reads Bundles from cache.
func NewLedger(cache client.Reader, decider *engine.Engine) *Ledger {
	return &Ledger{cache: cache, decider: decider, claims: map[string]map[string]bundles.DesiredBundle{}}
}

// Release drops a workload's claims. The cache must show its last writes.
func (l *Ledger) Release(ref v1alpha1.WorkloadReference) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.claims, names.Bundle(ref))
}

// Turn is one plan's use of the ledger. One that asks nothing waits for nobody.
type Turn struct {
	ledger *Ledger
	bundle string
	asked  bool
}

// Begin starts a Turn, which End must end.
func (l *Ledger) Begin(ref v1alpha1.WorkloadReference) *Turn {
	return &Turn{ledger: l, bundle: names.Bundle(ref)}
}

// Fit returns how many more of the rendered pods fit on a cluster.
func (t *Turn) Fit(ctx context.Context, cluster string, rendered v1alpha1.Rendered) (int64, error) {
	l := t.ledger
	if !t.asked {
		l.planning.Lock()
		t.asked = true
	}
	rc, err := cached.Get(ctx, l.cache, client.ObjectKey{Name: cluster}, &v1alpha1.RemoteCluster{})
	if rc == nil {
		return 0, err
	}
	// Claims are read before the cache: one that is released in between is in the cache by then.
	claims := l.claimsOn(cluster)
	var list v1alpha1.BundleList
	if err := l.cache.List(ctx, &list, client.InNamespace(names.ClusterNamespace(rc.Name)), client.UnsafeDisableDeepCopy); err != nil {
		return 0, err
	}
	return l.decider.Fit(rc, t.bundle, rendered, list.Items, claims)
}

// End claims the room for the orders that the plan led to, if any.
func (t *Turn) End(orders map[string]bundles.DesiredBundle) {
	if !t.asked {
		return
	}
	defer t.ledger.planning.Unlock()
	t.ledger.mu.Lock()
	defer t.ledger.mu.Unlock()
	t.ledger.claims[t.bundle] = orders
}

func (l *Ledger) claimsOn(cluster string) map[string]bundles.DesiredBundle {
	l.mu.Lock()
	defer l.mu.Unlock()
	claims := map[string]bundles.DesiredBundle{}
	for bundle, orders := range l.claims {
		if order, ok := orders[cluster]; ok {
			claims[bundle] = order
		}
	}
	return claims
}
