package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// divider adds replicas to targets, in the order that the policy gives them.
type divider struct {
	*planner
	tier         func(*slot) tier
	most, weight func(*slot) int64
}

// add hands out extra replicas, and returns how many found no room. Minimums come first, then each
// tier in turn.
func (d divider) add(slots []*slot, extra int64) int64 {
	owed := where(slots, func(s *slot) bool { return s.minReplicas > 0 && d.tier(s) < tierFailed })
	extra = grow(owed, extra, func(s *slot) part {
		return part{seats: s.target, most: min(s.minReplicas, d.most(s))}
	})
	for t := tierFirst; t <= tierSilent && extra > 0; t++ {
		members := where(slots, func(s *slot) bool { return d.tier(s) == t })
		if d.Policy.spreadBy == "" {
			extra = d.byStrategy(members, extra)
		} else {
			extra = d.bySpread(members, extra)
		}
	}
	return extra
}

// rest is a cluster's claim on the replicas beyond the minimums.
func (d divider) rest(s *slot) part {
	base := min(s.target, s.minReplicas)
	return part{seats: s.target - base, most: max(s.target, d.most(s)) - base, weight: d.weight(s)}
}

func (d divider) bySpread(slots []*slot, extra int64) int64 {
	groups := map[string][]*slot{}
	for _, s := range slots {
		groups[s.group] = append(groups[s.group], s)
	}
	seed := d.seed()
	values := slices.SortedFunc(maps.Keys(groups), func(a, b string) int {
		return cmp.Or(cmp.Compare(hash(seed, a), hash(seed, b)), cmp.Compare(a, b))
	})
	before := make([]part, len(values))
	for i, value := range values {
		for _, s := range groups[value] {
			claim := d.rest(s)
			before[i].seats += claim.seats
			before[i].most += claim.most
		}
	}
	after := slices.Clone(before)
	extra = apportion(after, extra)
	for i, value := range values {
		d.byStrategy(groups[value], after[i].seats-before[i].seats)
	}
	return extra
}

func (d divider) byStrategy(slots []*slot, extra int64) int64 {
	if d.Policy.strategy != v1alpha1.StrategyPacked {
		return grow(slots, extra, d.rest)
	}
	slices.SortStableFunc(slots, func(a, b *slot) int { return cmp.Compare(a.position, b.position) })
	for _, s := range slots {
		taken := max(0, min(extra, d.most(s)-s.target))
		s.target += taken
		extra -= taken
	}
	return extra
}

// grow apportions extra replicas among the slots' claims, and returns how many found no room.
func grow(slots []*slot, extra int64, claim func(*slot) part) int64 {
	if extra == 0 {
		return 0
	}
	parts := make([]part, len(slots))
	for i, s := range slots {
		parts[i] = claim(s)
		s.target -= parts[i].seats
	}
	extra = apportion(parts, extra)
	for i, s := range slots {
		s.target += parts[i].seats
	}
	return extra
}
