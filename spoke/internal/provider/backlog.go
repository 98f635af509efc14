package provider

import (
	"maps"
	"slices"
	"sync"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// Backlog is a set of Bundles whose status at the hub may be untrue. A heartbeat vouches for every
// status, so none is sent while it has any. At first it has them all.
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

// Add notes that a Bundle's status couldn't be written.
func (b *Backlog) Add(bundle string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.bundles[bundle] = struct{}{}
}

// Done notes that a Bundle's status is true.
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
