package plan

import "time"

// Bounds on the backoff before a cluster that has spilled is retried.
const (
	minRetry = time.Minute
	maxRetry = time.Hour
)

// applySpill limits a cluster that can't schedule its share to the replicas that it has scheduled.
//
// A retry offers the cluster one more replica, and removes the limit if that pod is scheduled. So a full
// cluster costs one pending pod at a time. Replicas that fit on no cluster stay pending where they are.
func (p *planner) applySpill(c *candidate) {
	spill := &c.state.Spill
	if !p.Policy.spill.enabled || p.rebalancing || c.state.Trial && c.share == 0 {
		*spill = Spill{}
		return
	}
	if p.onUnprovenRevision(c) && spill.Count > 0 {
		// Don't retry during an update: the pending pod would keep the cluster from ever being ready on the new revision.
		spill.RetryAt.start(p.Now)
	}
	switch {
	case !c.Live, p.onUnprovenRevision(c) && c.observed.ProvenRevision != c.revision && !c.state.Rollout.StartedStuck:
		// Don't spill from a Silent cluster, or on a revision that has never been ready on the cluster. A revision that fits nowhere
		// would empty the cluster, free its place in the rollout, and so reach one cluster after another.
		// A cluster that was stuck before the update has nothing to empty.
		spill.UnschedulableSince = 0
	case c.hasFreshReport() || c.share == 0:
		p.trackUnschedulable(c, spill)
	}
	switch {
	case spill.retrying():
		c.limit(int64(spill.Limit)+1, whySpilled)
	case spill.Count > 0:
		c.limit(int64(spill.Limit), whySpilled)
	}
}

// trackUnschedulable updates a cluster's Spill from its report. It spills once replicas have been unschedulable for spill.afterSeconds.
func (p *planner) trackUnschedulable(c *candidate, spill *Spill) {
	share := c.observed.Replicas
	scheduled := min(c.observed.Scheduled, share)
	// Don't count a rolling update's surge pod, which can be unschedulable while the whole share runs.
	unschedulable := min(c.observed.Unschedulable, share-scheduled)
	limited := spill.Count > 0
	if limited && scheduled > spill.Limit {
		spill.Limit = scheduled
		if unschedulable == 0 {
			*spill = Spill{}
			return
		}
	}

	schedulable := share - unschedulable
	switch {
	case unschedulable == 0:
		spill.UnschedulableSince = 0
		if limited && spill.RetryAt != 0 && !p.onUnprovenRevision(c) && !p.replicasStarting && p.hasPassed(spill.RetryAt.add(0)) {
			spill.RetryAt = 0
		}
	case limited && spill.RetryAt != 0 && schedulable >= spill.Limit:
		// These replicas have spilled already. They remain only because no other cluster can take them.
		spill.UnschedulableSince = 0
	default:
		if spill.UnschedulableSince.start(p.Now); p.hasPassed(spill.UnschedulableSince.add(p.Policy.spill.after)) {
			wait := min(max(p.Policy.spill.after, minRetry)<<min(spill.Count, 6), maxRetry)
			*spill = Spill{Count: spill.Count + 1, Limit: schedulable, RetryAt: timestampOf(p.Now.Add(wait))}
		}
	}
}

// starting reports whether a cluster that hasn't spilled has replicas that may yet turn ready. No retry begins meanwhile:
// it would take one of them, so the replicas could go from one full cluster to the next, and never reach one that has room.
func (p *planner) starting(c *candidate) bool {
	return c.Live && c.previousTarget > 0 && c.state.Spill.Count == 0 && !p.onUnprovenRevision(c) && !c.observed.Failing &&
		(!c.hasFreshReport() || int64(c.observed.Ready) < c.previousTarget)
}

// dropUnusedRetries removes a cluster's spill limit if a retry is due and the plan doesn't use the extra replica.
func (p *planner) dropUnusedRetries() {
	short := p.placed() < p.count
	for _, c := range p.candidates {
		if short && c.limitReason == whyMaxClusters {
			// Without its limit the cluster would look as if it could take every replica, and they would move round the fleet for ever.
			continue
		}
		if spill := c.state.Spill; spill.retrying() && max(c.target, c.share) <= int64(spill.Limit) {
			c.state.Spill = Spill{}
		}
	}
}
