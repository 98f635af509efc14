package revision

import (
	"crypto/sha256"

	"github.com/flotilla-fleet/flotilla/internal/sizedcache"
)

// dryRuns saves each reconcile up to five renderings for every override.
var dryRuns = newDryRunCache(16<<20, dryRenderOverrides)

// dryRunCache keeps the latest results and errors of dryRenderOverrides, by a hash of the content.
// A result depends on nothing else, so losing an entry costs only time.
type dryRunCache struct {
	run     func(*Content) (dryRunResult, error)
	entries *sizedcache.Cache[[sha256.Size]byte, dryRunEntry]
}

type dryRunEntry struct {
	found dryRunResult
	err   error
}

func newDryRunCache(maxBytes int, run func(*Content) (dryRunResult, error)) *dryRunCache {
	return &dryRunCache{run: run, entries: sizedcache.New[[sha256.Size]byte, dryRunEntry](maxBytes).WithMaxEntries(4096)}
}

// get returns the result for c. The result is shared, and must not be changed.
func (s *dryRunCache) get(c *Content) (dryRunResult, error) {
	data, err := c.marshalWithinLimit()
	if err != nil {
		return dryRunResult{}, err
	}
	key := sha256.Sum256(data)
	entry, ok := s.entries.Get(key)
	if !ok {
		entry.found, entry.err = s.run(c)
		s.entries.Add(key, entry, entry.size())
	}
	return entry.found, entry.err
}

// size estimates the entry's memory in bytes.
func (e dryRunEntry) size() int {
	const perEntry, perReference = 768, 64
	size := perEntry + len(e.found.claims.MadeBy) + len(e.found.claims.DeletedBy)
	for _, name := range e.found.listedSecrets {
		size += perReference + len(name)
	}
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
