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

// refusalRetryInterval is how often a refused report is offered again, since no event tells that the refusal has ended.
const refusalRetryInterval = time.Minute

type clusterReconciler struct {
	hub    *connection.Hub
	spoke  *connection.Spoke
	writes expectations.Tracker[string]

	mu     sync.Mutex
	timers map[string]*timers
}

// timers are one Bundle's. Only its reconcile uses them.
type timers struct {
	version protocol.BundleVersion
	// firstSeen is when that order was first seen, and stale since when news has waited.
	firstSeen, changedAt time.Time
}

// NewWorker serves one spoke's connection to the hub.
func NewWorker(hub *connection.Hub) connection.Worker {
	return &clusterReconciler{hub: hub, spoke: hub.Spoke, timers: map[string]*timers{}}
}

func (r *clusterReconciler) Triggers() []connection.Trigger {
	triggers := []connection.Trigger{
		r.hub.On(&v1alpha1.Bundle{}, connection.Itself, nil),
		connection.OnOutcome(&r.hub.SyncFailures),
		connection.OnOutcome(&r.spoke.Outcomes),
		r.spoke.On(&v1alpha1.AppliedBundle{}, connection.Itself, nil),
		r.spoke.On(&corev1.Pod{}, r.spoke.BundlesObserving, connection.Unchanged[corev1.Pod]),
		r.spoke.On(&corev1.Service{}, r.spoke.BundlesObserving, nil),
		r.spoke.On(&appsv1.StatefulSet{}, connection.Owner, nil),
		r.spoke.On(&appsv1.Deployment{}, func(ctx context.Context, d client.Object) []string {
			return append(connection.Owner(ctx, d), r.spoke.BundlesDelegating(ctx, d)...)
		}, connection.Unchanged[appsv1.Deployment]),
		r.spoke.On(&corev1.Event{}, r.bundlesOfEvent, nil),
		r.spoke.OnCarried(true),
		r.spoke.OnWatchHealth(),
	}
	if version := r.spoke.PoolVersion; version != "" {
		triggers = append(triggers, r.spoke.On(cache.PoolKind(version).New(), connection.Owner, nil))
	}
	return triggers
}

func (r *clusterReconciler) Reconcile(ctx context.Context, name string) (reconcile.Result, error) {
	b, err := r.hub.Bundle(ctx, name)
	if err != nil {
		return reconcile.Result{}, err
	}
	if b == nil {
		r.forget(name)
		return reconcile.Result{}, nil
	}
	if r.writes.ShouldWait(name, b) {
		return reconcile.Result{RequeueAfter: expectations.CacheSyncTimeout}, nil
	}
	t, now := r.timersOf(name), time.Now()
	next, requeueAfter, err := r.nextStatus(ctx, b, t, now)
	if next == nil {
		return reconcile.Result{RequeueAfter: requeueAfter}, err
	}

	if !equality.Semantic.DeepEqual(*next, b.Status) {
		if t.changedAt.IsZero() {
			t.changedAt = now
		}
		if wait := t.changedAt.Add(writeDelay(b, next)).Sub(now); wait > 0 && !r.hub.Backlog.Has(name) {
			return reconcile.Result{RequeueAfter: wait}, nil
		}
		refused, err := r.write(ctx, b, next)
		if err != nil {
			return reconcile.Result{}, err
		}
		if refused {
			requeueAfter = min(cmp.Or(requeueAfter, refusalRetryInterval), refusalRetryInterval)
		}
	}
	t.changedAt = time.Time{}
	r.hub.Backlog.Done(name)
	return reconcile.Result{RequeueAfter: requeueAfter}, nil
}

func (r *clusterReconciler) write(ctx context.Context, b *v1alpha1.Bundle, next *v1alpha1.BundleStatus) (refused bool, err error) {
	written := &v1alpha1.Bundle{}
	written.Namespace, written.Name, written.UID = b.Namespace, b.Name, b.UID
	err = statuswriter.Replace(ctx, r.hub.GetClient(), written, next)
	if refused = apierrors.IsInvalid(err) || apierrors.IsForbidden(err); refused {
		// One report that is refused for what it says mustn't silence the cluster.
		log.FromContext(ctx).Error(err, "The hub refuses a report")
		reduced := withoutDetails(next)
		if equality.Semantic.DeepEqual(reduced, b.Status) {
			return true, nil
		}
		err = statuswriter.Replace(ctx, r.hub.GetClient(), written, reduced)
	}
	switch {
	case err == nil:
		r.writes.RecordWrite(b.Name, written)
		return refused, nil
	case apierrors.IsNotFound(err):
		return false, nil
	default:
		// The hub would go on believing the last report.
		r.hub.Backlog.Add(b.Name)
		return false, err
	}
}

// withoutDetails leaves out all text that came from the spoke.
func withoutDetails(state *v1alpha1.BundleStatus) v1alpha1.BundleStatus {
	reduced := *state
	reduced.Resources, reduced.PodStatuses, reduced.ServiceStatuses, reduced.KeptObjects = nil, nil, nil, nil
	reduced.Problems = []v1alpha1.Problem{{Reason: v1alpha1.ProblemReportRefused, Count: 1, Message: "The hub refuses the details of this report. See the agent's log."}}
	return reduced
}

func (r *clusterReconciler) timersOf(name string) *timers {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timers[name] == nil {
		r.timers[name] = &timers{}
	}
	return r.timers[name]
}

func (r *clusterReconciler) forget(name string) {
	r.writes.Retain(name)
	r.hub.Backlog.Done(name)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.timers, name)
}
