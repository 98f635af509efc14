// Package expectations tells a controller whether its cache shows its own last writes yet.
package expectations

import (
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// CacheSyncTimeout is how long a write may take to reach the cache. After that, the object was probably
// deleted in the meantime, and the cache will never show the write.
const CacheSyncTimeout = 5 * time.Second

// Freshness says whether cached objects show the recorded writes.
type Freshness int

const (
	// Fresh means that the cache shows every write.
	Fresh Freshness = iota
	// Stale means that the cache lacks a write. The watch event for that write is on its way.
	Stale
	// TimedOut means that the cache has been stale for longer than CacheSyncTimeout.
	TimedOut
)

// Tracker remembers writes, grouped by a key, until the cache shows them.
type Tracker[K comparable] struct {
	clock clock.PassiveClock

	mu     sync.Mutex
	writes map[K]map[types.UID]write
}

// NewTracker returns a Tracker that measures CacheSyncTimeout on clk.
func NewTracker[K comparable](clk clock.PassiveClock) *Tracker[K] {
	return &Tracker[K]{clock: clk, writes: map[K]map[types.UID]write{}}
}

type write struct {
	version string
	at      time.Time
}

// RecordWrite records the object that the API server returned for a write.
func (t *Tracker[K]) RecordWrite(key K, obj client.Object) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.writes[key] == nil {
		t.writes[key] = map[types.UID]write{}
	}
	t.writes[key][obj.GetUID()] = write{obj.GetResourceVersion(), t.clock.Now()}
}

// Check compares cached objects with the writes under key, and forgets the writes that they show.
func (t *Tracker[K]) Check(key K, cached ...client.Object) Freshness {
	t.mu.Lock()
	defer t.mu.Unlock()
	pending := t.writes[key]
	for _, obj := range cached {
		if w, ok := pending[obj.GetUID()]; ok && !Older(obj.GetResourceVersion(), w.version) {
			delete(pending, obj.GetUID())
		}
	}
	if len(pending) == 0 {
		delete(t.writes, key)
		return Fresh
	}
	for _, w := range pending {
		if t.clock.Since(w.at) < CacheSyncTimeout {
			return Stale
		}
	}
	return TimedOut
}

// Retain forgets the writes under key, except those to the remaining objects.
func (t *Tracker[K]) Retain(key K, remaining ...client.Object) {
	t.mu.Lock()
	defer t.mu.Unlock()
	versions := map[types.UID]string{}
	for _, obj := range remaining {
		versions[obj.GetUID()] = obj.GetResourceVersion()
	}
	maps.DeleteFunc(t.writes[key], func(uid types.UID, w write) bool {
		version, exists := versions[uid]
		// A restore from a backup can undo a write.
		return !exists || Older(version, w.version)
	})
	if len(t.writes[key]) == 0 {
		delete(t.writes, key)
	}
}

// Forget drops all the writes under key.
func (t *Tracker[K]) Forget(key K) { t.Retain(key) }

// ShouldWait reports whether the cache is Stale. It gives up after CacheSyncTimeout, so use it only
// where acting on a stale object costs no more than a wasted write.
func (t *Tracker[K]) ShouldWait(key K, cached ...client.Object) bool {
	freshness := t.Check(key, cached...)
	if freshness == TimedOut {
		t.Forget(key)
	}
	return freshness == Stale
}

// Older reports whether resource version a comes before b.
func Older(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}
