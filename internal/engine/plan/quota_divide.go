package plan

import (
	"slices"

	"github.com/flotilla-fleet/flotilla/internal/engine/quota"
)

// divideWithinQuota is divide for a workload with quotas. It tries these divisions, and keeps the first that will do:
//
//  1. The usual one.
//  2. The usual one with fewer replicas, if that has as many as the next.
//  3. Replicas stay where they are, and others are added as far as the quotas allow.
//  4. Replicas stay where they are, and only those of drained and failed-over clusters are replaced.
func (p *planner) divideWithinQuota() (desired int64, err error) {
	p.admitted = p.countAdmitted()
	start, keep := p.saveCandidates(), p.keepsPreviousTargets()
	desired, err = p.divide(division{keepTargets: keep})
	passed := p.passedLimit()
	if err != nil || passed == nil {
		return desired, err
	}
	p.needsAllClusters, p.wantsQuota = true, true
	wanted := p.placed()
	try := func(d division) (placed int64) {
		p.restoreCandidates(start)
		d.withinQuota = true
		if err == nil {
			desired, err = p.divide(d)
		}
		return p.placed()
	}

	kept := try(division{keepTargets: true})
	if !keep && p.forcedOut() == 0 && !p.Policy.duplicated() && try(division{}) < kept {
		try(division{keepTargets: true})
	}
	// A replica that is left with no target goes on running, beside those that have taken its part of the quota.
	if limit := p.passedLimit(); limit != nil && p.placed() < p.admitted {
		try(division{keepTargets: true, blockedBy: limit})
	}
	p.withheld = p.placed() < wanted
	for _, c := range p.candidates {
		if c.quotaLimit == nil || c.target >= c.maxTarget {
			continue
		}
		if c.limit(c.target, whyNoQuota(c.quotaLimit)); p.withheld {
			p.waitsFor = append(p.waitsFor, c.quotaLimit)
		}
	}
	if p.withheld && len(p.waitsFor) == 0 {
		p.waitsFor = append(p.waitsFor, passed)
	}
	return desired, err
}

func quotaNames(limits []*quota.Limit) (names []string) {
	for _, limit := range limits {
		names = append(names, limit.Quota)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func whyNoQuota(limit *quota.Limit) string {
	return limit.String() + " has no room for another replica"
}

func (p *planner) saveCandidates() []candidate {
	saved := make([]candidate, len(p.candidates))
	for i, c := range p.candidates {
		saved[i] = *c
	}
	return saved
}

func (p *planner) restoreCandidates(saved []candidate) {
	for i, c := range p.candidates {
		*c = saved[i]
	}
	p.awaitsData = false
}

// forcedOut reports whether a cluster is drained or failed over. No quota keeps its replicas from being replaced.
func (c *candidate) forcedOut() bool {
	return c.tier == tierFailedOver || c.limitReason == whyDrained && !c.state.DespiteDrain
}

// forcedOut counts the replicas on such clusters.
func (p *planner) forcedOut() int64 {
	return sum(filter(p.candidates, (*candidate).forcedOut), func(c *candidate) int64 { return c.share })
}

// lingering counts the other replicas that have no target. They go on running for as long as nothing replaces them.
func (p *planner) lingering() int64 {
	return sum(p.candidates, func(c *candidate) int64 {
		if c.forcedOut() || c.state.Trial {
			return 0
		}
		return max(0, c.share-c.target)
	})
}

// owed returns how many replicas that are forced out still have no replacement among the targets. Their share outlasts
// one plan, so without lingering, each plan would take that many of the other replicas past the quota too.
func (p *planner) owed() int64 {
	return max(0, min(p.forcedOut(), p.admitted-p.placed()-p.lingering()))
}

// trackDespiteDrain marks a share that grows or is edited on a drained cluster. Otherwise a workload could pass a
// quota at will, by tolerating the drain and then ceasing to.
func (p *planner) trackDespiteDrain(c *candidate) {
	changed := c.target > c.previousTarget || c.target > 0 && p.revisionChanged
	c.state.DespiteDrain = p.Quota != nil && c.nextShare > 0 && c.Drained() && (changed || c.state.DespiteDrain)
}

// beginDivision marks the clusters that a quota keeps from getting any more replicas.
func (p *planner) beginDivision(d division) {
	if !d.withinQuota {
		return
	}
	for _, c := range p.candidates {
		c.quotaLimit = d.blockedBy
	}
	if !p.limitedByMaxClusters() || p.forcedOut() > 0 {
		return
	}
	// Don't spend one of maxClusters on a cluster where the quotas allow fewer replicas than on another.
	open, most := filter(p.candidates, func(c *candidate) bool { return c.maxTarget > 0 }), int64(0)
	for _, c := range open {
		replicas, _ := p.affordableAlone(c)
		most = max(most, replicas)
	}
	for _, c := range open {
		if replicas, limit := p.affordableAlone(c); c.share == 0 && replicas < most {
			c.limit(replicas, whyNoQuota(limit))
		}
	}
}

// affordableAlone returns how many replicas the quotas allow if all run on one cluster, and the limit that allows no more.
func (p *planner) affordableAlone(c *candidate) (replicas int64, limit *quota.Limit) {
	price, replicas := p.Quota.Price(c.Name, c.revision), p.count
	for i, allowance := range p.Quota.Allowance {
		room := allowance - price.Fixed[i]
		if fit := max(0, room) / max(1, price.PerReplica[i]); (room < 0 || price.PerReplica[i] > 0) && fit < replicas {
			replicas, limit = fit, &p.Quota.Limits[i]
		}
	}
	return replicas, limit
}

// chargeOfTargets leaves out every replica that has no target.
func (p *planner) chargeOfTargets() quota.Charge {
	bill := p.Quota.Limits.NewBill()
	for _, c := range p.candidates {
		if c.target > 0 {
			bill.Add(p.Quota.Price(c.Name, c.revision), c.target, 0)
		}
	}
	return bill.Held
}

// addWithinQuota hands out extra replicas through add, as if one by one, and skips the clusters on which the next
// would pass a quota. add must give nothing to a cluster with a quotaLimit. The result is how many replicas are left.
func (p *planner) addWithinQuota(extra int64, add func(int64) int64) int64 {
	targets := make([]int64, len(p.candidates))
	for step := extra; extra > 0; step = min(step, extra) {
		before := p.chargeOfTargets()
		for i, c := range p.candidates {
			if targets[i] = c.target; c.quotaLimit == nil && c.target < c.maxTarget {
				c.quotaLimit = p.limitOfNextReplica(c, before)
			}
		}
		left := add(step)
		if step > 1 && p.Quota.passedBy(before, p.chargeOfTargets()) != nil {
			for i, c := range p.candidates {
				c.target = targets[i]
			}
			step /= 2
			continue
		}
		if extra -= step - left; left > 0 {
			break
		}
		step *= 2
	}
	return extra
}

func (p *planner) limitOfNextReplica(c *candidate, charge quota.Charge) *quota.Limit {
	price, after := p.Quota.Price(c.Name, c.revision), slices.Clone(charge)
	if after.Add(price.PerReplica, 1); c.target == 0 {
		after.Add(price.Fixed, 1)
	}
	return p.Quota.passedBy(charge, after)
}
