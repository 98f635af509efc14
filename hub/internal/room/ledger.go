// Package room keeps the hub's ledger of free capacity: each cluster's report, less the replicas
// that are assigned to it and that the report doesn't include yet.
package room

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/bundles"
	"github.com/flotilla-fleet/flotilla/internal/capacity"
	"github.com/flotilla-fleet/flotilla/internal/names"
	"github.com/flotilla-fleet/flotilla/internal/revision"
)

// Ledger is shared by all workloads. All that must outlast a restart is in Bundles and reports.
type Ledger struct {
	cache client.Reader
	pods  *lru.Cache[podKey, capacity.Pod]

	// planning is held from a plan's first question until its claims are in, so that two plans
	// can't count on the same room.
	planning sync.Mutex

	mu sync.Mutex
	// claims are the orders that the cache may not show yet, by Bundle name and cluster.
	claims map[string]map[string]bundles.Order
}

type podKey struct{ bundle, revision, clusterInputs string }

// NewLedger reads Bundles from cache.
func NewLedger(cache client.Reader) *Ledger {
	pods, err := lru.New[podKey, capacity.Pod](4096)
	utilruntime.Must(err)
	return &Ledger{cache: cache, pods: pods, claims: map[string]map[string]bundles.Order{}}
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
func (t *Turn) Fit(ctx context.Context, rc *v1alpha1.RemoteCluster, rendered v1alpha1.Rendered) (int64, error) {
	l := t.ledger
	if !t.asked {
		l.planning.Lock()
		t.asked = true
	}
	// Claims are read before the cache: one that is released in between is in the cache by then.
	claims := l.claimsOn(rc.Name)
	var list v1alpha1.BundleList
	if err := l.cache.List(ctx, &list, client.InNamespace(names.ClusterNamespace(rc.Name)), client.UnsafeDisableDeepCopy); err != nil {
		return 0, err
	}
	pod, err := l.podOf(t.bundle, rendered)
	if err != nil {
		return 0, err
	}
	return l.roomLeft(&rc.Status.Capacity, list.Items, claims).Fit(pod), nil
}

// End claims the room for the orders that the plan led to, if any.
func (t *Turn) End(orders map[string]bundles.Order) {
	if !t.asked {
		return
	}
	defer t.ledger.planning.Unlock()
	t.ledger.mu.Lock()
	defer t.ledger.mu.Unlock()
	t.ledger.claims[t.bundle] = orders
}

func (l *Ledger) claimsOn(cluster string) map[string]bundles.Order {
	l.mu.Lock()
	defer l.mu.Unlock()
	claims := map[string]bundles.Order{}
	for bundle, orders := range l.claims {
		if order, ok := orders[cluster]; ok {
			claims[bundle] = order
		}
	}
	return claims
}

// roomLeft takes from a report what one cluster's Bundles and claims have yet to use.
func (l *Ledger) roomLeft(report *v1alpha1.Capacity, cached []v1alpha1.Bundle, claims map[string]bundles.Order) *capacity.Room {
	orders, statuses := maps.Clone(claims), map[string]*v1alpha1.BundleStatus{}
	for i := range cached {
		b := &cached[i]
		if b.Spec.Replicas > orders[b.Name].Replicas {
			orders[b.Name] = bundles.Order{Replicas: b.Spec.Replicas, Rendered: b.Spec.Rendered}
		}
		statuses[b.Name] = &b.Status
	}

	room, counted := capacity.RoomOf(report), capacity.CountedOf(report)
	for _, bundle := range slices.Sorted(maps.Keys(orders)) {
		order := orders[bundle]
		if pending := counted.Pending(bundle, order.Replicas, cmp.Or(statuses[bundle], &v1alpha1.BundleStatus{})); pending > 0 {
			// Another workload's Bundle that has no pod to read takes no room, and mustn't stall this one.
			if pod, err := l.podOf(bundle, order.Rendered); err == nil {
				room.Reserve(pod, pending)
			}
		}
	}
	return room
}

func (l *Ledger) podOf(bundle string, rendered v1alpha1.Rendered) (capacity.Pod, error) {
	key := podKey{bundle, rendered.Revision, rendered.ClusterInputs}
	if pod, ok := l.pods.Get(key); ok {
		return pod, nil
	}
	template, err := revision.Pod(rendered)
	if err != nil {
		return capacity.Pod{}, err
	}
	pod := capacity.PodOf(&template.Spec)
	l.pods.Add(key, pod)
	return pod, nil
}
