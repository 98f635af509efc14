package revision

import (
	"crypto/sha256"
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// dryRuns saves each reconcile up to five renderings for every override.
var dryRuns = newDryRunCache(16<<20, dryRenderOverrides)

// dryRunCache keeps the latest results and errors of dryRenderOverrides, by a hash of the content.
// A result depends on nothing else, so losing an entry costs only time.
type dryRunCache struct {
	run func(*Content) (dryRunResult, error)

	mu      sync.Mutex
	entries *simplelru.LRU[[sha256.Size]byte, dryRunEntry]
	// freeBytes bounds the cache by size, because a tenant decides how large an entry is.
	freeBytes int
}

type dryRunEntry struct {
	found dryRunResult
	err   error
}

func newDryRunCache(maxBytes int, run func(*Content) (dryRunResult, error)) *dryRunCache {
	entries, _ := simplelru.NewLRU[[sha256.Size]byte, dryRunEntry](math.MaxInt, nil) // It fails only for a size below 1.
	return &dryRunCache{run: run, entries: entries, freeBytes: maxBytes}
}

// get returns the result for c. The result is shared, and must not be changed.
func (s *dryRunCache) get(c *Content) (dryRunResult, error) {
	data, err := c.marshalWithinLimit()
	if err != nil {
		return dryRunResult{}, err
	}
	key := sha256.Sum256(data)
	s.mu.Lock()
	entry, ok := s.entries.Get(key)
	s.mu.Unlock()
	if !ok {
		// Run outside the lock, so that a slow dry run delays no other workload.
		entry.found, entry.err = s.run(c)
		s.add(key, entry)
	}
	return entry.found, entry.err
}

func (s *dryRunCache) add(key [sha256.Size]byte, entry dryRunEntry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries.Contains(key) {
		return
	}
	s.entries.Add(key, entry)
	for s.freeBytes -= entry.size(); s.freeBytes < 0; {
		_, oldest, _ := s.entries.RemoveOldest()
		s.freeBytes += oldest.size()
	}
}

// size estimates the entry's memory in bytes.
func (e dryRunEntry) size() int {
	const perEntry, perReference = 1 << 10, 64
	size := perEntry
	for ref := range e.found.references {
		size += perReference + len(ref.name)
	}
	for key, value := range e.found.selector {
		size += perReference + len(key) + len(value)
	}
	if e.err != nil {
		size += len(e.err.Error())
	}
	return size
}
