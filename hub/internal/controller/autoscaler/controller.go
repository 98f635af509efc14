// Package autoscaler is the hub's controller for FleetAutoscalers. It evaluates each one on a timer, from the
// cache alone, and writes the target's scale subresource when the number of replicas should change.
package autoscaler

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/status"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/autoscalers"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/bundles"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/workloads"
	"github.com/flotilla-fleet/flotilla/internal/engine/autoscale"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/kube/statuswriter"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

type reconciler struct {
	client  client.Client
	events  events.EventRecorder
	clock   clock.PassiveClock
	bundles *bundles.Store
	reports *autoscalers.Reports
	states  states
	brake   brake
	// statusWrites and scaleWrites are both keyed by the autoscaler.
	statusWrites, scaleWrites *expectations.Tracker[client.ObjectKey]
	// retries is for whole reconciles, and scaleRetries for the errors that the status shows.
	retries, scaleRetries *expectations.Retries[client.ObjectKey]
}

// Setup adds the controller to mgr. The cache must have the indexes and transforms of package autoscalers.
func Setup(ctx context.Context, mgr manager.Manager, clk clock.WithDelayedExecution, bundleStore *bundles.Store) error {
	reports, err := autoscalers.WatchReports(ctx, mgr.GetCache(), clk)
	if err != nil {
		return err
	}
	r := &reconciler{
		client: mgr.GetClient(), events: mgr.GetEventRecorder(names.Hub), clock: clk, bundles: bundleStore, reports: reports,
		states:       states{byKey: map[client.ObjectKey]*state{}},
		statusWrites: expectations.NewTracker[client.ObjectKey](clk), scaleWrites: expectations.NewTracker[client.ObjectKey](clk),
		retries: expectations.NewRetries[client.ObjectKey](clk), scaleRetries: expectations.NewRetries[client.ObjectKey](clk),
	}
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.FleetAutoscaler{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WithOptions(process.TenantOptions(clk, 4, func(req reconcile.Request) string { return req.Namespace })).
		Complete(r)
}

// Reconcile returns no error, because the back-off after one would outgrow the interval.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	key, a := req.NamespacedName, &v1alpha1.FleetAutoscaler{}
	err := r.client.Get(ctx, key, a)
	if apierrors.IsNotFound(err) || a.DeletionTimestamp != nil {
		r.states.forget(key)
		r.statusWrites.Forget(key)
		r.scaleWrites.Forget(key)
		r.retries.Forget(key)
		r.scaleRetries.Forget(key)
		return reconcile.Result{}, nil
	}
	if err == nil {
		err = r.evaluate(ctx, key, a)
	}
	next := reconcile.Result{RequeueAfter: autoscale.Interval}
	res, err := r.retries.RequeueIfCacheStale(key, next, err)
	if err != nil {
		log.FromContext(ctx).Error(err, "Can't autoscale")
		return next, nil
	}
	return res, nil
}

func (r *reconciler) evaluate(ctx context.Context, key client.ObjectKey, a *v1alpha1.FleetAutoscaler) error {
	// 1. Observe the target, its shares and their usage.
	if r.statusWrites.ShouldWait(key, a) {
		return expectations.ErrCacheStale
	}
	now := r.clock.Now()
	s := r.states.of(a, now)
	in, err := r.observe(ctx, a, s)
	if err != nil {
		return err
	}

	// 2. Decide.
	in.History, in.Now = s.history, now
	recommended := autoscale.Recommend(in)
	s.history = recommended.History

	// 3. Act.
	if recommended.Desired != recommended.Current {
		err = r.scale(ctx, a, s, &recommended, now)
	}
	if err = r.scaleRetries.Escalate(key, err); expectations.IsCacheStale(err) {
		return err
	}

	// 4. Report. A hub that has just started keeps its predecessor's status until the reports arrive.
	starting := recommended.AwaitsReports && now.Before(s.since.Add(autoscale.StaleAfter))
	if starting && a.Status.ObservedGeneration == a.Generation && recommended.Desired == recommended.Current {
		return nil
	}
	return errors.Join(err, r.report(ctx, a, s, status.Autoscaler(a, &recommended, err, now), now))
}

// scale writes the recommendation, unless the target has changed since it was read.
func (r *reconciler) scale(ctx context.Context, a *v1alpha1.FleetAutoscaler, s *state, to *autoscale.Recommendation, now time.Time) error {
	obj := workloads.NewObject(s.kind)
	obj.SetNamespace(s.ref.Namespace)
	obj.SetName(s.ref.Name)
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"replicas":%d}}`, s.targetVersion, to.Desired)
	if err := r.client.SubResource("scale").Patch(ctx, obj, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return fmt.Errorf("scaling %s to %d: %w", s.ref, to.Desired, err)
	}
	r.scaleWrites.RecordWrite(client.ObjectKeyFromObject(a), obj)
	s.history = s.history.Scaled(to.Current, to.Desired, now)
	log.FromContext(ctx).Info("Scaled", "target", s.ref.String(), "from", to.Current, "to", to.Desired, "why", to.Why)
	// The recorder merges events that differ only in their notes. The related object's version tells them apart.
	r.events.Eventf(a, obj, corev1.EventTypeNormal, v1alpha1.ReasonSuccessfulRescale, "Scale", "Scaled from %d to %d: %s.", to.Current, to.Desired, to.Why)
	return nil
}

func (r *reconciler) report(ctx context.Context, a *v1alpha1.FleetAutoscaler, s *state, next v1alpha1.FleetAutoscalerStatus, now time.Time) error {
	if !status.AutoscalerDue(&a.Status, &next, now.Sub(s.reported)) {
		return nil
	}
	if err := statuswriter.Replace(ctx, r.client, a, next); err != nil {
		return client.IgnoreNotFound(err)
	}
	r.statusWrites.RecordWrite(client.ObjectKeyFromObject(a), a)
	s.reported = now

	was, is := meta.FindStatusCondition(a.Status.Conditions, v1alpha1.ConditionReady), meta.FindStatusCondition(next.Conditions, v1alpha1.ConditionReady)
	// Every new autoscaler waits for its first report.
	expected := was == nil && is.Reason == v1alpha1.ReasonFailedGetResourceMetric
	if is.Status == metav1.ConditionFalse && !expected && (was == nil || was.Reason != is.Reason) {
		r.events.Eventf(a, nil, corev1.EventTypeWarning, is.Reason, "Evaluate", "%s", is.Message)
	}
	return nil
}
