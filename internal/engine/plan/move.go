package plan

import (
	"cmp"
	"slices"
)

// setNextShares moves each share towards its target. A share rises at once. It falls only as far as
// the fleet keeps enough ready replicas, by the placement's maxUnavailable.
func (p *planner) setNextShares(desired int64) {
	// 1. Raise the shares, and work out the budget: how many ready replicas may stop now.
	var placed, placedLive, ready int64
	for _, c := range p.candidates {
		if c.nextShare = max(c.share, c.target); c.onTrial {
			c.nextShare = 1
		}
		placed += c.target
		if c.Live {
			placedLive += c.target
		}
		ready += p.readyWithShare(c, c.share)
	}
	// Under Duplicated the targets can add up to more than the count, or with maxReplicas to less.
	count := min(p.count, cmp.Or(desired, p.count))
	if p.Quota != nil {
		// No surplus may stay for replicas that a quota has never admitted.
		count = min(count, max(placed, p.admitted))
	}
	wanted := max(count, placedLive)
	budget := ready - (wanted - scaledValue(p.Policy.maxUnavailable, wanted, false))
	unplaced := max(0, count-placed)

	// 2. Remove the surplus replicas that aren't ready, which costs no budget.
	donors := filter(p.candidates, func(c *candidate) bool { return c.share > c.target && c.hasFreshReport() && !c.onTrial })
	if p.Quota != nil {
		// Replacements that may have passed a quota are for the drained clusters.
		donors = slices.Concat(filter(donors, (*candidate).forcedOut), filter(donors, func(c *candidate) bool { return !c.forcedOut() }))
	}
	// Unplaced replicas stay where they are, whatever the budget.
	releasable := sum(donors, func(c *candidate) int64 { return c.share - c.target }) - unplaced
	release := func(c *candidate, n int64) {
		n = max(0, min(n, c.nextShare-c.target, releasable))
		c.nextShare -= n
		releasable -= n
	}
	for _, c := range donors {
		// Skip a cluster with an unhealthy object: an undivided copy then reports no ready replica, but may well be serving.
		if !p.midUnprovenRollout(c) && !c.observed.Unhealthy {
			release(c, c.share-p.minShareKeepingReady(c))
		}
	}

	// 3. Remove ready surplus replicas while the budget lasts.
	for _, c := range donors {
		n := budget
		if budget >= p.readyWithShare(c, c.nextShare) {
			n = c.nextShare
		}
		share, readyBefore := c.nextShare, p.readyWithShare(c, c.nextShare)
		release(c, n)
		if p.midUnprovenRollout(c) {
			budget -= min(readyBefore, share-c.nextShare)
		} else {
			budget -= readyBefore - p.readyWithShare(c, c.nextShare)
		}
	}

	// 4. Empty the Silent clusters that are excluded, as by a drain. Their pods may be serving, so wait until
	// all other replicas are ready. Any other Silent cluster keeps its share until it reports again.
	if unplaced == 0 && ready >= wanted {
		for _, c := range p.candidates {
			// A cluster whose revision the hub has lost gets no spec to acknowledge, so it is no donor either.
			if !c.Live && c.tier == tierExcluded || c.Live && c.observed.Diverged && !c.hasFreshReport() && c.target == 0 && !c.onTrial {
				c.nextShare = 0
			}
		}
	}
}

// midUnprovenRollout reports whether a cluster is part way through an update to a revision that has never been ready there.
// Removing an unready replica then costs a ready one, because the spoke's controller goes on to replace the next old pod.
func (p *planner) midUnprovenRollout(c *candidate) bool {
	return p.onUnprovenRevision(c) && c.observed.ProvenRevision != c.revision && c.observed.Ready > 0
}

// minShareKeepingReady returns the lowest share that keeps all of a cluster's ready pods.
func (p *planner) minShareKeepingReady(c *candidate) int64 {
	ready := int64(c.observed.Ready)
	if p.StatefulSet && ready > 0 {
		return max(ready, int64(c.observed.ReadySpan))
	}
	return ready
}

// readyWithShare returns how many ready pods a cluster is sure to have if it is given that share.
func (p *planner) readyWithShare(c *candidate, share int64) int64 {
	if !c.hasFreshReport() || c.observed.Unhealthy || c.onTrial {
		return 0
	}
	return max(0, int64(c.observed.Ready)-max(0, p.minShareKeepingReady(c)-share))
}
