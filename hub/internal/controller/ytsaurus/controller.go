// Package ytsaurus is the hub's controller for RemoteYtsaurus objects: it reports which RemoteExecNodes
// use each, and blocks its deletion while any do.
package ytsaurus

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/finalizers"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/workloads"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/kube/statuswriter"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

type reconciler struct {
	client client.Client
	nodes  kinds.Kind
	clock  clock.PassiveClock
	writes *expectations.Tracker[client.ObjectKey]
	// retries is for whole reconciles, and finalizerRetries for the errors that the status shows.
	retries, finalizerRetries *expectations.Retries[client.ObjectKey]
}

// Setup adds the controller to mgr. The cache must have the indexes of package workloads.
func Setup(mgr manager.Manager, clk clock.WithDelayedExecution) error {
	kind, ok := kinds.Named("RemoteExecNodes")
	if !ok {
		return errors.New("no kind RemoteExecNodes")
	}
	r := &reconciler{
		client: mgr.GetClient(), nodes: kind, clock: clk, writes: expectations.NewTracker[client.ObjectKey](clk),
		retries: expectations.NewRetries[client.ObjectKey](clk), finalizerRetries: expectations.NewRetries[client.ObjectKey](clk),
	}
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.RemoteYtsaurus{}).
		WithOptions(process.FIFOOptions(clk, 2)).
		Watches(workloads.NewObject(kind), handler.EnqueueRequestsFromMapFunc(r.referencedBy), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Complete(r)
}

func (r *reconciler) referencedBy(_ context.Context, obj client.Object) []reconcile.Request {
	u, ok := obj.(*unstructured.Unstructured)
	if !ok {
		return nil
	}
	// After an error, the fields that did decode still name their inputs.
	w, _ := workloads.Decode(r.nodes, u)
	var requests []reconcile.Request
	for _, name := range r.nodes.InputNames(w).Ytsaurus {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Namespace: u.GetNamespace(), Name: name}})
	}
	return requests
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	return r.retries.RequeueIfCacheStale(req.NamespacedName, reconcile.Result{}, client.IgnoreNotFound(r.reconcile(ctx, req.NamespacedName)))
}

func (r *reconciler) reconcile(ctx context.Context, key client.ObjectKey) error {
	// 1. Observe the RemoteYtsaurus and its users.
	y := &v1alpha1.RemoteYtsaurus{}
	if err := r.client.Get(ctx, key, y); err != nil {
		if apierrors.IsNotFound(err) {
			r.writes.Forget(key)
			r.finalizerRetries.Forget(key)
		}
		return err
	}
	if r.writes.ShouldWait(key, y) {
		return expectations.ErrCacheStale
	}
	nodes, err := workloads.List(ctx, r.client, r.nodes, workloads.ReferringTo(workloads.RemoteYtsaurus, key))
	if err != nil {
		return err
	}
	users := make([]string, len(nodes))
	for i := range nodes {
		users[i] = nodes[i].GetName()
	}
	slices.Sort(users)

	// 2. Keep the finalizer until the last user is gone.
	switch deleting := y.DeletionTimestamp != nil; {
	case deleting && len(users) == 0:
		if err = finalizers.Remove(ctx, r.client, y); err == nil {
			return nil
		}
	case !deleting && !finalizers.HasFinalizer(y):
		if err = finalizers.Add(ctx, r.client, y, nil); err == nil {
			r.writes.RecordWrite(key, y)
		}
	}
	finalizerErr := r.finalizerRetries.Escalate(key, err)
	if expectations.IsCacheStale(finalizerErr) {
		return finalizerErr
	}

	// 3. Report.
	if next := statusOf(y, users, finalizerErr, r.clock.Now()); !equality.Semantic.DeepEqual(next, y.Status) {
		if err := statuswriter.Replace(ctx, r.client, y, next); err != nil {
			return errors.Join(finalizerErr, err)
		}
		r.writes.RecordWrite(key, y)
	}
	return finalizerErr
}

func statusOf(y *v1alpha1.RemoteYtsaurus, users []string, hubErr error, now time.Time) v1alpha1.RemoteYtsaurusStatus {
	s := v1alpha1.RemoteYtsaurusStatus{
		ObservedGeneration: y.Generation, InUse: len(users) > 0,
		UsedBy: users[:min(len(users), v1alpha1.MaxListedWorkloads)], Conditions: slices.Clone(y.Status.Conditions),
	}
	ready := metav1.Condition{
		Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonReady, ObservedGeneration: y.Generation,
		LastTransitionTime: metav1.NewTime(now), Message: "Exec nodes may name it. The hub doesn't contact its masters.",
	}
	if y.DeletionTimestamp != nil {
		ready.Status, ready.Reason = metav1.ConditionFalse, v1alpha1.ReasonRemoving
		ready.Message = "Its deletion waits until no RemoteExecNodes names it: " + text.List(users) + "."
	}
	if hubErr != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, v1alpha1.ReasonHubError, text.Line(hubErr.Error(), v1alpha1.MaxMessageLength)
	}
	meta.SetStatusCondition(&s.Conditions, ready)
	return s
}
