package connection

import (
	"context"
	"sync"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
	"github.com/flotilla-fleet/flotilla/internal/kube/fairqueue"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/kube/statuswriter"
)

// WorkersPerSpoke is the most workers of one controller that a spoke can occupy.
const WorkersPerSpoke = 4

type queue = workqueue.TypedRateLimitingInterface[mcreconcile.Request]

// Worker reconciles the Bundles of one connection. What it remembers ends with that connection.
type Worker interface {
	// Triggers lists the events that concern it.
	Triggers() []Trigger
	Reconcile(ctx context.Context, bundle string) (reconcile.Result, error)
}

// Connection is a *Spoke or a *Hub.
type Connection interface {
	cluster.Cluster
	// tenantOf returns the namespace of a Bundle's workload, if it is known.
	tenantOf(ctx context.Context, bundle string) string
}

// multiController is one queue and one pool of workers for every connection of type C. It stands in for
// multicluster-runtime's own controller, which keeps a goroutine for each cluster that it ever engaged.
type multiController[C Connection] struct {
	controller.TypedController[mcreconcile.Request]
	newWorker func(C) Worker
	// started is closed once queue is set.
	started chan struct{}
	queue   queue
	backoff workqueue.TypedRateLimiter[mcreconcile.Request]

	mu    sync.Mutex
	lanes map[multicluster.ClusterName]*lane
}

// lane limits one connection to WorkersPerSpoke, so that one that hangs leaves workers for the rest.
type lane struct {
	Worker
	tenantOf func(bundle string) string
	ended    <-chan struct{}
	busy     int
	waiting  fairqueue.RoundRobin[mcreconcile.Request]
}

// unforgetting leaves it to dispatch to end a backoff. A request that only waits for its lane looks
// like a success, and failing Bundles would reset each other's.
type unforgetting struct {
	workqueue.TypedRateLimiter[mcreconcile.Request]
}

func (unforgetting) Forget(mcreconcile.Request) {}

// AddController adds a controller that serves each *Spoke or each *Hub with a Worker of its own.
func AddController[C Connection](mgr mcmanager.Manager, name string, workers int, newWorker func(C) Worker) error {
	c := &multiController[C]{newWorker: newWorker, started: make(chan struct{}), lanes: map[multicluster.ClusterName]*lane{}}
	opts := process.ControllerOptions[mcreconcile.Request](workers)
	c.backoff, opts.RateLimiter = opts.RateLimiter, unforgetting{opts.RateLimiter}
	opts.NewQueue = fairqueue.ByTenant(clock.RealClock{}, c.tenantOf)
	opts.Reconciler, opts.Logger = reconcile.TypedFunc[mcreconcile.Request](c.dispatch), mgr.GetLogger()
	var err error
	if c.TypedController, err = controller.NewTypedUnmanaged(name, opts); err != nil {
		return err
	}
	err = c.Watch(source.TypedFunc[mcreconcile.Request](func(_ context.Context, q queue) error {
		c.queue = q
		close(c.started)
		return nil
	}))
	if err != nil {
		return err
	}
	return mgr.Add(c)
}

// Engage serves a connection until ctx ends.
func (c *multiController[C]) Engage(ctx context.Context, name multicluster.ClusterName, cl cluster.Cluster) error {
	conn, ok := cl.(C)
	if !ok {
		return nil
	}
	select {
	case <-c.started:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	l := &lane{Worker: c.newWorker(conn), ended: ctx.Done(), tenantOf: func(bundle string) string { return conn.tenantOf(ctx, bundle) }}
	c.mu.Lock()
	c.lanes[name] = l
	c.mu.Unlock()
	context.AfterFunc(ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.lanes[name] == l {
			delete(c.lanes, name)
		}
	})
	wake := func(bundle string) {
		c.queue.Add(mcreconcile.Request{ClusterName: name, Request: reconcile.Request{NamespacedName: client.ObjectKey{Name: bundle}}})
	}
	for _, trigger := range l.Triggers() {
		if err := trigger(ctx, wake); err != nil {
			return err
		}
	}
	return nil
}

func (c *multiController[C]) dispatch(ctx context.Context, req mcreconcile.Request) (reconcile.Result, error) {
	l := c.enter(req)
	if l == nil {
		return reconcile.Result{}, nil
	}
	defer c.leave(l)
	res, err := l.Reconcile(log.IntoContext(ctx, log.FromContext(ctx).WithValues("cluster", req.ClusterName, "bundle", req.Name)), req.Name)
	select {
	case <-l.ended:
		// The next connection starts with every Bundle.
		res, err = reconcile.Result{}, nil
	default:
	}
	if statuswriter.IsStaleWrite(err) {
		return reconcile.Result{RequeueAfter: expectations.CacheSyncTimeout}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	c.backoff.Forget(req)
	return res, nil
}

func (c *multiController[C]) enter(req mcreconcile.Request) *lane {
	tenant := c.tenantOf(req)
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.lanes[req.ClusterName]
	if l == nil {
		c.backoff.Forget(req)
		return nil
	}
	if l.busy == WorkersPerSpoke {
		l.waiting.Push(tenant, req)
		return nil
	}
	l.busy++
	return l
}

func (c *multiController[C]) leave(l *lane) {
	c.mu.Lock()
	l.busy--
	next, ok := l.waiting.Pop()
	c.mu.Unlock()
	if ok {
		c.queue.Add(next)
	}
}

// tenantOf gives each namespace on each spoke its own turn in the queue.
func (c *multiController[C]) tenantOf(req mcreconcile.Request) string {
	c.mu.Lock()
	l := c.lanes[req.ClusterName]
	c.mu.Unlock()
	if l == nil {
		return ""
	}
	return string(req.ClusterName) + "/" + l.tenantOf(req.Name)
}
