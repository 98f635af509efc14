// Package workload is the hub's one controller for every kind of workload. It observes the fleet,
// plans, writes Bundles and reports.
package workload

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/clustercache"
	"github.com/flotilla-fleet/flotilla/hub/internal/controller/ocm"
	"github.com/flotilla-fleet/flotilla/hub/internal/status"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/bundles"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/finalizers"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/inputs"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/revisions"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
	"github.com/flotilla-fleet/flotilla/internal/kube/statuswriter"
)

// roomPoll is how often a workload that waits for room looks again unasked. No event tells of room
// that another plan claimed and then failed to take.
const roomPoll = time.Minute

// shared is what the controllers of all kinds have in common.
type shared struct {
	client  client.Client
	events  events.EventRecorder
	bundles *bundles.Store
	history *revisions.Store
	inputs  *inputs.Reader
	clock   *clustercache.FailoverClock
	engine  *engine.Engine
	ocm     *ocm.OCM
}

type reconciler struct {
	*shared
	kind kinds.Kind
	// pace spaces out all status writes, and falls those that lower the count of ready replicas.
	pace, falls *statuswriter.Throttle
	writes      expectations.Tracker[client.ObjectKey]
	interests   *interests
}

// newObject returns the form in which the hub watches a kind. A typed informer would stall for
// good on one object that doesn't decode.
func newObject(kind kinds.Kind) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(kind.GVK())
	return u
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	return expectations.RequeueIfCacheStale(r.reconcile(ctx, req.NamespacedName))
}

func (r *reconciler) reconcile(ctx context.Context, key client.ObjectKey) (reconcile.Result, error) {
	rooms := r.interests.begin(key)
	view, err := r.bundles.Observe(ctx, v1alpha1.WorkloadReference{Kind: r.kind.Name, Namespace: key.Namespace, Name: key.Name})
	if err != nil {
		return reconcile.Result{}, err
	}
	r.engine.Release(view.Ref)
	obj := newObject(r.kind)
	switch err := r.client.Get(ctx, key, obj); {
	case apierrors.IsNotFound(err):
		r.writes.Retain(key)
		r.interests.forget(key)
		return reconcile.Result{}, r.bundles.Sweep(ctx, view)
	case err != nil:
		return reconcile.Result{}, err
	case r.writes.ShouldWait(key, obj):
		return reconcile.Result{}, expectations.ErrCacheStale
	case obj.GetDeletionTimestamp() == nil && !finalizers.HasFinalizer(obj):
		// No Bundle may exist before the finalizer does.
		if err := finalizers.Add(ctx, r.client, obj, nil); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		r.writes.RecordWrite(key, obj)
	}

	w, err := r.kind.Decode(obj)
	sum := status.Workload{
		Generation: w.GetGeneration(), Deleting: w.GetDeletionTimestamp() != nil, Plan: plan.Result{Desired: int64(w.Count())},
		View: view, Previous: w.FleetStatus(), Now: time.Now(),
	}
	defer r.reportKept(obj, keptByRemovals(view.Bundles), view.Bundles)
	var policy *plan.Policy
	switch {
	case sum.Deleting:
		var released bool
		if released, err = r.bundles.Finalize(ctx, view, obj); released {
			return reconcile.Result{}, err
		}
	case err != nil:
		err = &revision.InvalidError{Err: err}
	default:
		policy, err = r.place(ctx, w, &sum)
	}
	if errors.Is(err, expectations.ErrCacheStale) || statuswriter.IsStaleWrite(err) {
		return reconcile.Result{}, err
	}
	if sum.Fault = faultOf(err); sum.Fault.Stalls() {
		// Only an edit mends it, and that brings its own event.
		err = nil
	}
	missedRoom := r.interests.end(key, interestOf(w.FleetSpec(), policy, &sum), rooms)
	res, reportErr := r.report(ctx, obj, w, sum.Status())
	res.RequeueAfter = nextLook(&sum.Plan, res.RequeueAfter, missedRoom, time.Now())
	return res, errors.Join(err, reportErr)
}

// nextLook is the soonest of the plan's timers and a wait for the status, or 0 if there is none.
func nextLook(result *plan.Result, wait time.Duration, missedRoom bool, now time.Time) time.Duration {
	sooner := func(d time.Duration) { wait = min(cmp.Or(wait, d), d) }
	if !result.RequeueAt.IsZero() {
		sooner(max(result.RequeueAt.Sub(now), time.Millisecond))
	}
	if result.WantsCapacity {
		sooner(roomPoll)
	}
	if missedRoom {
		sooner(roomDelay)
	}
	return wait
}

func faultOf(err error) *status.Fault {
	if err == nil {
		return nil
	}
	reason := v1alpha1.ReasonHubError
	if _, ok := errors.AsType[*revision.InvalidError](err); ok {
		reason = v1alpha1.ReasonInvalidSpec
	} else if _, ok := errors.AsType[*revision.MissingError](err); ok {
		reason = v1alpha1.ReasonMissingInput
	}
	return &status.Fault{Reason: reason, Message: err.Error()}
}
