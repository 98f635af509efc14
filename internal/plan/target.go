package plan

import "slices"

// setTargets gives each slot the share that it should end with, and returns the desired total.
func setTargets(slots []*slot, in Input) int64 {
	count := int64(in.Count)
	wanted := where(slots, func(s *slot) bool { return s.selected && s.weight > 0 && (s.Joined || s.share() > 0) })
	live := where(wanted, func(s *slot) bool { return s.Live })
	silent := where(wanted, func(s *slot) bool { return !s.Live })

	if in.Policy.duplicated {
		for _, s := range live {
			s.target = count
		}
		for _, s := range silent {
			s.target = min(s.share(), count)
		}
		return count * int64(max(1, len(wanted)))
	}

	// A silent cluster keeps its share, but a scale-down takes from it first. During a move the
	// live shares count some replicas twice, and their sum would pass for a scale-down.
	room := count
	if !slices.ContainsFunc(slots, func(s *slot) bool { return s.current.Memo.Receiving }) {
		room = max(0, count-sum(live, (*slot).share))
	}
	for _, s := range silent {
		s.target = min(s.share(), room)
		room -= s.target
		count -= s.target
	}

	weights := make([]int64, len(live))
	for i, s := range live {
		weights[i] = s.weight
	}
	for i, seats := range apportion(count, weights) {
		live[i].target = seats
	}
	return int64(in.Count)
}

// apportion divides total in proportion to positive weights by Sainte-Laguë, under which a larger
// total never lowers a part. The earlier of two equal claims wins.
func apportion(total int64, weights []int64) []int64 {
	seats := make([]int64, len(weights))
	var whole int64
	for _, w := range weights {
		whole += w
	}
	if whole == 0 {
		return seats
	}
	// Every part is sure of this many, which leaves at most two rounds for each weight.
	sure, left := max(0, total-int64(len(weights))), total
	for i, w := range weights {
		seats[i] = sure * w / whole
		left -= seats[i]
	}
	for ; left > 0; left-- {
		best := 0
		for i := range weights {
			if weights[i]*(2*seats[best]+1) > weights[best]*(2*seats[i]+1) {
				best = i
			}
		}
		seats[best]++
	}
	return seats
}
