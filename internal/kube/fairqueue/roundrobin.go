package fairqueue

// RoundRobin is a queue that returns one item of each tenant in rotation. Its zero value is ready to use.
// It is not safe for concurrent use.
type RoundRobin[R comparable] struct {
	// tenants lists the tenants that have items, starting with the next to be served.
	tenants []string
	items   map[string][]R
	queued  map[R]struct{}
}

// Push adds an item, unless it is queued already.
func (r *RoundRobin[R]) Push(tenant string, item R) {
	if r.queued == nil {
		r.items, r.queued = map[string][]R{}, map[R]struct{}{}
	}
	if _, exists := r.queued[item]; exists {
		return
	}
	if len(r.items[tenant]) == 0 {
		r.tenants = append(r.tenants, tenant)
	}
	r.items[tenant], r.queued[item] = append(r.items[tenant], item), struct{}{}
}

// Pop takes the oldest item of the next tenant.
func (r *RoundRobin[R]) Pop() (item R, ok bool) {
	if len(r.tenants) == 0 {
		return item, false
	}
	tenant := r.tenants[0]
	item, r.tenants = r.items[tenant][0], r.tenants[1:]
	delete(r.queued, item)
	if rest := r.items[tenant][1:]; len(rest) > 0 {
		r.items[tenant], r.tenants = rest, append(r.tenants, tenant)
	} else {
		delete(r.items, tenant)
	}
	return item, true
}
