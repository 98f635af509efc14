// Package builder builds the agent's controllers with multicluster-runtime. A request names a
// cluster and a Bundle. Each controller has one queue and one pool of workers for all clusters.
package builder

import (
	"context"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	mcbuilder "sigs.k8s.io/multicluster-runtime/pkg/builder"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/internal/kube/fairqueue"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/spoke/internal/provider"
)

// Options are the settings that the agent's controllers share.
type Options struct {
	// Workers is the size of each controller's pool of workers.
	Workers int
	// Clock times the reconcilers' decisions and their requeues.
	Clock clock.WithDelayedExecution
}

// Complete adds a controller for every cluster of type C to mgr. Each time that such a cluster is
// engaged, the controller starts the event sources that sources returns for it.
func Complete[C provider.Cluster](mgr mcmanager.Manager, name string, opts Options, r mcreconcile.Reconciler, sources func(C) []Source) error {
	queue := &queueRef{ready: make(chan struct{})}
	controllerOpts := process.ControllerOptions[mcreconcile.Request](opts.Workers)
	limited := newLimitedReconciler(mgr, r, queue, controllerOpts.RateLimiter, opts.Clock)
	controllerOpts.RateLimiter = noForgetRateLimiter{controllerOpts.RateLimiter}
	controllerOpts.NewQueue = fairqueue.ByTenant(opts.Clock, limited.tenantOf)

	logger := mgr.GetLogger().WithValues("controller", name)
	err := mcbuilder.ControllerManagedBy(mgr).
		Named(name).
		WithOptions(controllerOpts).
		WithLogConstructor(func(req *mcreconcile.Request) logr.Logger {
			if req == nil {
				return logger
			}
			return logger.WithValues("cluster", req.ClusterName, "bundle", req.Name)
		}).
		WatchesRawSource(queue).
		Complete(limited)
	if err != nil {
		return err
	}
	return mgr.Add(&sourceStarter[C]{queue: queue, sources: sources})
}

type requestQueue = workqueue.TypedRateLimitingInterface[mcreconcile.Request]

// queueRef is a source that only captures the controller's queue, which exists once the controller has started.
type queueRef struct {
	// ready is closed once queue is set.
	ready chan struct{}
	queue requestQueue
}

func (r *queueRef) Start(_ context.Context, queue requestQueue) error {
	r.queue = queue
	close(r.ready)
	return nil
}

func (r *queueRef) String() string { return "connected clusters" }

// sourceStarter starts a cluster's sources when the cluster is engaged, and they stop with its connection.
//
// It replaces the builder's For and Watches, which leak. For each source of each engagement they start a
// goroutine that ends only with the controller (startWithinContext, in pkg/controller/controller.go of
// multicluster-runtime v0.24.1). Here every reconnect is a new engagement.
type sourceStarter[C provider.Cluster] struct {
	queue   *queueRef
	sources func(C) []Source
}

// Start implements mcmanager.Runnable. All the work is in Engage.
func (*sourceStarter[C]) Start(context.Context) error { return nil }

// Engage implements multicluster.Aware. It takes no lock, so a cluster never waits for another.
func (s *sourceStarter[C]) Engage(ctx context.Context, name multicluster.ClusterName, engaged cluster.Cluster) error {
	c, ok := engaged.(C)
	if !ok {
		return nil
	}
	select {
	case <-s.queue.ready:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for _, newSource := range s.sources(c) {
		src, err := newSource(name)
		if err != nil {
			return err
		}
		if err := src.Start(ctx, s.queue.queue); err != nil {
			return err
		}
	}
	return nil
}
