package plan

// resolution is the number of levels for each seat of a part with weight 1. It exceeds every weight, so one level
// adds at most one seat to a part. The result is exact for weights up to 2,896. Above that, a near tie may count as a tie.
const (
	resolution = 1 << 24
	maxWeight  = 1_000_000
)

// part is one party in an apportionment: a cluster, or a group of clusters. A seat is a replica.
type part struct {
	seats, maxSeats int64
	weight          int64
}

// apportion adds up to extra seats to the parts in proportion to their weights, and returns how many no part can take.
// For example, weights 2, 1 and 1 divide 8 seats as 4, 2 and 2. The earlier part wins a tie.
//
// This is the Sainte-Laguë method, which hands out seats in one fixed sequence. So more seats never lower
// a part, and limiting a part to its own result changes no other part.
func apportion(parts []part, extra int64) int64 {
	var headroom, top int64
	for i := range parts {
		p := &parts[i]
		p.maxSeats, p.weight = min(max(p.maxSeats, p.seats), p.seats+extra), max(1, min(p.weight, maxWeight))
		headroom += p.maxSeats - p.seats
		top = max(top, p.maxSeats*resolution/p.weight+1)
	}
	if headroom <= extra {
		for i := range parts {
			parts[i].seats = parts[i].maxSeats
		}
		return extra - headroom
	}

	// at returns a part's seats at a level: level × weight ÷ resolution, rounded, and within the part's bounds.
	at := func(p *part, level int64) int64 {
		return max(p.seats, min(p.maxSeats, (level*p.weight+resolution/2)/resolution))
	}
	// Bisect to the highest level that hands out at most extra seats. The remaining seats go, in order,
	// to the parts that would gain one at the next level.
	var level int64
	for top-level > 1 {
		middle, added := (level+top)/2, int64(0)
		for i := range parts {
			added += at(&parts[i], middle) - parts[i].seats
		}
		if added > extra {
			top = middle
		} else {
			level = middle
		}
	}
	for i := range parts {
		seats := at(&parts[i], level)
		extra -= seats - parts[i].seats
		parts[i].seats = seats
	}
	for i := range parts {
		if extra > 0 && at(&parts[i], level+1) > parts[i].seats {
			parts[i].seats++
			extra--
		}
	}
	return 0
}
