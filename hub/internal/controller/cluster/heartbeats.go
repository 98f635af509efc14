package cluster

import (
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
)

// missedHeartbeats is how many heartbeats a cluster may miss before it is Silent.
const missedHeartbeats = 4

// heartbeatTracker records when each cluster's Lease last changed, by the hub's own clock. A Lease's
// renewTime is only compared with its previous value, so the agent's clock doesn't matter.
type heartbeatTracker struct {
	mu sync.Mutex
	// watchingSince is when the hub started.
	watchingSince time.Time
	clusters      map[string]observedLease
}

type observedLease struct {
	renewTime time.Time
	// holder is the ID of the cluster that renewed the Lease.
	holder string
	// lastHeartbeat is when the hub last saw renewTime change. It is zero until the first change.
	lastHeartbeat time.Time
	// excusedAt is when the cluster's timeout was restarted for a fault of the hub's API server. That happens
	// once between two heartbeats, or a server that stays slow would keep a dead cluster Ready.
	excusedAt time.Time
	// inDoubt is true if the hub's last read of the Lease was slow or failed.
	inDoubt bool
}

// observe records a Lease, and reports whether it is a new heartbeat.
func (t *heartbeatTracker) observe(cluster string, lease *coordinationv1.Lease, now time.Time) bool {
	renewTime, holder := renewTimeOf(lease), ptr.Deref(lease.Spec.HolderIdentity, "")
	t.mu.Lock()
	defer t.mu.Unlock()
	last, known := t.clusters[cluster]
	switch {
	case !known:
		// The first version of a Lease that the hub sees may be of any age.
		t.clusters[cluster] = observedLease{renewTime: renewTime, holder: holder}
		return false
	case renewTime.IsZero() || renewTime.Equal(last.renewTime):
		return false
	}
	t.clusters[cluster] = observedLease{renewTime: renewTime, holder: holder, lastHeartbeat: now}
	return true
}

// excuseAll gives each cluster its full timeout again, unless it was excused since its last heartbeat.
func (t *heartbeatTracker) excuseAll(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for cluster, last := range t.clusters {
		if last.excusedAt.IsZero() {
			last.excusedAt = now
			t.clusters[cluster] = last
		}
	}
}

func (t *heartbeatTracker) setInDoubt(cluster string, inDoubt bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if last, known := t.clusters[cluster]; known {
		last.inDoubt = inDoubt
		t.clusters[cluster] = last
	}
}

func (t *heartbeatTracker) forget(cluster string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.clusters, cluster)
}

func (t *heartbeatTracker) get(cluster string, now time.Time) (last observedLease, watchingSince time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.watchingSince.IsZero() {
		t.watchingSince = now
	}
	return t.clusters[cluster], t.watchingSince
}

// liveUntil returns when a cluster turns Silent. A cluster that was live gets a full timeout from the
// moment the hub began to watch, or excused it. Any other cluster must send a heartbeat first.
func liveUntil(last observedLease, watchingSince time.Time, wasLive bool, interval time.Duration) time.Time {
	from := last.lastHeartbeat
	if wasLive {
		from = slices.MaxFunc([]time.Time{from, watchingSince, last.excusedAt}, time.Time.Compare)
	}
	return from.Add(missedHeartbeats * interval)
}
