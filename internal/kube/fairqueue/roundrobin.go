package fairqueue

// RoundRobin holds items that wait, and gives them out tenant by tenant. Its zero value is ready to use, by one goroutine at a time.
type RoundRobin[R comparable] struct {
	// tenants has those with items, the next first.
	tenants []string
	items   map[string][]R
	held    map[R]struct{}
}

// Push adds an item, unless it is there.
func (t *RoundRobin[R]) Push(tenant string, item R) {
	if t.held == nil {
		t.items, t.held = map[string][]R{}, map[R]struct{}{}
	}
	if _, there := t.held[item]; there {
		return
	}
	if len(t.items[tenant]) == 0 {
		t.tenants = append(t.tenants, tenant)
	}
	t.items[tenant], t.held[item] = append(t.items[tenant], item), struct{}{}
}

// Pop takes the oldest item of the tenant whose turn it is.
func (t *RoundRobin[R]) Pop() (item R, ok bool) {
	if len(t.tenants) == 0 {
		return item, false
	}
	tenant := t.tenants[0]
	item, t.tenants = t.items[tenant][0], t.tenants[1:]
	delete(t.held, item)
	if rest := t.items[tenant][1:]; len(rest) > 0 {
		t.items[tenant], t.tenants = rest, append(t.tenants, tenant)
	} else {
		delete(t.items, tenant)
	}
	return item, true
}
