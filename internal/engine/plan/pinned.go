package plan

import (
	"cmp"
	"fmt"
)

const whyPinned = "its share is pinned by spec.volumes"

// Pin keeps every share on its cluster, which has the share's data. Only a scale-down lowers a pinned share.
func (p *Policy) Pin() {
	p.pinned = true
	p.failover.enabled, p.spill.enabled = false, false
}

// Pinned reports whether Pin was called.
func (p *Policy) Pinned() bool { return p.pinned }

// pin overrides any limit that would take replicas from a cluster of a Pinned workload. The limit still keeps the share from rising.
func (p *planner) pin(c *candidate) {
	if !p.Policy.pinned || c.previousTarget <= c.maxTarget {
		return
	}
	c.pinnedDespite = c.limitReason
	c.maxTarget, c.limitReason = c.previousTarget, whyPinned
	if c.tier == tierExcluded {
		c.tier = tierPreferNoSelect
	}
}

// returnToData gives a scale-up first to the clusters that an earlier scale-down took replicas from, and returns how many
// replicas are left. If such a cluster can't take its replicas now, they stay unplaced: anywhere else they would start without data.
func (p *planner) returnToData(d divider, extra int64) int64 {
	if !p.Policy.pinned {
		return extra
	}
	d.maxTarget = func(c *candidate) int64 { return min(c.maxTarget, int64(c.state.PinnedReplicas)) }
	extra = d.place(extra)
	for _, c := range p.candidates {
		if c.target >= c.maxTarget && !c.ruledOutByPlacement() {
			owed := min(extra, max(0, int64(c.state.PinnedReplicas)-c.target))
			extra, p.awaitsData = extra-owed, p.awaitsData || owed > 0
		}
	}
	return extra
}

// ruledOutByPlacement reports whether the workload's own placement keeps replicas from returning to a cluster.
func (c *candidate) ruledOutByPlacement() bool {
	why := cmp.Or(c.pinnedDespite, c.limitReason)
	return why == whyNotSelected || why == whyMaxReplicas || why == whyNoWeight || why == whyMaxClusters
}

// explainPinned names the shares that would move if they weren't pinned.
func (p *planner) explainPinned() string {
	stuck := filter(p.candidates, func(c *candidate) bool { return c.pinnedDespite != "" && c.nextShare > 0 })
	if len(stuck) == 0 {
		return ""
	}
	why := stuck[0].pinnedDespite
	stuck = filter(stuck, func(c *candidate) bool { return c.pinnedDespite == why })
	return fmt.Sprintf("The replicas on %s stay although %s: spec.volumes is Pinned, and a move carries no data. "+
		"To move them without their data, set spec.volumes to Disposable.", nameList(stuck), why)
}
