// Package bundlestate is the hub's controller for ResourceBundleStates. Each travels to its
// clusters as a Bundle with no objects.
package bundlestate

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilclock "k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/clustercache"
	"github.com/flotilla-fleet/flotilla/hub/internal/status"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/bundles"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/finalizers"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/inputs"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/kube/statuswriter"
)

const kind = "ResourceBundleState"

type reconciler struct {
	client client.Client
	store  *bundles.Store
	pace   *statuswriter.Throttle
	writes expectations.Tracker[client.ObjectKey]
}

// Setup adds the controller to mgr.
func Setup(mgr manager.Manager, store *bundles.Store, clusters *clustercache.Cache) error {
	r := &reconciler{client: mgr.GetClient(), store: store, pace: statuswriter.NewThrottle(utilclock.RealClock{}, time.Second)}
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.ResourceBundleState{}).
		WithOptions(process.TenantOptions(utilclock.RealClock{}, 2, func(req reconcile.Request) string { return req.Namespace })).
		WatchesRawSource(bundles.Changed(mgr, kind)).
		WatchesRawSource(clusters.Changed(r.fleetChanged)).
		WatchesRawSource(inputs.NamespaceChanged(mgr, r.in)).
		Complete(r)
}

func (r *reconciler) fleetChanged(ctx context.Context, c *clustercache.Change, q clustercache.Queue) {
	if c.State || c.Labels {
		for _, req := range r.in(ctx, metav1.NamespaceAll) {
			q.Add(req)
		}
	}
}

func (r *reconciler) in(ctx context.Context, namespace string) []reconcile.Request {
	var list v1alpha1.ResourceBundleStateList
	if err := r.client.List(ctx, &list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
		log.FromContext(ctx).Error(err, "Can't list ResourceBundleStates")
	}
	requests := make([]reconcile.Request, len(list.Items))
	for i := range list.Items {
		requests[i].NamespacedName = client.ObjectKeyFromObject(&list.Items[i])
	}
	return requests
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	return expectations.RequeueIfCacheStale(r.reconcile(ctx, req.NamespacedName))
}

func (r *reconciler) reconcile(ctx context.Context, key client.ObjectKey) (reconcile.Result, error) {
	view, err := r.store.Observe(ctx, v1alpha1.WorkloadReference{Kind: kind, Namespace: key.Namespace, Name: key.Name})
	if err != nil {
		return reconcile.Result{}, err
	}
	state := &v1alpha1.ResourceBundleState{}
	switch err := r.client.Get(ctx, key, state); {
	case apierrors.IsNotFound(err):
		r.writes.Retain(key)
		return reconcile.Result{}, r.store.Sweep(ctx, view)
	case err != nil:
		return reconcile.Result{}, err
	case r.writes.ShouldWait(key, state):
		return reconcile.Result{}, expectations.ErrCacheStale
	case state.DeletionTimestamp != nil:
		_, err := r.store.Finalize(ctx, view, state)
		return reconcile.Result{}, err
	case !finalizers.HasFinalizer(state):
		if err := finalizers.Add(ctx, r.client, state, nil); err != nil {
			return reconcile.Result{}, err
		}
		r.writes.RecordWrite(key, state)
	}

	namespaceLabels, err := inputs.NamespaceLabels(ctx, r.client, key.Namespace)
	if err != nil {
		return reconcile.Result{}, err
	}
	var fault *status.Fault
	var writeErr error
	if want, err := orders(state, namespaceLabels, view.Fleet.RemoteClusters); err != nil {
		fault = &status.Fault{Reason: v1alpha1.ReasonInvalidSpec, Message: err.Error()}
	} else if writeErr = r.store.Write(ctx, view, bundles.Diff(view.Ref, view.Bundles, want, time.Now())); statuswriter.IsStaleWrite(writeErr) {
		return reconcile.Result{}, writeErr
	} else if writeErr != nil {
		fault = &status.Fault{Reason: v1alpha1.ReasonHubError, Message: writeErr.Error()}
	}
	res, err := r.report(ctx, state, view, fault)
	return res, errors.Join(writeErr, err)
}

func (r *reconciler) report(ctx context.Context, state *v1alpha1.ResourceBundleState, view *bundles.View, fault *status.Fault) (reconcile.Result, error) {
	next := status.BundleState{
		Generation: state.Generation, View: view, Fault: fault, Previous: state.Status.Conditions, Now: time.Now(),
	}.Status()
	if equality.Semantic.DeepEqual(next, state.Status) {
		return reconcile.Result{}, nil
	}
	if wait := r.pace.Delay(state.UID); wait > 0 && !status.Urgent(state.Status.Conditions, next.Conditions) {
		return reconcile.Result{RequeueAfter: wait}, nil
	}
	if err := statuswriter.Replace(ctx, r.client, state, next); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	r.pace.RecordWrite(state.UID)
	r.writes.RecordWrite(client.ObjectKeyFromObject(state), state)
	return reconcile.Result{}, nil
}
