// Package sizedcache is a least-recently-used cache that is bounded in bytes, for entries whose size a tenant chooses.
package sizedcache

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// overhead is charged for every entry, so that the number of tiny entries is bounded too.
const overhead = 256

// Cache is safe for concurrent use.
type Cache[K comparable, V any] struct {
	mu        sync.Mutex
	entries   *simplelru.LRU[K, entry[V]]
	maxBytes  int
	usedBytes int
}

type entry[V any] struct {
	value V
	bytes int
}

// New returns an empty cache that holds at most maxBytes.
func New[K comparable, V any](maxBytes int) *Cache[K, V] {
	c := &Cache[K, V]{maxBytes: maxBytes}
	// NewLRU fails only for a size below 1.
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ K, e entry[V]) { c.usedBytes -= e.bytes })
	return c
}

// WithMaxEntries also bounds the number of entries, for values that are cheap to make again. It returns c.
func (c *Cache[K, V]) WithMaxEntries(n int) *Cache[K, V] {
	c.entries.Resize(n)
	return c
}

// Get returns the value for a key, and marks it as recently used.
func (c *Cache[K, V]) Get(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.entries.Get(key)
	return e.value, ok
}

// Add stores a value that takes about that many bytes of memory, and evicts the least recently used entries to make room.
// A value that is larger than the whole cache isn't stored.
func (c *Cache[K, V]) Add(key K, value V, bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
	if bytes += overhead; bytes > c.maxBytes {
		return
	}
	c.entries.Add(key, entry[V]{value, bytes})
	for c.usedBytes += bytes; c.usedBytes > c.maxBytes; {
		c.entries.RemoveOldest()
	}
}
