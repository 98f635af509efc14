package podquery

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Each answer is written twice, and stays in etcd until its next compaction, for up to ten minutes by default. These
// limits, in bytes, keep that to about 125 MiB for one namespace.
const (
	namespaceRate, namespaceBurst = 64 << 10, 24 << 20
	fleetRate, fleetBurst         = 256 << 10, 64 << 20
	// While the fleet's budget is spent, a namespace's bytes count this many times, and it has that much less.
	contendedCost = 8
)

// budget limits how many bytes of answers pass through the hub.
type budget struct {
	mu         sync.Mutex
	fleet      *rate.Limiter
	namespaces map[string]*rate.Limiter
}

func newBudget() *budget {
	return &budget{fleet: rate.NewLimiter(fleetRate, fleetBurst), namespaces: map[string]*rate.Limiter{}}
}

// spent reports whether a namespace's next query must wait. Only its own use makes it wait.
func (b *budget) spent(namespace string, now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	own := b.namespaces[namespace]
	return own != nil && own.TokensAt(now) <= 0
}

func (b *budget) charge(namespace string, bytes int, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.namespaces, func(_ string, l *rate.Limiter) bool { return l.TokensAt(now) >= namespaceBurst })
	if b.namespaces[namespace] == nil {
		b.namespaces[namespace] = rate.NewLimiter(namespaceRate, namespaceBurst)
	}
	if !b.fleet.AllowN(now, bytes) {
		bytes *= contendedCost
	}
	b.namespaces[namespace].ReserveN(now, bytes)
}
