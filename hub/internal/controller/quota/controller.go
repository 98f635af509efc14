// Package quota is the hub's controller for FleetQuotas. It only reports their use: the planner enforces them.
package quota

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/clustercache"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/quotas"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/kube/statuswriter"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// statusInterval is the least time between two status writes of one quota, unless its spec has changed.
const statusInterval = time.Second

type reconciler struct {
	client   client.Client
	events   events.EventRecorder
	clock    clock.PassiveClock
	engine   *engine.Engine
	quotas   *quotas.Store
	clusters *clustercache.Cache
	writes   *expectations.Tracker[string]
	retries  *expectations.Retries[client.ObjectKey]
	throttle *statuswriter.Throttle
}

// Setup adds the controller to mgr. A request names a namespace, because all its quotas share one ledger.
func Setup(mgr manager.Manager, clk clock.WithDelayedExecution, e *engine.Engine, store *quotas.Store, clusters *clustercache.Cache) error {
	r := &reconciler{
		client: mgr.GetClient(), events: mgr.GetEventRecorder(names.Hub), clock: clk, engine: e, quotas: store, clusters: clusters,
		writes: expectations.NewTracker[string](clk), retries: expectations.NewRetries[client.ObjectKey](clk),
		throttle: statuswriter.NewThrottle(clk, statusInterval),
	}
	return builder.ControllerManagedBy(mgr).Named("fleetquota").
		WithOptions(process.FIFOOptions(clk, 2)).
		Watches(&v1alpha1.FleetQuota{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, q client.Object) []reconcile.Request {
			return []reconcile.Request{requestFor(q.GetNamespace())}
		})).
		WatchesRawSource(source.Func(func(ctx context.Context, q clustercache.Queue) error {
			store.Changes.Listen(ctx, func(namespace string) { q.Add(requestFor(namespace)) })
			return nil
		})).
		WatchesRawSource(clusters.Changed(r.clusterChanged)).
		Complete(r)
}

func requestFor(namespace string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: namespace}}
}

func (r *reconciler) clusterChanged(ctx context.Context, c *clustercache.Change, q clustercache.Queue) {
	if !c.Membership && !c.Labels && !c.QuotaInputs {
		return
	}
	all, err := r.quotas.Quotas(ctx, "")
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Can't list FleetQuotas")
	}
	for i := range all {
		q.AddAfter(requestFor(all[i].Namespace), statusInterval)
	}
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	wait, err := r.reconcile(ctx, req.Name)
	return r.retries.RequeueIfCacheStale(req.NamespacedName, reconcile.Result{RequeueAfter: wait}, err)
}

func (r *reconciler) reconcile(ctx context.Context, namespace string) (wait time.Duration, err error) {
	fleet, err := r.clusters.Fleet(ctx)
	if err != nil {
		return 0, err
	}
	usage, err := r.engine.QuotaUsage(ctx, r.quotas, fleet, namespace)
	if err != nil {
		return 0, err
	}
	cached := make([]client.Object, len(usage.Quotas))
	for i := range usage.Quotas {
		cached[i] = &usage.Quotas[i]
	}
	if r.writes.ShouldWait(namespace, cached...) {
		return 0, expectations.ErrCacheStale
	}

	var errs []error
	for i := range usage.Quotas {
		q := usage.Quotas[i].DeepCopy()
		next := statusOf(q, &usage, r.clock.Now())
		if equality.Semantic.DeepEqual(next, q.Status) {
			continue
		}
		if delay := r.throttle.Delay(q.UID); delay > 0 && q.Status.ObservedGeneration == q.Generation {
			wait = max(wait, delay)
			continue
		}
		warnings := newWarnings(q.Status.Conditions, next.Conditions)
		if err := statuswriter.Replace(ctx, r.client, q, next); err != nil {
			errs = append(errs, client.IgnoreNotFound(err))
			continue
		}
		r.throttle.RecordWrite(q.UID)
		r.writes.RecordWrite(namespace, q)
		for _, c := range warnings {
			r.events.Eventf(q, nil, corev1.EventTypeWarning, c.Reason, "Charge", "%s", c.Message)
		}
	}
	return wait, errors.Join(errs...)
}
