package plan

import "slices"

// step sets each slot's next share: increases at once, and decreases as far as they cause no dip.
func step(slots []*slot, in Input, unplaced int64) {
	donors := where(slots, func(s *slot) bool { return s.share() > s.target })
	for _, s := range slots {
		s.next = s.target
		s.receiving = len(donors) > 0 && s.target > 0 && (s.target > s.share() || s.current.Memo.Receiving)
	}

	// Replicas with nowhere to go stay where they are.
	for _, s := range donors {
		stay := min(unplaced, s.share()-s.target, max(0, int64(in.Count)-s.target))
		s.next += stay
		unplaced -= stay
	}

	awaited := sum(slots, func(s *slot) int64 {
		if !s.receiving {
			return 0
		}
		return max(0, s.target-s.ready())
	})
	hold(donors, awaited, in.Ordered)
}

// hold keeps that many ready replicas on the donors, beyond what they would have without.
func hold(donors []*slot, awaited int64, ordered bool) {
	if awaited == 0 {
		return
	}
	// Holding on the largest surplus first makes the fewest clusters wait.
	slices.SortStableFunc(donors, func(a, b *slot) int { return int((b.ready() - b.next) - (a.ready() - a.next)) })
	for _, s := range donors {
		if !s.known() {
			s.next = s.share()
			continue
		}
		// A StatefulSet's unready pods may all be among those that stay.
		var deadWeight int64
		if ordered {
			deadWeight = s.share() - s.ready()
		}
		readyAtNext := min(s.ready(), max(0, s.next-deadWeight))
		if kept := min(awaited, s.ready()-readyAtNext); kept > 0 {
			s.next = readyAtNext + kept + deadWeight
			awaited -= kept
		}
	}
}
