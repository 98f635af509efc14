package plan

import "github.com/flotilla-fleet/flotilla/api/v1alpha1"

// shrinkToCount lowers the previous targets until they add up to no more than the count.
// After a scale-down, the shares fall with them at once. Any other excess, as when the state was lost during
// a move, is removed like a move: only once the remaining replicas are ready.
func (p *planner) shrinkToCount() {
	scaledDown := p.Count < p.State.Count
	lower := func(c *candidate, to int64) {
		if scaledDown {
			c.share -= c.previousTarget - to
		}
		c.share, c.previousTarget = min(c.share, p.count), to
	}
	if p.Policy.duplicated() || sum(p.candidates, func(c *candidate) int64 { return c.previousTarget }) <= p.count {
		for _, c := range p.candidates {
			lower(c, min(c.previousTarget, p.count))
		}
		return
	}

	p.keepBestReplicas()
	for _, c := range p.candidates {
		if scaledDown && c.target < c.previousTarget && c.Live && c.observed.Problem != "" && !p.Policy.manual {
			c.state.ScaleDown = ScaleDownLimit{Replicas: toInt32(c.target), Revision: p.baseRevision()}
		}
		lower(c, c.target)
		c.target = 0
	}
}

// keepBestReplicas divides the count within the previous targets. It keeps ready replicas first, and those of Silent clusters last.
func (p *planner) keepBestReplicas() {
	d := divider{planner: p, weight: func(c *candidate) int64 { return c.weight }}
	// Under Capacity, the clusters keep their proportions.
	if p.Policy.strategy == v1alpha1.StrategyCapacity {
		d.weight = func(c *candidate) int64 { return c.previousTarget }
	}
	d.tier = func(c *candidate) tier {
		if !c.Live {
			return tierSilent
		}
		return c.tier
	}
	extra := p.count
	for _, worthKeeping := range []func(*candidate) int64{p.surelyReady, p.perhapsReady, func(*candidate) int64 { return unlimited }} {
		d.maxTarget = func(c *candidate) int64 { return min(c.previousTarget, worthKeeping(c)) }
		extra = d.add(p.candidates, extra)
	}
}

// surelyReady returns the share up to which every replica that a cluster keeps is ready, by its last report.
func (p *planner) surelyReady(c *candidate) int64 {
	ready := int64(c.observed.Ready)
	if p.perhapsReady(c) != ready || c.observed.Unhealthy || c.observed.Down || p.midUnprovenRollout(c) && c.observed.Problem != "" {
		return 0
	}
	return ready
}

// perhapsReady returns the share beyond which every replica of a cluster is unready, by its last report.
func (p *planner) perhapsReady(c *candidate) int64 {
	if !c.Live {
		return 0
	}
	return p.minShareKeepingReady(c)
}

// expireScaleDownLimit lifts the limit on a cluster whose failing replicas a scale-down took, once there is a cause to try it again.
func (p *planner) expireScaleDownLimit(c *candidate) {
	if limit := &c.state.ScaleDown; limit.Revision != p.baseRevision() || p.Count > p.State.Count || p.rebalancing || p.Policy.manual || p.Policy.duplicated() || c.tier == tierExcluded {
		*limit = ScaleDownLimit{}
	}
}
