package plan

import (
	"cmp"
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// selectionPriority ranks clusters for a place among maxClusters. A lower value wins.
type selectionPriority int

const (
	priorityRunning selectionPriority = iota
	prioritySilent
	priorityEmptied
	priorityUnused
)

// contender is a cluster that competes for a place among maxClusters.
type contender struct {
	*candidate
	priority selectionPriority
	// round is how many clusters of the same spreadBy group rank higher. place is the rank without regard to spreadBy.
	round, place int
}

// limitClusters chooses at most limit clusters, and limits the targets of the others to 0. Clusters in use
// are chosen first. After that, every value of spreadBy gets one cluster before any value gets two.
func (p *planner) limitClusters(limit int, why string) {
	if len(p.candidates) <= limit {
		return
	}
	eligible := make([]contender, 0, len(p.candidates))
	for i, c := range p.candidates {
		if c.maxTarget > 0 && c.tier < tierFailedOver {
			eligible = append(eligible, contender{candidate: c, priority: p.selectionPriorityOf(c), place: i})
		}
	}
	if len(eligible) <= limit {
		return
	}
	slices.SortFunc(eligible, func(a, b contender) int {
		return cmp.Or(int(a.priority-b.priority), int(a.tier-b.tier), p.comparePreferences(a.candidate, b.candidate), a.place-b.place)
	})
	taken := map[string]int{}
	for i := range eligible {
		r := &eligible[i]
		r.round, r.place = taken[r.group], i
		taken[r.group]++
	}
	slices.SortFunc(eligible, func(a, b contender) int {
		return cmp.Or(int(a.priority-b.priority), int(a.tier-b.tier), a.round-b.round, a.place-b.place)
	})
	if !p.Policy.duplicated() && !p.Policy.pinned {
		eligible = p.swapForRoom(eligible, limit)
	}
	for _, r := range eligible[limit:] {
		r.limit(0, why)
		p.pin(r.candidate)
	}
}

// swapForRoom replaces the smallest of the first limit clusters by larger ones, if only then they can hold the whole count.
func (p *planner) swapForRoom(ranked []contender, limit int) []contender {
	swapped := slices.Clone(ranked)
	chosen, others := swapped[:limit], swapped[limit:]
	room := func(c contender) int64 {
		// A retry's extra replica hasn't been scheduled.
		if c.limitReason == whySpilled {
			return int64(c.state.Spill.Limit)
		}
		return c.maxTarget
	}
	missing := p.count
	for _, c := range chosen {
		missing -= c.maxTarget
	}
	for missing > 0 {
		out, in := -1, 0
		for i, c := range chosen {
			if c.replaceable() && (out < 0 || c.maxTarget <= chosen[out].maxTarget) {
				out = i
			}
		}
		if out < 0 {
			return ranked
		}
		// Take the first cluster that is large enough, or else the largest.
		enough := chosen[out].maxTarget + missing
		for i, c := range others {
			if min(room(c), enough) > min(room(others[in]), enough) {
				in = i
			}
		}
		gain := room(others[in]) - chosen[out].maxTarget
		if gain <= 0 {
			return ranked
		}
		chosen[out], others[in], missing = others[in], chosen[out], missing-gain
	}
	return swapped
}

// replaceable reports whether a larger cluster may take the place of c. Running replicas move for that only if c has refused some of its share.
func (c contender) replaceable() bool {
	refuses := c.limitReason == whySpilled || c.limitReason == whyNoRoomForUpdate
	return refuses && !c.silentOrSettling || c.priority == priorityUnused && !c.frozen()
}

func (p *planner) selectionPriorityOf(c *candidate) selectionPriority {
	switch {
	case c.inUse && c.silentOrSettling:
		return prioritySilent
	case !c.inUse || p.rebalancing && !p.Policy.pinned:
		return priorityUnused
	case c.previousTarget > 0:
		return priorityRunning
	default:
		return priorityEmptied
	}
}

// comparePreferences sorts first the cluster that spec.placement.preferences favours.
func (p *planner) comparePreferences(a, b *candidate) int {
	if p.Policy.strategy == v1alpha1.StrategyPacked {
		return a.position - b.position
	}
	return cmp.Or(cmp.Compare(b.minReplicas, a.minReplicas), cmp.Compare(b.weight, a.weight))
}
