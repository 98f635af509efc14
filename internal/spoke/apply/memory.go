package apply

import (
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/internal/spoke/inventory"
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
}

// objectMemory describes an object as it was when last found to be as ordered.
type objectMemory struct {
	version, hash, fields string
	replicas              int32
	contest               contest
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

func (m *memory) object(o *object) *objectMemory {
	if m.objects[o.String()] == nil {
		m.objects[o.String()] = &objectMemory{}
	}
	return m.objects[o.String()]
}

// overdue reports whether the order has been waiting for the same thing for that long.
func (m *memory) overdue(what string, after time.Duration) bool {
	if m.waitingFor != what {
		m.waitingFor, m.since = what, time.Now()
	}
	return time.Since(m.since) >= after
}

func (m *objectMemory) wrote(obj client.Object, hash string, replicas int32) {
	m.version, m.hash, m.fields, m.replicas = obj.GetResourceVersion(), hash, inventory.Applied(obj), replicas
}

// behind reports whether a cached object is older than the one remembered.
func (m *objectMemory) behind(cached client.Object) bool {
	order, err := resourceversion.CompareResourceVersion(cached.GetResourceVersion(), m.version)
	return err == nil && order < 0
}
