// Package fair has a work queue in which one tenant's burst doesn't hold up the others.
package fair

import (
	"math/bits"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
)

// queue lowers an item's priority by one each time that its tenant's backlog doubles. So a tenant's
// nth item waits for fewer than 2n of each other tenant's. Those added with handler.LowPriority, such
// as all objects at start-up, wait for all the rest.
type queue[R comparable] struct {
	priorityqueue.PriorityQueue[R]
	tenantOf func(R) string

	mu      sync.Mutex
	waiting map[R]string
	backlog map[string]int
}

// By returns a controller's NewQueue. tenantOf must not use the queue.
func By[R comparable](tenantOf func(R) string) func(string, workqueue.TypedRateLimiter[R]) workqueue.TypedRateLimitingInterface[R] {
	return func(name string, limiter workqueue.TypedRateLimiter[R]) workqueue.TypedRateLimitingInterface[R] {
		return &queue[R]{
			PriorityQueue: priorityqueue.New(name, func(o *priorityqueue.Opts[R]) { o.RateLimiter = limiter }),
			tenantOf:      tenantOf, waiting: map[R]string{}, backlog: map[string]int{},
		}
	}
}

// AddLast adds an item that can wait for all that was added otherwise.
func AddLast[R comparable](q workqueue.TypedRateLimitingInterface[R], item R) {
	if ordered, ok := q.(priorityqueue.PriorityQueue[R]); ok {
		ordered.AddWithOpts(priorityqueue.AddOpts{Priority: new(handler.LowPriority)}, item)
	} else {
		q.Add(item)
	}
}

func (q *queue[R]) AddWithOpts(opts priorityqueue.AddOpts, items ...R) {
	// A timer inherits the priority of the reconcile that set it, though it may be a failover's.
	if ptr.Deref(opts.Priority, 0) <= handler.LowPriority && opts.After == 0 && !opts.RateLimited {
		q.PriorityQueue.AddWithOpts(opts, items...)
		return
	}
	for _, item := range items {
		opts.Priority = new(-bits.Len(q.enter(item)))
		q.PriorityQueue.AddWithOpts(opts, item)
	}
}

// enter counts an item in, and returns how many others its tenant has waiting.
func (q *queue[R]) enter(item R) uint {
	q.mu.Lock()
	defer q.mu.Unlock()
	tenant, counted := q.waiting[item]
	if !counted {
		tenant = q.tenantOf(item)
		q.waiting[item] = tenant
		q.backlog[tenant]++
	}
	return uint(q.backlog[tenant] - 1)
}

func (q *queue[R]) leave(item R) {
	if tenant, ok := q.waiting[item]; ok {
		delete(q.waiting, item)
		if q.backlog[tenant]--; q.backlog[tenant] == 0 {
			delete(q.backlog, tenant)
		}
	}
}

func (q *queue[R]) GetWithPriority() (item R, priority int, shutdown bool) {
	item, priority, shutdown = q.PriorityQueue.GetWithPriority()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.leave(item)
	return item, priority, shutdown
}

func (q *queue[R]) Get() (item R, shutdown bool) {
	item, _, shutdown = q.GetWithPriority()
	return item, shutdown
}

func (q *queue[R]) Add(item R) { q.AddWithOpts(priorityqueue.AddOpts{}, item) }

func (q *queue[R]) AddAfter(item R, after time.Duration) {
	q.AddWithOpts(priorityqueue.AddOpts{After: after}, item)
}

func (q *queue[R]) AddRateLimited(item R) {
	q.AddWithOpts(priorityqueue.AddOpts{RateLimited: true}, item)
}
