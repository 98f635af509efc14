package plan

import (
	"cmp"
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// standing orders clusters by their claim to stay among maxClusters.
type standing int

const (
	standingRunning standing = iota
	standingSilent
	standingKept
	standingUnused
)

type candidate struct {
	*slot
	standing standing
	// round is how many clusters of its group come before it, and place its place by merit alone.
	round, place int
}

// choose shuts all but limit of the clusters that could take replicas. Those in use stay, and every
// value of spreadBy gets a cluster before any gets two.
func (p *planner) choose(limit int, why string) {
	if len(p.slots) <= limit {
		return
	}
	open := make([]candidate, 0, len(p.slots))
	for i, s := range p.slots {
		if s.most > 0 && s.tier < tierFailed {
			open = append(open, candidate{slot: s, standing: p.standingOf(s), place: i})
		}
	}
	if len(open) <= limit {
		return
	}
	slices.SortFunc(open, func(a, b candidate) int {
		return cmp.Or(int(a.standing-b.standing), int(a.tier-b.tier), p.byMerit(a.slot, b.slot), a.place-b.place)
	})
	taken := map[string]int{}
	for i := range open {
		c := &open[i]
		c.round, c.place = taken[c.group], i
		taken[c.group]++
	}
	slices.SortFunc(open, func(a, b candidate) int {
		return cmp.Or(int(a.standing-b.standing), int(a.tier-b.tier), a.round-b.round, a.place-b.place)
	})
	for _, c := range open[limit:] {
		c.limit(0, why)
		p.pin(c.slot)
	}
}

func (p *planner) standingOf(s *slot) standing {
	switch {
	case s.used && s.away:
		return standingSilent
	case !s.used || p.rebalancing && !p.Policy.pinned:
		return standingUnused
	case s.before > 0:
		return standingRunning
	default:
		return standingKept
	}
}

func (p *planner) byMerit(a, b *slot) int {
	if p.Policy.strategy == v1alpha1.StrategyPacked {
		return a.position - b.position
	}
	return cmp.Or(cmp.Compare(b.minReplicas, a.minReplicas), cmp.Compare(b.weight, a.weight))
}
