// Package cluster is the hub's controller for RemoteClusters: it gives each cluster a namespace and a
// ServiceAccount, and derives its health from its Lease.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/clustercache"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/finalizers"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// setupRetry is how often the hub retries a failed setup. It can't watch for every cause to end,
// such as another owner's namespace with the same name.
const setupRetry = 10 * time.Second

type reconciler struct {
	client        client.Client
	uncached      client.Reader
	events        events.EventRecorder
	heartbeats    heartbeatTracker
	slowRead      atomic.Pointer[slowRead]
	accounts      accountStates
	clock         clock.PassiveClock
	failoverClock *clustercache.FailoverClock
	writes        *expectations.Tracker[string]
	// retries is for whole reconciles, and setupRetries for the errors that the status shows.
	retries, setupRetries *expectations.Retries[string]
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	res, err := r.reconcile(ctx, req.Name)
	return r.retries.RequeueIfCacheStale(req.Name, res, err)
}

func (r *reconciler) reconcile(ctx context.Context, name string) (reconcile.Result, error) {
	// 1. Observe the RemoteCluster.
	rc := &v1alpha1.RemoteCluster{}
	if err := r.client.Get(ctx, client.ObjectKey{Name: name}, rc); err != nil {
		if !apierrors.IsNotFound(err) {
			return reconcile.Result{}, err
		}
		r.heartbeats.forget(name)
		r.writes.Forget(name)
		r.setupRetries.Forget(name)
		wait, err := r.cleanUp(ctx, name)
		return reconcile.Result{RequeueAfter: wait}, err
	}
	if r.writes.ShouldWait(name, rc) {
		return reconcile.Result{}, expectations.ErrCacheStale
	}

	// 2. Set the cluster up, or advance its deletion. A failure here mustn't keep the hub from judging the cluster's health.
	tokenWait, setupErr := r.setUp(ctx, rc)
	setupErr = r.setupRetries.Escalate(name, setupErr)
	if rc.DeletionTimestamp != nil && setupErr == nil || apierrors.IsConflict(setupErr) {
		// After a conflict, rc may be out of date.
		return reconcile.Result{}, setupErr
	}
	if errors.Is(setupErr, errTerminating) && !plan.ClusterOf(rc).Joined {
		r.heartbeats.forget(name)
	}

	// 3. Decide the cluster's health, and when to check it again.
	ready, recheck, err := r.readyCondition(ctx, rc)
	if err != nil {
		return reconcile.Result{}, errors.Join(setupErr, err)
	}
	if tokenWait > 0 {
		recheck = min(cmp.Or(recheck, tokenWait), tokenWait)
	}
	if setupErr != nil {
		recheck = min(cmp.Or(recheck, setupRetry), setupRetry)
	}
	if setupErr != nil && !expectations.IsCacheStale(setupErr) {
		ready = withSetupError(ready, setupErr)
		log.FromContext(ctx).Error(setupErr, "Can't set up the cluster's access")
	}
	ready.Message += refusedClaimMessage(rc)

	// 4. Report.
	return reconcile.Result{RequeueAfter: recheck}, r.report(ctx, rc, ready)
}

// setUp makes the hub's writes for a cluster, except its status. It returns how long revoked tokens may still work.
func (r *reconciler) setUp(ctx context.Context, rc *v1alpha1.RemoteCluster) (time.Duration, error) {
	if rc.DeletionTimestamp != nil {
		if err := r.revoke(ctx, rc.Name); err != nil {
			return 0, err
		}
		// The name may be registered again before any reconcile sees it unused.
		r.heartbeats.forget(rc.Name)
		return 0, finalizers.Remove(ctx, r.client, rc)
	}
	if !finalizers.HasFinalizer(rc) || rc.Labels[v1alpha1.LabelCluster] != rc.Name {
		if err := finalizers.Add(ctx, r.client, rc, map[string]string{v1alpha1.LabelCluster: rc.Name}); err != nil {
			return 0, err
		}
		r.writes.RecordWrite(rc.Name, rc)
	}
	// Fill in the parts of the spec that the hub owns.
	if err := r.pinClusterID(ctx, rc); err != nil {
		return 0, err
	}
	if err := r.stampTaints(ctx, rc); err != nil {
		return 0, err
	}
	return r.provision(ctx, rc)
}

