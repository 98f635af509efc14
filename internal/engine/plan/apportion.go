package plan

// resolution is how finely apportion tells claims apart. It exceeds every weight, so that one step
// gives a part at most one seat, and is exact for weights up to 2,896. Closer claims count as equal.
const (
	resolution = 1 << 24
	maxWeight  = 1_000_000
)

// part is a claim on seats.
type part struct {
	seats, most int64
	weight      int64
}

// apportion adds up to extra seats to the parts by Sainte-Laguë, and returns how many found no room.
// The earlier of two equal claims wins.
//
// All seats lie in one fixed order, of which the result is the start. So more seats never lower a
// part, and holding a part at its own result changes no other.
func apportion(parts []part, extra int64) int64 {
	var room, top int64
	for i := range parts {
		p := &parts[i]
		p.most, p.weight = min(max(p.most, p.seats), p.seats+extra), max(1, min(p.weight, maxWeight))
		room += p.most - p.seats
		top = max(top, p.most*resolution/p.weight+1)
	}
	if room <= extra {
		for i := range parts {
			parts[i].seats = parts[i].most
		}
		return extra - room
	}

	at := func(p *part, level int64) int64 {
		return max(p.seats, min(p.most, (level*p.weight+resolution/2)/resolution))
	}
	// Bisect to the last level that doesn't hand out too many. The seats of the next go in order.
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
