package revision

import (
	"crypto/sha256"
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// surveys spares each reconcile up to five renderings for every override.
var surveys = newSurveyCache(16<<20, surveyOf)

// surveyCache remembers the latest surveys, and their faults, by a hash of the content. A survey depends
// on nothing else, so losing an entry costs only time.
type surveyCache struct {
	survey func(*Content) (findings, error)

	mu      sync.Mutex
	entries *simplelru.LRU[[sha256.Size]byte, surveyed]
	// room is in bytes, because a tenant decides how large an entry is.
	room int
}

type surveyed struct {
	found findings
	err   error
}

func newSurveyCache(room int, survey func(*Content) (findings, error)) *surveyCache {
	entries, _ := simplelru.NewLRU[[sha256.Size]byte, surveyed](math.MaxInt, nil) // It fails only for a size below 1.
	return &surveyCache{survey: survey, entries: entries, room: room}
}

// of returns the findings of c. They are shared, and must not be changed.
func (s *surveyCache) of(c *Content) (findings, error) {
	data, err := c.limited()
	if err != nil {
		return findings{}, err
	}
	key := sha256.Sum256(data)
	s.mu.Lock()
	entry, ok := s.entries.Get(key)
	s.mu.Unlock()
	if !ok {
		// Outside the lock, so that a slow survey holds up no other workload.
		entry.found, entry.err = s.survey(c)
		s.add(key, entry)
	}
	return entry.found, entry.err
}

func (s *surveyCache) add(key [sha256.Size]byte, entry surveyed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries.Contains(key) {
		return
	}
	s.entries.Add(key, entry)
	for s.room -= entry.size(); s.room < 0; {
		_, oldest, _ := s.entries.RemoveOldest()
		s.room += oldest.size()
	}
}

// size estimates the memory that the entry holds.
func (e surveyed) size() int {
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
