package provider

import (
	"maps"
	"slices"
	"sync"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// Backlog is the set of Bundles whose status at the hub may be out of date. The hub trusts every status of a live
// cluster, so no heartbeat is sent until the set is empty. A new connection starts with every Bundle in the set.
type Backlog struct {
	mu      sync.Mutex
	bundles map[string]struct{}
	cleared chan struct{}
}

func newBacklog(bundles []v1alpha1.Bundle) *Backlog {
	b := &Backlog{bundles: map[string]struct{}{}, cleared: make(chan struct{}, 1)}
	for i := range bundles {
		b.Add(bundles[i].Name)
	}
	return b
}

// Add records that a Bundle's status couldn't be written.
func (b *Backlog) Add(bundle string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.bundles[bundle] = struct{}{}
}

// Done records that a Bundle's status is up to date.
func (b *Backlog) Done(bundle string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, had := b.bundles[bundle]; !had {
		return
	}
	if delete(b.bundles, bundle); len(b.bundles) == 0 {
		select {
		case b.cleared <- struct{}{}:
		default:
		}
	}
}

// Has reports whether a Bundle is in the set.
func (b *Backlog) Has(bundle string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, has := b.bundles[bundle]
	return has
}

// List returns the set, sorted.
func (b *Backlog) List() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Sorted(maps.Keys(b.bundles))
}

// Cleared signals each time that the set becomes empty.
func (b *Backlog) Cleared() <-chan struct{} { return b.cleared }
