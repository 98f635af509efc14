// Package workload is the hub's one controller for every kind of workload. It observes the fleet,
// decides each cluster's share, writes the Bundles and reports the status.
package workload

import (
	"cmp"
	"context"
	"errors"
	"time"

	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/clustercache"
	"github.com/flotilla-fleet/flotilla/hub/internal/status"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/bundles"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/inputs"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/owners"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/revisions"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/workloads"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
)

// capacityPollInterval is how often a workload that waits for capacity is reconciled without an event.
// No event announces the capacity that another workload reserved and then failed to use.
const capacityPollInterval = time.Minute

// shared is what the controllers of all kinds have in common.
type shared struct {
	client        client.Client
	events        events.EventRecorder
	clock         clock.PassiveClock
	bundles       *bundles.Store
	revisions     *revisions.Store
	inputs        *inputs.Reader
	failoverClock *clustercache.FailoverClock
	engine        *engine.Engine
}

type reconciler struct {
	*shared
	kind         kinds.Kind
	owners       *owners.Store
	dependencies *dependencyTracker
	retries      *expectations.Retries[client.ObjectKey]
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	res, err := r.reconcile(ctx, req.NamespacedName)
	return r.retries.RequeueIfCacheStale(req.NamespacedName, res, err)
}

func (r *reconciler) reconcile(ctx context.Context, key client.ObjectKey) (reconcile.Result, error) {
	// 1. Observe the workload, its Bundles and the clusters.
	capacityEvents := r.dependencies.begin(key)
	obj := workloads.NewObject(r.kind)
	owner, err := r.owners.Observe(ctx, key, obj)
	if err != nil {
		return reconcile.Result{}, err
	}
	// The cache now shows the Bundles for which the last reconcile reserved capacity.
	r.engine.Release(owner.Ref)
	if owner.Gone() {
		r.dependencies.forget(key)
	} else {
		// Writes update owner.Bundles, so the deferred call sees which Bundles this reconcile has deleted.
		defer r.reportKeptObjects(obj, keptByRemovals(owner.Bundles), owner.Bundles)
	}
	// Add the finalizer, or advance a deletion.
	done, lifecycleErr := r.owners.ReconcileLifecycle(ctx, owner)
	var retireDelay time.Duration
	if owner.Gone() || owner.Deleting() {
		retireDelay = r.engine.Retire(owner.Ref, owner.Bundles, r.clock.Now())
	}
	if done {
		return reconcile.Result{RequeueAfter: retireDelay}, lifecycleErr
	}
	w, decodeErr := workloads.Decode(r.kind, obj)
	statusInput := &status.Workload{
		Ref: owner.Ref, Generation: w.GetGeneration(), Deleting: owner.Deleting(), Plan: plan.Result{Desired: int64(w.Count())},
		Fleet: owner.Fleet, Bundles: owner.Bundles, Previous: w.FleetStatus(), Now: r.clock.Now(),
	}

	// 2. Decide the revision and each cluster's share. From here on, an error is reported in the status.
	var decided *decision
	if owner.Deleting() || lifecycleErr != nil {
		// ReconcileLifecycle has requested the removals, or has failed. Only the status is left.
		err = lifecycleErr
	} else {
		decided, err = r.decide(ctx, w, decodeErr, statusInput)
	}

	// 3. Act: write the revision, the Secrets and the Bundles.
	if decided != nil {
		progress := func(unwritten int) { r.reportProgress(ctx, owner, obj, w, *statusInput, decided, unwritten) }
		if err = r.act(ctx, w, owner.View, decided, statusInput.Now, progress); err == nil {
			statusInput.Acted, err = true, decided.snapshot.Stall
		}
	}
	if err = r.owners.Escalate(owner, err); expectations.IsCacheStale(err) {
		return reconcile.Result{}, err
	}
	if err != nil {
		r.engine.ReleaseUnwritten(owner.Ref, owner.Bundles)
	}
	if statusInput.Fault = faultOf(err); statusInput.Fault.Stalls() {
		// A retry can't help. Only an edit can, and the edit triggers a reconcile.
		err = nil
	}

	// 4. Report the status, and schedule the next reconcile.
	missedCapacity := r.dependencies.end(key, dependenciesOf(w.FleetSpec(), decided, statusInput), capacityEvents)
	statusDelay, reportErr := r.report(ctx, owner, obj, w, statusInput.Status())
	return reconcile.Result{RequeueAfter: requeueAfter(statusInput, statusDelay, missedCapacity, r.clock.Now())}, errors.Join(err, reportErr)
}

// requeueAfter returns the shortest of the delays that call for another reconcile, or 0 if there is none.
func requeueAfter(w *status.Workload, statusDelay time.Duration, missedCapacity bool, now time.Time) time.Duration {
	delay := statusDelay
	atMost := func(d time.Duration) { delay = min(cmp.Or(delay, d), d) }
	for _, at := range []time.Time{w.Plan.RequeueAt, w.ChangesAt()} {
		if !at.IsZero() {
			atMost(max(at.Sub(now), time.Millisecond))
		}
	}
	if w.Plan.WantsCapacity {
		atMost(capacityPollInterval)
	}
	if missedCapacity {
		atMost(capacityDebounce)
	}
	return delay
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
