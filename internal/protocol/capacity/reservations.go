package capacity

import (
	"maps"
	"sync"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// Reservation is a workload's share on one cluster, planned and perhaps not yet visible in a Bundle.
type Reservation struct {
	Replicas int32
	Rendered v1alpha1.Rendered
}

// Reservations keeps two plans from counting on the same free capacity, much as kube-scheduler's assumed pods do.
// A reservation covers the time from a plan until its Bundles are visible, so none needs to survive a restart.
// The zero value is empty, and safe for concurrent use.
type Reservations struct {
	// planning is locked for the length of a Transaction.
	planning sync.Mutex

	mu sync.Mutex
	// byBundle is keyed by Bundle name, then by cluster name.
	byBundle map[string]map[string]Reservation
}

// Release drops the reservations for the Bundles with that name. It doesn't wait for a Transaction.
func (r *Reservations) Release(bundle string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.byBundle, bundle)
}

// ReleaseIf is Release for only some clusters.
func (r *Reservations) ReleaseIf(bundle string, drop func(cluster string, reservation Reservation) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.byBundle[bundle], drop)
}

// Transaction is one plan's exclusive right to count on free capacity.
type Transaction struct {
	reservations *Reservations
	bundle       string
}

// Begin waits until no other Transaction is open, and opens one for the Bundles with that name. The caller must call Commit.
func (r *Reservations) Begin(bundle string) *Transaction {
	r.planning.Lock()
	return &Transaction{reservations: r, bundle: bundle}
}

// ReservedOn returns the reservations of all workloads on a cluster, by Bundle name.
func (t *Transaction) ReservedOn(cluster string) map[string]Reservation {
	r := t.reservations
	r.mu.Lock()
	defer r.mu.Unlock()
	reserved := map[string]Reservation{}
	for bundle, byCluster := range r.byBundle {
		if reservation, ok := byCluster[cluster]; ok {
			reserved[bundle] = reservation
		}
	}
	return reserved
}

// Commit replaces the workload's reservations, and ends the Transaction. byCluster may be empty.
func (t *Transaction) Commit(byCluster map[string]Reservation) {
	r := t.reservations
	defer r.planning.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byBundle == nil {
		r.byBundle = map[string]map[string]Reservation{}
	}
	r.byBundle[t.bundle] = byCluster
}
