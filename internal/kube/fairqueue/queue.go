// Package fairqueue orders work so that one tenant's burst doesn't delay other tenants.
package fairqueue

import (
	"math/bits"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
)

// queue lowers an item's priority by one each time that its tenant's backlog doubles. So a tenant's
// nth item waits for fewer than 2n items of each other tenant. Items added with handler.LowPriority,
// such as all objects at start-up, wait for all other items.
type queue[R comparable] struct {
	priorityqueue.PriorityQueue[R]
	clock    clock.WithDelayedExecution
	tenantOf func(R) string
	limiter  workqueue.TypedRateLimiter[R]

	mu sync.Mutex
	// waiting maps each queued item to its tenant, and backlog counts those items by tenant.
	waiting map[R]string
	backlog map[string]int
	// timers make delayed items ready, so that each gets its priority when it is due.
	timers map[R]timer
}

type timer struct {
	clock.Timer
	due time.Time
}

// ByTenant returns a controller's NewQueue. Its delays, RequeueAfter included, run on clk. tenantOf must
// not use the queue.
func ByTenant[R comparable](clk clock.WithDelayedExecution, tenantOf func(R) string) func(string, workqueue.TypedRateLimiter[R]) workqueue.TypedRateLimitingInterface[R] {
	return func(name string, limiter workqueue.TypedRateLimiter[R]) workqueue.TypedRateLimitingInterface[R] {
		return &queue[R]{
			PriorityQueue: priorityqueue.New(name, func(o *priorityqueue.Opts[R]) { o.RateLimiter = limiter }),
			clock:         clk, tenantOf: tenantOf, limiter: limiter,
			waiting: map[R]string{}, backlog: map[string]int{}, timers: map[R]timer{},
		}
	}
}

// AddLowPriority adds an item behind all items of normal priority.
func AddLowPriority[R comparable](q workqueue.TypedRateLimitingInterface[R], item R) {
	addWith(q, item, handler.LowPriority)
}

// AddNormalPriority is Add, even in an event handler that gives the objects of the initial list a low priority.
func AddNormalPriority[R comparable](q workqueue.TypedRateLimitingInterface[R], item R) {
	addWith(q, item, 0)
}

func addWith[R comparable](q workqueue.TypedRateLimitingInterface[R], item R, priority int) {
	if prioritized, ok := q.(priorityqueue.PriorityQueue[R]); ok {
		prioritized.AddWithOpts(priorityqueue.AddOpts{Priority: &priority}, item)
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
			// Ignore the priority: a low-priority reconcile may set an urgent timer, such as a failover's.
			q.addLater(item, opts.After)
		case ptr.Deref(opts.Priority, 0) <= handler.LowPriority:
			q.PriorityQueue.AddWithOpts(opts, item)
		default:
			q.PriorityQueue.AddWithOpts(priorityqueue.AddOpts{Priority: new(-bits.Len(q.track(item)))}, item)
		}
	}
}

// addLater keeps only an item's earliest timer. Taking the item from the queue cancels that timer.
func (q *queue[R]) addLater(item R, after time.Duration) {
	// Only a delayed add counts in workqueue_retries_total. This one is long enough that the timer overtakes it.
	q.PriorityQueue.AddWithOpts(priorityqueue.AddOpts{After: after + time.Hour, Priority: new(handler.LowPriority)}, item)

	due := q.clock.Now().Add(after)
	q.mu.Lock()
	defer q.mu.Unlock()
	if pending, ok := q.timers[item]; ok {
		if pending.due.Before(due) {
			return
		}
		pending.Stop()
	}
	// A fake clock calls the function with its own lock held, and Add takes q.mu.
	q.timers[item] = timer{q.clock.AfterFunc(after, func() { go q.Add(item) }), due}
}

// track adds an item to its tenant's backlog, and returns how many other items are in that backlog.
func (q *queue[R]) track(item R) uint {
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

func (q *queue[R]) untrack(item R) {
	if pending, ok := q.timers[item]; ok {
		pending.Stop()
		delete(q.timers, item)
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
	q.untrack(item)
	return item, priority, shutdown
}

func (q *queue[R]) ShutDown() {
	q.PriorityQueue.ShutDown()
	q.mu.Lock()
	defer q.mu.Unlock()
	for item := range q.timers {
		q.untrack(item)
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
