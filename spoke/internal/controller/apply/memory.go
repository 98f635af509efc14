package apply

import (
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
)

// patience is how long the agent waits for what normally takes a moment, before it calls that a problem.
const patience = 5 * time.Second

// memories holds what saves writes and paces repairs. Losing it changes no object.
type memories struct {
	mu      sync.Mutex
	bundles map[string]*memory
}

// memory is one Bundle's. Only its reconcile uses it, apart from awaitsPods.
type memory struct {
	// awaitsPods is true while a change in the pods could leave something to do.
	awaitsPods atomic.Bool
	objects    map[string]*objectMemory
	waitingFor string
	since      time.Time
	// waitingSince is when the passes began to end in a wait, or zero.
	waitingSince time.Time
	inventoryRecord
}

// objectMemory describes an object as it was when last found to be as ordered.
type objectMemory struct {
	version, hash, fields string
	replicas              int32
	contest               contest
	// accepted identifies the write that last passed its dry run.
	accepted string
}

func (m *memories) of(bundle string) *memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.bundles == nil {
		m.bundles = map[string]*memory{}
	}
	if m.bundles[bundle] == nil {
		m.bundles[bundle] = &memory{objects: map[string]*objectMemory{}}
	}
	return m.bundles[bundle]
}

func (m *memories) forget(bundle string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.bundles, bundle)
}

func (m *memories) awaitsPods(bundle string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.bundles[bundle] != nil && m.bundles[bundle].awaitsPods.Load()
}

func memoryKey(o *object) string { return o.groupKind() + "/" + o.Name }

func (m *memory) object(o *object) *objectMemory {
	key := memoryKey(o)
	if m.objects[key] == nil {
		m.objects[key] = &objectMemory{}
	}
	return m.objects[key]
}

// retain forgets all objects but these.
func (m *memory) retain(objects []*object) {
	kept := make(map[string]*objectMemory, len(objects))
	for _, o := range objects {
		kept[memoryKey(o)] = m.object(o)
	}
	m.objects = kept
}

// overdue reports whether the order has been waiting for the same thing for that long.
func (m *memory) overdue(what string, after time.Duration) bool {
	if m.waitingFor != what {
		m.waitingFor, m.since = what, time.Now()
	}
	return time.Since(m.since) >= after
}

func (m *objectMemory) wrote(obj client.Object, hash string, replicas int32) {
	m.version, m.hash, m.fields, m.replicas = obj.GetResourceVersion(), hash, cache.Applied(obj), replicas
}

// behind reports whether the cached version of o is older than the one remembered.
func (m *memory) behind(o *object) bool {
	past := m.objects[memoryKey(o)]
	if past == nil {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(o.live.GetResourceVersion(), past.version)
	return err == nil && order < 0
}
