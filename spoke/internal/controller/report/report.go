package report

import (
	"cmp"
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
	"github.com/flotilla-fleet/flotilla/internal/kube/statuswriter"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/spoke/internal/health"
	"github.com/flotilla-fleet/flotilla/spoke/internal/provider"
)

// refusalRetryInterval is how often to retry a status that the hub rejects. No event says when the hub would accept it.
const refusalRetryInterval = time.Minute

// clusterReconciler reports on the Bundles of one connection to the hub.
type clusterReconciler struct {
	hub    *provider.Hub
	spoke  *provider.Spoke
	clock  clock.PassiveClock
	writes *expectations.Tracker[string]

	mu     sync.Mutex
	timers map[string]*timers
	// nodes has the nodes of each Bundle's unready pods.
	nodes map[string]sets.Set[string]
}

// timers are the timers of one Bundle. Only that Bundle's reconcile uses them.
type timers struct {
	version protocol.BundleVersion
	// firstSeen is when that version was first seen. changedAt is when an unwritten change to the status was first computed.
	firstSeen, changedAt time.Time
	// waitingSince is the last health.Timers.WaitingSince.
	waitingSince time.Time
	// queueMoved is when the count of applied specs was last seen to change, to othersApplied.
	queueMoved    time.Time
	othersApplied uint64
}

func (r *clusterReconciler) reconcile(ctx context.Context, name string) (reconcile.Result, error) {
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
	t, now := r.timersOf(b), r.clock.Now()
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
		// A status that is rejected for its content mustn't stop the cluster's heartbeat.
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
		// Stop the heartbeat, or the hub would keep trusting the previous status.
		r.hub.Backlog.Add(b.Name)
		return false, err
	}
}

// withoutDetails leaves out all text that came from the spoke.
func withoutDetails(state *v1alpha1.BundleStatus) v1alpha1.BundleStatus {
	reduced := *state
	reduced.Resources, reduced.PodStatuses, reduced.ServiceStatuses, reduced.KeptObjects, reduced.AddedFields = nil, nil, nil, nil, nil
	reduced.Problems = []v1alpha1.Problem{{Reason: v1alpha1.ProblemReportRefused, Count: 1, Message: "The hub refuses the details of this report. See the agent's log."}}
	return reduced
}

func (r *clusterReconciler) timersOf(b *v1alpha1.Bundle) *timers {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timers[b.Name] == nil {
		r.timers[b.Name] = &timers{waitingSince: health.ResumeWaiting(&b.Status, r.clock.Now())}
	}
	return r.timers[b.Name]
}

func (r *clusterReconciler) forget(name string) {
	r.writes.Forget(name)
	r.hub.Backlog.Done(name)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.timers, name)
	delete(r.nodes, name)
}
