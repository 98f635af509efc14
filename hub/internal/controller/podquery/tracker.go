package podquery

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/internal/protocol/podquery"
)

// progress is what the hub remembers of one query. After a restart, a query starts again.
type progress struct {
	uid types.UID
	// firstSeen is by the hub's own clock.
	firstSeen time.Time
	// admitted is true once the query counts against its namespace's limit. It then counts until it is deleted.
	admitted bool
	// forwarded and ended are true once the copy and the status are written, even if the cache doesn't show that yet.
	forwarded, ended bool
}

// tracker has the progress of every query. Only a query's own reconcile uses its entry.
type tracker struct {
	mu       sync.Mutex
	queries  map[client.ObjectKey]*progress
	admitted map[string]int
}

func newTracker() *tracker {
	return &tracker{queries: map[client.ObjectKey]*progress{}, admitted: map[string]int{}}
}

func (t *tracker) get(q client.Object, now time.Time) *progress {
	key := client.ObjectKeyFromObject(q)
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.queries[key]; p == nil || p.uid != q.GetUID() {
		t.remove(key)
		t.queries[key] = &progress{uid: q.GetUID(), firstSeen: now}
	}
	return t.queries[key]
}

// admit reports whether a query is within its namespace's limit.
func (t *tracker) admit(namespace string, p *progress) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !p.admitted && t.admitted[namespace] < podquery.MaxOpen {
		p.admitted = true
		t.admitted[namespace]++
	}
	return p.admitted
}

func (t *tracker) forget(key client.ObjectKey) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.remove(key)
}

func (t *tracker) remove(key client.ObjectKey) {
	if p := t.queries[key]; p != nil && p.admitted {
		if t.admitted[key.Namespace]--; t.admitted[key.Namespace] == 0 {
			delete(t.admitted, key.Namespace)
		}
	}
	delete(t.queries, key)
}
