package plan

import (
	"cmp"
	"fmt"
)

const whyPinned = "its share is pinned by spec.volumes"

// Pin makes every share stay on its cluster, which has its data. Only a scale-down lowers one.
func (p *Policy) Pin() {
	p.pinned = true
	p.failover.enabled, p.spill.enabled = false, false
}

// Pinned reports whether Pin was called.
func (p *Policy) Pinned() bool { return p.pinned }

// pin undoes every verdict that would take replicas from a cluster. It still gets no more than the verdict allows.
func (p *planner) pin(s *slot) {
	if !p.Policy.pinned || s.before <= s.most {
		return
	}
	s.pinnedDespite = s.why
	s.most, s.why = s.before, whyPinned
	if s.tier == tierOut {
		s.tier = tierReluctant
	}
}

// returnToData gives a scale-up first to the clusters that a scale-down took from, and returns what is left.
// The part of one that can't take it now stays unplaced, since anywhere else it would start empty.
func (p *planner) returnToData(d divider, extra int64) int64 {
	if !p.Policy.pinned {
		return extra
	}
	d.most = func(s *slot) int64 { return min(s.most, int64(s.note.Pinned)) }
	extra = d.add(p.slots, extra)
	for _, s := range p.slots {
		if s.target >= s.most && !s.givenUp() {
			owed := min(extra, max(0, int64(s.note.Pinned)-s.target))
			extra, p.awaitsData = extra-owed, p.awaitsData || owed > 0
		}
	}
	return extra
}

// givenUp reports whether the workload's own placement keeps replicas from returning to a cluster.
func (s *slot) givenUp() bool {
	why := cmp.Or(s.pinnedDespite, s.why)
	return why == whyNotSelected || why == whyMaxReplicas || why == whyNoWeight || why == whyMaxClusters
}

// explainPinned names the shares that would move if they weren't pinned.
func (p *planner) explainPinned() string {
	stuck := where(p.slots, func(s *slot) bool { return s.pinnedDespite != "" && s.next > 0 })
	if len(stuck) == 0 {
		return ""
	}
	why := stuck[0].pinnedDespite
	stuck = where(stuck, func(s *slot) bool { return s.pinnedDespite == why })
	return fmt.Sprintf("The replicas on %s stay although %s: spec.volumes is Pinned, and a move carries no data. "+
		"To move them without their data, set spec.volumes to Disposable.", list(stuck), why)
}
