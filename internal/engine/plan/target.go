package plan

import (
	"cmp"
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/quota"
)

// division is one way to divide the count.
type division struct {
	// keepTargets leaves replicas where they are, as far as the clusters' limits allow.
	keepTargets bool
	// withinQuota adds only the replicas that the quotas have room for. With blockedBy, that is none.
	withinQuota bool
	blockedBy   *quota.Limit
}

// setTargets sets each candidate's target, and returns how many replicas the fleet should run.
func (p *planner) setTargets() (int64, error) {
	// Apply a scale-down, and the limits that depend on a cluster's share.
	p.shrinkToCount()
	for _, c := range p.candidates {
		if err := p.measureRoomForUpdate(c); err != nil {
			return 0, err
		}
		c.limitByShare()
		p.pin(c)
	}
	if p.Quota != nil {
		return p.divideWithinQuota()
	}
	return p.divide(division{keepTargets: p.keepsPreviousTargets()})
}

// divide is the part of setTargets that depends on the strategy.
func (p *planner) divide(how division) (int64, error) {
	p.beginDivision(how)
	if p.Policy.duplicated() {
		return p.setDuplicatedTargets(how), nil
	}

	// 1. Find the replicas that stay where they are. Read free capacity only if other replicas need a cluster.
	kept := func(c *candidate) int64 {
		if c.tier < tierFailedOver && (how.keepTargets || c.silentOrSettling) {
			return min(c.previousTarget, c.maxTarget)
		}
		return 0
	}
	keptClusters := sum(p.candidates, func(c *candidate) int64 { return min(1, kept(c)) })
	if p.Policy.NeedsFit() && (sum(p.candidates, kept) < p.count || keptClusters > int64(p.Policy.maxClusters)) {
		if err := p.limitByFit(); err != nil {
			return 0, err
		}
	}

	// 2. Apply maxClusters.
	p.limitClusters(p.Policy.maxClusters, whyMaxClusters)

	// 3. Divide the other replicas. Pinned replicas return to their data first.
	extra := p.count
	for _, c := range p.candidates {
		c.target = kept(c)
		extra -= c.target
	}
	d := divider{planner: p, withinQuota: how.withinQuota, tier: func(c *candidate) tier { return c.tier }, weight: func(c *candidate) int64 { return c.weight }}
	extra = p.returnToData(d, extra)
	// A cluster that is failing on an unproven revision gets no more replicas in this pass:
	// they wouldn't turn ready, and would hold up the move that they are part of.
	// Nor does a cluster get back the failing replicas that a scale-down took.
	d.maxTarget = func(c *candidate) int64 {
		if c.tier == tierFailedOver {
			return 0
		}
		if p.failingOnUnprovenRevision(c) {
			return min(c.maxTarget, c.previousTarget)
		}
		if c.state.ScaleDown.Revision != "" {
			return min(c.maxTarget, int64(c.state.ScaleDown.Replicas))
		}
		return c.maxTarget
	}
	extra = d.replaceForcedOut(d.place(extra))
	p.wantsCapacity = extra > 0 && p.Policy.NeedsFit()

	// 4. As a last resort, give what is left to failing clusters, and leave it on failed-over clusters.
	d.maxTarget = func(c *candidate) int64 { return c.maxTarget }
	d.place(extra)

	for _, c := range p.candidates {
		c.state.KeepsPlace = p.limitedByMaxClusters() && !p.Policy.manual && c.inUse && c.target == 0 && (c.maxTarget > 0 || c.frozen())
	}
	return p.count, nil
}

// keepsPreviousTargets reports whether each cluster keeps its previous target, as far as its limits allow.
// Otherwise the whole count is divided afresh.
func (p *planner) keepsPreviousTargets() bool {
	if p.rebalancing && !p.Policy.pinned {
		return false
	}
	// Don't rebalance while a frozen cluster may have been scaled down. Its lower share would look like
	// an uneven spread, or like a free place among maxClusters, and the other shares would rise.
	return p.Policy.manual || p.Policy.pinned || slices.ContainsFunc(p.candidates, func(c *candidate) bool {
		return c.frozen() && (p.Policy.spreadBy != "" && c.silentOrSettling || p.limitedByMaxClusters() && c.inUse && c.maxTarget == 0)
	})
}

// limitedByMaxClusters reports whether the fleet has more clusters than maxClusters.
func (p *planner) limitedByMaxClusters() bool { return p.Policy.maxClusters < len(p.Clusters) }

// limitByFit limits each target to the pods that fit on the cluster. Under Capacity, that number is also the cluster's weight.
func (p *planner) limitByFit() error {
	for _, c := range p.candidates {
		if c.maxTarget == 0 || c.silentOrSettling {
			continue
		}
		if c.Unsupported != "" {
			// The share can't rise, and the revision may not even render for the cluster.
			continue
		}
		more, err := p.Capacity.Fit(c.Name, c.revision)
		if err != nil {
			return err
		}
		fit := c.share + more
		if !c.Autoscaled {
			c.limit(fit, whyFull)
		}
		if p.Policy.strategy == v1alpha1.StrategyCapacity {
			c.weight = fit
		}
	}
	return nil
}

// setDuplicatedTargets is setTargets for the strategy Duplicated, where each chosen cluster gets the whole count.
func (p *planner) setDuplicatedTargets(how division) int64 {
	limit, why := p.Policy.maxClusters, whyMaxClusters
	if inUse := len(filter(p.candidates, func(c *candidate) bool { return c.inUse })); p.Policy.manual && !p.rebalancing && 0 < inUse && inUse < limit {
		limit, why = inUse, whyManual
	}
	p.limitClusters(limit, why)

	var desired int64
	for _, c := range p.candidates {
		c.target = min(p.count, c.maxTarget)
		if c.limitReason == whySilent && !c.cordoned && (c.target > 0 || limit == unlimited) {
			// A Silent cluster should have a full copy too, so what it lacks counts as unplaced.
			desired += min(p.count, c.maxReplicas)
		} else {
			desired += c.target
		}
	}
	if how.withinQuota {
		p.limitCopiesByQuota()
	}
	for _, c := range p.candidates {
		// Under Manual the clusters in use limit the copies. A crash before this one gets its share must not lower that limit.
		c.state.KeepsPlace = p.Policy.manual && c.target > 0 && c.share == 0
	}
	return cmp.Or(desired, p.count)
}

// limitCopiesByQuota lowers the targets of Duplicated to what the clusters have, and raises them evenly as far as the quotas allow.
func (p *planner) limitCopiesByQuota() {
	extra := p.placed()
	for _, c := range p.candidates {
		c.target = min(c.target, c.previousTarget)
	}
	add := func(n int64, closed func(*candidate) bool) int64 {
		return grow(p.candidates, n, func(c *candidate) part {
			if closed(c) {
				return part{seats: c.target, maxSeats: c.target}
			}
			return part{seats: c.target, maxSeats: min(p.count, c.maxTarget), weight: 1}
		})
	}
	p.addWithinQuota(extra-p.placed(), func(n int64) int64 { return add(n, func(c *candidate) bool { return c.quotaLimit != nil }) })
	add(p.owed(), func(*candidate) bool { return false })
}
