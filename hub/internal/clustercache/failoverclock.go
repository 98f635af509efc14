package clustercache

import (
	"sync"
	"time"

	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
)

// FailoverClock times how long clusters have been Silent. It restarts when the hub starts or regains its
// API server, so that no cluster is blamed for the hub's own outage. It also restarts when the brake
// lifts, which holds back all failovers while most clusters are Silent.
//
// All controllers share one FailoverClock. Its zero value starts when it is first read, which in a
// standby hub is when that hub becomes the leader.
type FailoverClock struct {
	mu                   sync.Mutex
	apiServerUnreachable bool
	heldUntil            time.Time
	silence              plan.Silence
}

// MarkAPIServerUnreachable records that the hub's API server doesn't respond. Until it does, the clock stays at zero.
func (c *FailoverClock) MarkAPIServerUnreachable() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.apiServerUnreachable = true
}

// MarkAPIServerReachable records that the API server responds, and reports whether it was unreachable before.
func (c *FailoverClock) MarkAPIServerReachable(now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	wasUnreachable := c.apiServerUnreachable
	if c.apiServerUnreachable = false; wasUnreachable {
		c.silence.From = now
	}
	return wasUnreachable
}

// HoldUntil keeps the clock at zero until then. It is for an API server that responds, but slowly.
func (c *FailoverClock) HoldUntil(until time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heldUntil = until
}

// Observe returns what a plan needs to judge these clusters' silence.
func (c *FailoverClock) Observe(clusters []plan.Cluster, now time.Time) plan.Silence {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.apiServerUnreachable || c.silence.From.IsZero() {
		c.silence.From = now
	}
	c.silence = c.silence.Observe(clusters, now)
	if c.silence.From.Before(c.heldUntil) {
		c.silence.From = c.heldUntil
	}
	return c.silence
}
