package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/flotilla-fleet/flotilla/internal/engine/quota"
)

// Quota is what the namespace's FleetQuotas leave for one workload.
type Quota struct {
	Limits quota.Limits
	// Allowance is the most that the workload may be charged. It is never below what the workload is charged already,
	// so that lowering a quota stops no pod.
	Allowance quota.Charge
	// Price returns the price of a revision on a cluster.
	Price func(cluster, revision string) quota.Price
}

// passedBy returns the first limit that a change of the charge would take past the allowance, or nil.
func (q *Quota) passedBy(before, after quota.Charge) *quota.Limit {
	for i := range q.Limits {
		if after[i] > before[i] && after[i] > q.Allowance[i] {
			return &q.Limits[i]
		}
	}
	return nil
}

// Holding splits one cluster's share for a quota.
type Holding struct {
	Cluster, Revision string
	// Held are the replicas that make up the workload's count. Surplus are those that only wait for their replacements.
	Held, Surplus int64
	// replaced marks the surplus of a failover, which costs nothing.
	replaced bool
}

// Holdings splits the shares that a State was stored for. The result is sorted by cluster.
func Holdings(shares map[string]Assignment, state State) []Holding {
	var holdings []Holding
	for _, cluster := range slices.Sorted(maps.Keys(shares)) {
		if share := shares[cluster]; share.Replicas > 0 {
			held := int64(state.Clusters[cluster].targetFor(share.Replicas))
			holdings = append(holdings, Holding{cluster, share.Revision, held, int64(share.Replicas) - held, share.Replaced})
		}
	}
	return holdUnreplaced(holdings, state.admitted())
}

// holdUnreplaced counts surplus replicas as held, until that many are. A replica that has nowhere to go is no surplus.
func holdUnreplaced(holdings []Holding, admitted int64) []Holding {
	for _, h := range holdings {
		admitted -= h.Held
	}
	for i := range holdings {
		h := &holdings[i]
		staying := max(0, min(admitted, h.Surplus))
		h.Held, h.Surplus, admitted = h.Held+staying, h.Surplus-staying, admitted-staying
		if h.replaced {
			h.Surplus = 0
		}
	}
	return holdings
}

// admitted is the most replicas that the workload had within its quotas. Before it had a quota, that was its count.
func (s *State) admitted() int64 { return int64(cmp.Or(s.Admitted, s.Count)) }

// countAdmitted returns how many replicas the workload has already, surplus aside. No quota takes those away.
func (p *planner) countAdmitted() int64 {
	shares := sum(p.candidates, func(c *candidate) int64 { return c.share })
	admitted := min(shares, max(p.State.admitted(), sum(p.candidates, func(c *candidate) int64 { return c.previousTarget })))
	if p.Policy.duplicated() {
		return admitted
	}
	return min(admitted, p.count)
}

func (p *planner) placed() int64 {
	return sum(p.candidates, func(c *candidate) int64 { return c.target })
}

// bill charges the targets, with the shares that rise to them and haven't yet fallen.
func (p *planner) bill(priceOf func(cluster, revision string) quota.Price) quota.Bill {
	var holdings []Holding
	for _, c := range p.candidates {
		if share := max(c.share, c.target, c.nextShare); share > 0 {
			holdings = append(holdings, Holding{c.Name, c.revision, c.target, share - c.target, c.silentOrSettling})
		}
	}
	slices.SortFunc(holdings, func(a, b Holding) int { return cmp.Compare(a.Cluster, b.Cluster) })
	bill := p.Quota.Limits.NewBill()
	for _, h := range holdUnreplaced(holdings, p.admitted) {
		bill.Add(priceOf(h.Cluster, h.Revision), h.Held, h.Surplus)
	}
	return bill
}

// passedLimit returns a limit that the targets would pass, or nil.
func (p *planner) passedLimit() *quota.Limit {
	return p.Quota.passedBy(p.Quota.Allowance, p.bill(p.Quota.Price).Held)
}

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

// forcedOut counts the replicas on drained and failed-over clusters. No quota keeps those from being replaced.
func (p *planner) forcedOut() int64 {
	return sum(p.candidates, func(c *candidate) int64 {
		if c.tier == tierFailedOver || c.limitReason == whyDrained {
			return c.share
		}
		return 0
	})
}

// owed returns how many of those replicas still have no replacement among the targets.
func (p *planner) owed() int64 { return max(0, min(p.forcedOut(), p.admitted-p.placed())) }

// beginDivision marks the clusters that a quota keeps from getting any more replicas.
func (p *planner) beginDivision(d division) {
	if !d.withinQuota {
		return
	}
	choosesClusters := p.limitedByMaxClusters() && p.forcedOut() == 0
	for _, c := range p.candidates {
		c.quotaLimit = d.blockedBy
		if !choosesClusters || c.share > 0 || c.maxTarget == 0 {
			continue
		}
		// Don't spend one of maxClusters on a cluster that can take too few replicas.
		price := p.Quota.Price(c.Name, c.revision)
		for i, allowance := range p.Quota.Allowance {
			if room := allowance - price.Fixed[i]; room < 0 || price.PerReplica[i] > 0 {
				c.limit(max(0, room)/max(1, price.PerReplica[i]), whyNoQuota(&p.Quota.Limits[i]))
			}
		}
	}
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

// limitOfUpdate returns the limit that keeps a revision from these clusters, or nil. Old and new pods
// run side by side in an update, so each cluster is charged for the larger of the two.
func (p *planner) limitOfUpdate(candidates []*candidate, revision string) *quota.Limit {
	if p.Quota == nil {
		return nil
	}
	updated := map[string]bool{}
	for _, c := range candidates {
		if c.revision != revision {
			updated[c.Name] = true
		}
	}
	if len(updated) == 0 {
		return nil
	}
	after := p.bill(func(cluster, running string) quota.Price {
		price := p.Quota.Price(cluster, running)
		if updated[cluster] {
			return price.Max(p.Quota.Price(cluster, revision))
		}
		return price
	})
	limit := p.Quota.passedBy(p.bill(p.Quota.Price).Total(), after.Total())
	p.wantsQuota = p.wantsQuota || limit != nil
	return limit
}

// costsMore reports whether a revision would raise a cluster's charge.
func (p *planner) costsMore(c *candidate, revision string) bool {
	running := p.Quota.Price(c.Name, c.revision)
	both := running.Max(p.Quota.Price(c.Name, revision))
	return !slices.Equal(both.PerReplica, running.PerReplica) || !slices.Equal(both.Fixed, running.Fixed)
}

// limitOfTrial returns the limit that a trial's replica on a cluster would pass, or nil.
func (p *planner) limitOfTrial(c *candidate) *quota.Limit {
	if p.Quota == nil {
		return nil
	}
	bill := p.bill(p.Quota.Price)
	before := bill.Total()
	bill.Add(p.Quota.Price(c.Name, p.Revision), 0, 1)
	return p.Quota.passedBy(before, bill.Total())
}
