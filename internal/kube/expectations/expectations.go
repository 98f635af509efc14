// Package expectations tells a controller whether its cache shows its own last writes yet.
package expectations

import (
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// CacheSyncTimeout is how long a write may take to reach the cache. Past it, the object was probably
// deleted in between, and the cache will never show it.
const CacheSyncTimeout = 5 * time.Second

// Freshness says how a cached view relates to the writes.
type Freshness int

const (
	// Fresh means that the view shows every write.
	Fresh Freshness = iota
	// Stale means that it doesn't. The event that brings it up to date is on its way.
	Stale
	// TimedOut means that it has been behind for longer than Patience.
	TimedOut
)

// Tracker remembers writes, grouped by a key, until a view shows them. Its zero value is ready to use.
type Tracker[K comparable] struct {
	mu     sync.Mutex
	writes map[K]map[types.UID]write
}

type write struct {
	version string
	at      time.Time
}

// RecordWrite records the API server's answer to a write.
func (t *Tracker[K]) RecordWrite(key K, obj client.Object) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.writes == nil {
		t.writes = map[K]map[types.UID]write{}
	}
	if t.writes[key] == nil {
		t.writes[key] = map[types.UID]write{}
	}
	t.writes[key][obj.GetUID()] = write{obj.GetResourceVersion(), time.Now()}
}

// Check compares a view with the writes under key, and forgets those that it shows.
func (t *Tracker[K]) Check(key K, view ...client.Object) Freshness {
	t.mu.Lock()
	defer t.mu.Unlock()
	pending := t.writes[key]
	for _, obj := range view {
		if w, ok := pending[obj.GetUID()]; ok && !older(obj.GetResourceVersion(), w.version) {
			delete(pending, obj.GetUID())
		}
	}
	if len(pending) == 0 {
		delete(t.writes, key)
		return Fresh
	}
	for _, w := range pending {
		if time.Since(w.at) < CacheSyncTimeout {
			return Stale
		}
	}
	return TimedOut
}

// Retain forgets the writes under key to objects that are gone, given all that remain.
func (t *Tracker[K]) Retain(key K, remaining ...client.Object) {
	t.mu.Lock()
	defer t.mu.Unlock()
	versions := map[types.UID]string{}
	for _, obj := range remaining {
		versions[obj.GetUID()] = obj.GetResourceVersion()
	}
	maps.DeleteFunc(t.writes[key], func(uid types.UID, w write) bool {
		version, exists := versions[uid]
		// A restore from a backup can take a write back.
		return !exists || older(version, w.version)
	})
	if len(t.writes[key]) == 0 {
		delete(t.writes, key)
	}
}

// ShouldWait reports whether to wait for the cache, where acting on an old view costs only a wasted write.
func (t *Tracker[K]) ShouldWait(key K, view ...client.Object) bool {
	verdict := t.Check(key, view...)
	if verdict == TimedOut {
		t.Retain(key)
	}
	return verdict == Stale
}

func older(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}
