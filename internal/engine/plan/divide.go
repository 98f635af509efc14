package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// divider adds replicas to the candidates' targets, by the policy's strategy.
// Its functions give each candidate's tier, limit and weight for this division.
type divider struct {
	*planner
	tier              func(*candidate) tier
	maxTarget, weight func(*candidate) int64
	// withinQuota makes place keep to the quotas.
	withinQuota bool
}

// place is add for all candidates.
func (d divider) place(extra int64) int64 {
	if !d.withinQuota {
		return d.add(d.candidates, extra)
	}
	maxTarget := d.maxTarget
	d.maxTarget = func(c *candidate) int64 {
		if c.quotaLimit != nil {
			return min(c.target, maxTarget(c))
		}
		return maxTarget(c)
	}
	return d.addWithinQuota(extra, func(n int64) int64 { return d.add(d.candidates, n) })
}

// replaceForcedOut uses extra replicas to replace those of drained and failed-over clusters, whatever the quotas say. It returns how many are left.
func (d divider) replaceForcedOut(extra int64) int64 {
	if !d.withinQuota {
		return extra
	}
	owed := min(extra, d.owed())
	return extra - owed + d.add(d.candidates, owed)
}

// add hands out extra replicas, and returns how many no cluster can take.
// It fills each cluster's minReplicas first, and then one tier after another.
func (d divider) add(candidates []*candidate, extra int64) int64 {
	owed := filter(candidates, func(c *candidate) bool { return c.minReplicas > 0 && d.tier(c) < tierFailedOver })
	extra = grow(owed, extra, func(c *candidate) part {
		return part{seats: c.target, maxSeats: min(c.minReplicas, d.maxTarget(c))}
	})
	for t := tierPreferred; t <= tierSilent && extra > 0; t++ {
		members := filter(candidates, func(c *candidate) bool { return d.tier(c) == t })
		if d.Policy.spreadBy == "" {
			extra = d.byStrategy(members, extra)
		} else {
			extra = d.bySpread(members, extra)
		}
	}
	return extra
}

// beyondMinimum returns a cluster's part in dividing the replicas above minReplicas.
func (d divider) beyondMinimum(c *candidate) part {
	base := min(c.target, c.minReplicas)
	return part{seats: c.target - base, maxSeats: max(c.target, d.maxTarget(c)) - base, weight: d.weight(c)}
}

// bySpread divides extra replicas evenly among the values of the spreadBy label, and then by strategy within each value.
func (d divider) bySpread(candidates []*candidate, extra int64) int64 {
	groups := map[string][]*candidate{}
	for _, c := range candidates {
		groups[c.group] = append(groups[c.group], c)
	}
	seed := d.seed()
	values := slices.SortedFunc(maps.Keys(groups), func(a, b string) int {
		return cmp.Or(cmp.Compare(hash(seed, a), hash(seed, b)), cmp.Compare(a, b))
	})
	before := make([]part, len(values))
	for i, value := range values {
		for _, c := range groups[value] {
			claim := d.beyondMinimum(c)
			before[i].seats += claim.seats
			before[i].maxSeats += claim.maxSeats
		}
	}
	after := slices.Clone(before)
	extra = apportion(after, extra)
	for i, value := range values {
		d.byStrategy(groups[value], after[i].seats-before[i].seats)
	}
	return extra
}

// byStrategy fills clusters in the order of their preferences under Packed, and otherwise divides by weight.
func (d divider) byStrategy(candidates []*candidate, extra int64) int64 {
	if d.Policy.strategy != v1alpha1.StrategyPacked {
		return grow(candidates, extra, d.beyondMinimum)
	}
	slices.SortStableFunc(candidates, func(a, b *candidate) int { return cmp.Compare(a.position, b.position) })
	for _, c := range candidates {
		taken := max(0, min(extra, d.maxTarget(c)-c.target))
		c.target += taken
		extra -= taken
	}
	return extra
}

// grow apportions extra replicas among the candidates, and returns how many none of them can take.
func grow(candidates []*candidate, extra int64, claim func(*candidate) part) int64 {
	if extra == 0 {
		return 0
	}
	parts := make([]part, len(candidates))
	for i, c := range candidates {
		parts[i] = claim(c)
		c.target -= parts[i].seats
	}
	extra = apportion(parts, extra)
	for i, c := range candidates {
		c.target += parts[i].seats
	}
	return extra
}
