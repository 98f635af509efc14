package plan

import "cmp"

// step sets each slot's next share: increases at once, and decreases as far as they cause no dip.
func (p *planner) step(desired int64) {
	var placed, placedLive, ready int64
	for _, s := range p.slots {
		s.next = max(s.share, s.target)
		placed += s.target
		if s.Live {
			placedLive += s.target
		}
		ready += p.readyAt(s, s.share)
	}
	// Under Duplicated the targets add up to more than the count, or with maxReplicas to less.
	count := min(p.count, cmp.Or(desired, p.count))
	wanted := max(count, placedLive)
	spare := ready - (wanted - portion(p.Policy.maxUnavailable, wanted, false))
	homeless := max(0, count-placed)

	donors := where(p.slots, func(s *slot) bool { return s.share > s.target && s.known() })
	// Replicas with nowhere to go stay where they are, whatever the budget.
	free := sum(donors, func(s *slot) int64 { return s.share - s.target }) - homeless
	release := func(s *slot, n int64) {
		n = max(0, min(n, s.next-s.target, free))
		s.next -= n
		free -= n
	}
	for _, s := range donors {
		// An undivided copy with one unhealthy object has no ready replica, and may well be serving.
		if !p.crumbling(s) && !s.current.Unhealthy {
			release(s, s.share-p.readyEnd(s))
		}
	}
	for _, s := range donors {
		n := spare
		if spare >= p.readyAt(s, s.next) {
			n = s.next
		}
		share, before := s.next, p.readyAt(s, s.next)
		release(s, n)
		if p.crumbling(s) {
			spare -= min(before, share-s.next)
		} else {
			spare -= before - p.readyAt(s, s.next)
		}
	}

	// A silent cluster's pods may be serving, so one that must go waits for all the others to be
	// ready. One that may stay keeps its share until it can speak for itself.
	if homeless == 0 && ready >= wanted {
		for _, s := range p.slots {
			if !s.Live && s.tier == tierOut {
				s.next = 0
			}
		}
	}
}

// crumbling reports whether a cluster's unready replicas aren't free to remove: it is midway to a revision
// that has never been ready there, so for each one its controller would replace a ready pod.
func (p *planner) crumbling(s *slot) bool {
	return p.trying(s) && s.current.Proven != s.revision && s.current.Ready > 0
}

// readyEnd is the least share that keeps all of a cluster's ready pods.
func (p *planner) readyEnd(s *slot) int64 {
	ready := int64(s.current.Ready)
	if p.Ordered && ready > 0 {
		return max(ready, int64(s.current.ReadySpan))
	}
	return ready
}

// readyAt is how many ready pods a cluster is sure to have with that share.
func (p *planner) readyAt(s *slot, share int64) int64 {
	if !s.known() || s.current.Unhealthy {
		return 0
	}
	return max(0, int64(s.current.Ready)-max(0, p.readyEnd(s)-share))
}
