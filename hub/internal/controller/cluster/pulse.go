package cluster

import (
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
)

// missedBeats is how many heartbeats a cluster may miss before it is silent.
const missedBeats = 4

// pulses records when each cluster's Lease last changed, by the hub's own clock. The time in the
// Lease is only ever compared with itself, so an agent's clock doesn't matter.
type pulses struct {
	mu sync.Mutex
	// awake is when the hub started to listen, or regained its API server.
	awake    time.Time
	clusters map[string]pulse
}

type pulse struct {
	// stamp is the Lease's renewTime.
	stamp time.Time
	// holder is the identity of the cluster that wrote it.
	holder string
	// heard is zero until the hub has seen the stamp change.
	heard time.Time
}

// observe records a Lease, and reports whether it is a new heartbeat.
func (p *pulses) observe(cluster string, lease *coordinationv1.Lease, now time.Time) bool {
	stamp, holder := stampOf(lease), ptr.Deref(lease.Spec.HolderIdentity, "")
	p.mu.Lock()
	defer p.mu.Unlock()
	last, known := p.clusters[cluster]
	switch {
	case !known:
		// A Lease from before the hub listened proves nothing.
		p.clusters[cluster] = pulse{stamp: stamp, holder: holder}
		return false
	case stamp.IsZero() || stamp.Equal(last.stamp):
		return false
	}
	p.clusters[cluster] = pulse{stamp: stamp, holder: holder, heard: now}
	return true
}

// wake starts every cluster's allowance afresh.
func (p *pulses) wake(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.awake = now
}

func (p *pulses) forget(cluster string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.clusters, cluster)
}

func (p *pulses) read(cluster string, now time.Time) (last pulse, awake time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.awake.IsZero() {
		p.awake = now
	}
	return p.clusters[cluster], p.awake
}

// liveUntil returns when a cluster falls silent. One that was live has a full allowance from the
// moment the hub woke; one that wasn't must be heard.
func liveUntil(heard, awake time.Time, wasLive bool, beat time.Duration) time.Time {
	if wasLive && awake.After(heard) {
		heard = awake
	}
	return heard.Add(missedBeats * beat)
}
