package clustercache

import (
	"sync"
	"time"

	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
)

// FailoverClock times how long clusters have been Silent. It restarts when the hub starts, regains its API
// server or lifts the brake, so that no cluster is blamed for the hub's own absence.
//
// All controllers share one. Its zero value starts when it is first read, which in a
// standby hub is when it takes over.
type FailoverClock struct {
	mu      sync.Mutex
	deaf    bool
	silence plan.Silence
}

// MarkAPIServerUnreachable records that the hub's API server doesn't answer. Until it does, no silence counts.
func (c *FailoverClock) MarkAPIServerUnreachable() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deaf = true
}

// MarkAPIServerReachable records that it answers, and reports whether that is news.
func (c *FailoverClock) MarkAPIServerReachable(now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	wasDeaf := c.deaf
	if c.deaf = false; wasDeaf {
		c.silence.From = now
	}
	return wasDeaf
}

// Observe returns what a plan needs to judge these clusters' silence.
func (c *FailoverClock) Observe(clusters []plan.Cluster, now time.Time) plan.Silence {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.deaf || c.silence.From.IsZero() {
		c.silence.From = now
	}
	c.silence = c.silence.Observe(clusters, now)
	return c.silence
}
