// Package fairqueue orders work so that one tenant's burst doesn't hold up the others.
package fairqueue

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
	limiter  workqueue.TypedRateLimiter[R]

	mu      sync.Mutex
	waiting map[R]string
	backlog map[string]int
	// alarms hold back delayed items, so that each gets its priority when it is due.
	alarms map[R]alarm
}

type alarm struct {
	*time.Timer
	due time.Time
}

// ByTenant returns a controller's NewQueue. tenantOf must not use the queue.
func ByTenant[R comparable](tenantOf func(R) string) func(string, workqueue.TypedRateLimiter[R]) workqueue.TypedRateLimitingInterface[R] {
	return func(name string, limiter workqueue.TypedRateLimiter[R]) workqueue.TypedRateLimitingInterface[R] {
		return &queue[R]{
			PriorityQueue: priorityqueue.New(name, func(o *priorityqueue.Opts[R]) { o.RateLimiter = limiter }),
			tenantOf:      tenantOf, limiter: limiter, waiting: map[R]string{}, backlog: map[string]int{}, alarms: map[R]alarm{},
		}
	}
}

// AddLowPriority adds an item that can wait for all that was added otherwise.
func AddLowPriority[R comparable](q workqueue.TypedRateLimitingInterface[R], item R) {
	addWith(q, item, handler.LowPriority)
}

// AddNormalPriority is Add, also in a handler whose Add would put the objects of a start-up last.
func AddNormalPriority[R comparable](q workqueue.TypedRateLimitingInterface[R], item R) {
	addWith(q, item, 0)
}

func addWith[R comparable](q workqueue.TypedRateLimitingInterface[R], item R, priority int) {
	if ordered, ok := q.(priorityqueue.PriorityQueue[R]); ok {
		ordered.AddWithOpts(priorityqueue.AddOpts{Priority: &priority}, item)
	} else {
		q.Add(item)
	}
}

func (q *queue[R]) AddWithOpts(opts priorityqueue.AddOpts, items ...R) {
	for _, item := range items {
		switch {
		case opts.RateLimited:
			q.addLater(item, q.limiter.When(item))
		case opts.After > 0:
			// It may be a failover's timer, whatever the priority of the reconcile that set it.
			q.addLater(item, opts.After)
		case ptr.Deref(opts.Priority, 0) <= handler.LowPriority:
			q.PriorityQueue.AddWithOpts(opts, item)
		default:
			q.PriorityQueue.AddWithOpts(priorityqueue.AddOpts{Priority: new(-bits.Len(q.enter(item)))}, item)
		}
	}
}

// addLater keeps the earliest of an item's times, until the item is next taken.
func (q *queue[R]) addLater(item R, after time.Duration) {
	due := time.Now().Add(after)
	q.mu.Lock()
	defer q.mu.Unlock()
	if set, ok := q.alarms[item]; ok {
		if set.due.Before(due) {
			return
		}
		set.Stop()
	}
	q.alarms[item] = alarm{time.AfterFunc(after, func() { q.Add(item) }), due}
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
	if set, ok := q.alarms[item]; ok {
		set.Stop()
		delete(q.alarms, item)
	}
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

func (q *queue[R]) ShutDown() {
	q.PriorityQueue.ShutDown()
	q.mu.Lock()
	defer q.mu.Unlock()
	for item := range q.alarms {
		q.leave(item)
	}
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
