package plan

import "time"

// Bounds on the wait before a cluster that had no room is tried again.
const (
	minRetry = time.Minute
	maxRetry = time.Hour
)

// judgeRoom limits a cluster that can't schedule its share to what it has scheduled.
//
// A retry offers it one replica more, and lifts the limit if that one finds a node. So a full cluster
// costs one pending pod at a time, and replicas that fit nowhere stay pending where they are.
func (p *planner) judgeRoom(s *slot) {
	spill := &s.note.Spill
	if !p.Policy.spill.enabled || p.rebalancing {
		*spill = Spill{}
		return
	}
	if p.trying(s) && spill.Tries > 0 {
		// A pending pod would keep it from ever being done with the new revision.
		spill.Retry.start(p.Now)
	}
	switch {
	case !s.Live, p.trying(s) && s.current.Proven != s.revision:
		// A revision that fits nowhere would otherwise shed its share, and with it its turn, and
		// so walk through the fleet.
		spill.Stuck = 0
	case s.known() || s.share == 0:
		p.watchRoom(s, spill)
	}
	switch {
	case spill.offered():
		s.limit(int64(spill.Room)+1, whySpilled)
	case spill.Tries > 0:
		s.limit(int64(spill.Room), whySpilled)
	}
}

func (p *planner) watchRoom(s *slot, spill *Spill) {
	share := s.current.Replicas
	scheduled := min(s.current.Scheduled, share)
	// A rolling update's extra pod may be unschedulable with the whole share running.
	stuck := min(s.current.Unschedulable, share-scheduled)
	limited := spill.Tries > 0
	if limited && scheduled > spill.Room {
		spill.Room = scheduled
		if stuck == 0 {
			*spill = Spill{}
			return
		}
	}

	room := share - stuck
	switch {
	case stuck == 0:
		spill.Stuck = 0
		if limited && spill.Retry != 0 && !p.trying(s) && p.passed(spill.Retry.plus(0)) {
			spill.Retry = 0
		}
	case limited && spill.Retry != 0 && room >= spill.Room:
		// These have spilled already. They are still here for want of anywhere better.
		spill.Stuck = 0
	default:
		if spill.Stuck.start(p.Now); p.passed(spill.Stuck.plus(p.Policy.spill.after)) {
			wait := min(max(p.Policy.spill.after, minRetry)<<min(spill.Tries, 6), maxRetry)
			*spill = Spill{Tries: spill.Tries + 1, Room: room, Retry: momentOf(p.Now.Add(wait))}
		}
	}
}

// forgetIdleOffers drops the limit of a cluster that is offered a replica which no one would send it.
func (p *planner) forgetIdleOffers() {
	for _, s := range p.slots {
		if spill := s.note.Spill; spill.offered() && max(s.target, s.share) <= int64(spill.Room) {
			s.note.Spill = Spill{}
		}
	}
}
