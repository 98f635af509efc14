// Package report writes each Bundle's status at the hub.
package report

import (
	"cmp"
	"context"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
	"github.com/flotilla-fleet/flotilla/internal/kube/statuswriter"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/connection"
)

// refusalRetry is how often a refused report is offered again, since no event tells that the refusal has ended.
const refusalRetry = time.Minute

type worker struct {
	hub    *connection.Hub
	spoke  *connection.Spoke
	writes expectations.Tracker[string]

	mu     sync.Mutex
	timers map[string]*timers
}

// timers are one Bundle's. Only its reconcile uses them.
type timers struct {
	order protocol.BundleVersion
	// ordered is when that order was first seen, and stale since when news has waited.
	ordered, stale time.Time
}

// NewWorker serves one spoke's connection to the hub.
func NewWorker(hub *connection.Hub) connection.Worker {
	return &worker{hub: hub, spoke: hub.Spoke, timers: map[string]*timers{}}
}

func (w *worker) Triggers() []connection.Trigger {
	triggers := []connection.Trigger{
		w.hub.On(&v1alpha1.Bundle{}, connection.Itself, nil),
		connection.OnOutcome(&w.hub.Refusals),
		connection.OnOutcome(&w.spoke.Outcomes),
		w.spoke.On(&v1alpha1.AppliedBundle{}, connection.Itself, nil),
		w.spoke.On(&corev1.Pod{}, w.spoke.Observers, connection.Unchanged[corev1.Pod]),
		w.spoke.On(&corev1.Service{}, w.spoke.Observers, nil),
		w.spoke.On(&appsv1.StatefulSet{}, connection.Owner, nil),
		w.spoke.On(&appsv1.Deployment{}, func(ctx context.Context, d client.Object) []string {
			return append(connection.Owner(ctx, d), w.spoke.Delegators(ctx, d)...)
		}, connection.Unchanged[appsv1.Deployment]),
		w.spoke.On(&corev1.Event{}, w.warned, nil),
		w.spoke.OnCarried(true),
		w.spoke.OnWatchHealth(),
	}
	if version := w.spoke.PoolVersion; version != "" {
		triggers = append(triggers, w.spoke.On(cache.PoolKind(version).New(), connection.Owner, nil))
	}
	return triggers
}

func (w *worker) Reconcile(ctx context.Context, name string) (reconcile.Result, error) {
	b, err := w.hub.Bundle(ctx, name)
	if err != nil {
		return reconcile.Result{}, err
	}
	if b == nil {
		w.forget(name)
		return reconcile.Result{}, nil
	}
	if w.writes.ShouldWait(name, b) {
		return reconcile.Result{RequeueAfter: expectations.CacheSyncTimeout}, nil
	}
	t, now := w.timersOf(name), time.Now()
	next, again, err := w.state(ctx, b, t, now)
	if next == nil {
		return reconcile.Result{RequeueAfter: again}, err
	}

	if !equality.Semantic.DeepEqual(*next, b.Status) {
		if t.stale.IsZero() {
			t.stale = now
		}
		if wait := t.stale.Add(delay(b, next)).Sub(now); wait > 0 && !w.hub.Backlog.Has(name) {
			return reconcile.Result{RequeueAfter: wait}, nil
		}
		refused, err := w.write(ctx, b, next)
		if err != nil {
			return reconcile.Result{}, err
		}
		if refused {
			again = min(cmp.Or(again, refusalRetry), refusalRetry)
		}
	}
	t.stale = time.Time{}
	w.hub.Backlog.Done(name)
	return reconcile.Result{RequeueAfter: again}, nil
}

func (w *worker) write(ctx context.Context, b *v1alpha1.Bundle, next *v1alpha1.BundleStatus) (refused bool, err error) {
	written := &v1alpha1.Bundle{}
	written.Namespace, written.Name, written.UID = b.Namespace, b.Name, b.UID
	err = statuswriter.Replace(ctx, w.hub.GetClient(), written, next)
	if refused = apierrors.IsInvalid(err) || apierrors.IsForbidden(err); refused {
		// One report that is refused for what it says mustn't silence the cluster.
		log.FromContext(ctx).Error(err, "The hub refuses a report")
		bare := bareOf(next)
		if equality.Semantic.DeepEqual(bare, b.Status) {
			return true, nil
		}
		err = statuswriter.Replace(ctx, w.hub.GetClient(), written, bare)
	}
	switch {
	case err == nil:
		w.writes.RecordWrite(b.Name, written)
		return refused, nil
	case apierrors.IsNotFound(err):
		return false, nil
	default:
		// The hub would go on believing the last report.
		w.hub.Backlog.Add(b.Name)
		return false, err
	}
}

// bareOf leaves out all text that came from the spoke.
func bareOf(state *v1alpha1.BundleStatus) v1alpha1.BundleStatus {
	bare := *state
	bare.Resources, bare.PodStatuses, bare.ServiceStatuses, bare.KeptObjects = nil, nil, nil, nil
	bare.Problems = []v1alpha1.Problem{{Reason: v1alpha1.ProblemReportRefused, Count: 1, Message: "The hub refuses the details of this report. See the agent's log."}}
	return bare
}

func (w *worker) timersOf(name string) *timers {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timers[name] == nil {
		w.timers[name] = &timers{}
	}
	return w.timers[name]
}

func (w *worker) forget(name string) {
	w.writes.Retain(name)
	w.hub.Backlog.Done(name)
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.timers, name)
}