// withSetupError keeps the status of a cluster that has joined, because the cluster may still run pods.
func withSetupError(ready metav1.Condition, err error) metav1.Condition {
	message := text.Line(err.Error(), v1alpha1.MaxMessageLength)
	if ready.Status == metav1.ConditionTrue {
		message = ready.Message + " But the hub has an error: " + message
	}
	if ready.Message = message; ready.Reason == v1alpha1.ReasonNeverJoined {
		ready.Reason = v1alpha1.ReasonSetupFailed
	}
	return ready
}

// stampTaints sets timeAdded on each new taint, from which tolerationSeconds counts.
func (r *reconciler) stampTaints(ctx context.Context, rc *v1alpha1.RemoteCluster) error {
	before := rc.DeepCopy()
	for i := range rc.Spec.Taints {
		if taint := &rc.Spec.Taints[i]; taint.TimeAdded.IsZero() {
			taint.TimeAdded = metav1.NewTime(r.clock.Now())
		}
	}
	if slices.Equal(before.Spec.Taints, rc.Spec.Taints) {
		return nil
	}
	if err := r.client.Patch(ctx, rc, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("stamping taints: %w", err)
	}
	r.writes.RecordWrite(rc.Name, rc)
	return nil
}

// report writes the hub's part of the status.
func (r *reconciler) report(ctx context.Context, rc *v1alpha1.RemoteCluster, ready metav1.Condition) error {
	before := rc.DeepCopy()
	ready.ObservedGeneration, ready.LastTransitionTime = rc.Generation, metav1.NewTime(r.clock.Now())
	rc.Status.ObservedGeneration = rc.Generation
	meta.SetStatusCondition(&rc.Status.Conditions, ready)

	var bundles v1alpha1.BundleList
	if cluster := plan.ClusterOf(rc); !cluster.Live || cluster.Drained() {
		if err := r.client.List(ctx, &bundles, client.InNamespace(names.ClusterNamespace(rc.Name)), client.UnsafeDisableDeepCopy); err != nil {
			return err
		}
	}
	for _, c := range maintenanceConditions(rc, bundles.Items, r.clock.Now()) {
		meta.SetStatusCondition(&rc.Status.Conditions, c)
	}
	var pending []v1alpha1.WorkloadReference
	if ready.Status != metav1.ConditionTrue {
		pending = pendingRemovals(bundles.Items)
	}
	rc.Status.PendingRemovals = pending[:min(len(pending), v1alpha1.MaxListedWorkloads)]
	rc.Status.PendingRemovalCount = int32(len(pending)) //nolint:gosec // A count of cached objects.
	if equality.Semantic.DeepEqual(before.Status, rc.Status) {
		return nil
	}
	if err := r.client.Status().Patch(ctx, rc, client.MergeFrom(before)); err != nil {
		return client.IgnoreNotFound(err)
	}
	r.writes.RecordWrite(rc.Name, rc)

	for _, e := range eventsFor(before, rc) {
		r.events.Eventf(rc, nil, e.severity, e.reason, e.action, "%s", e.note)
	}
	if plan.ClusterOf(before).Live != plan.ClusterOf(rc).Live {
		log.FromContext(ctx).Info("Health changed", "reason", ready.Reason)
	}
	return nil
}

func pendingRemovals(bundles []v1alpha1.Bundle) []v1alpha1.WorkloadReference {
	var pending []v1alpha1.WorkloadReference
	for i := range bundles {
		if b := &bundles[i]; b.Spec.Remove && !protocol.Removed(b) {
			pending = append(pending, b.Spec.Workload)
		}
	}
	slices.SortFunc(pending, func(a, b v1alpha1.WorkloadReference) int { return cmp.Compare(a.String(), b.String()) })
	return pending
}
