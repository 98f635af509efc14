// Package bundlestate is the hub's controller for ResourceBundleStates. Each is sent to its
// clusters as a Bundle with no objects.
package bundlestate

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/clustercache"
	"github.com/flotilla-fleet/flotilla/hub/internal/status"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/bundles"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/inputs"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/owners"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
)

const kind = "ResourceBundleState"

type reconciler struct {
	client  client.Client
	clock   clock.PassiveClock
	owners  *owners.Store
	bundles *bundles.Store
	retries *expectations.Retries[client.ObjectKey]
}

// Setup adds the controller to mgr.
func Setup(mgr manager.Manager, clk clock.WithDelayedExecution, bundleStore *bundles.Store, clusters *clustercache.Cache) error {
	r := &reconciler{
		client: mgr.GetClient(), clock: clk, owners: owners.NewStore(mgr, clk, bundleStore, kind, nil), bundles: bundleStore,
		retries: expectations.NewRetries[client.ObjectKey](clk),
	}
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.ResourceBundleState{}).
		WithOptions(process.TenantOptions(clk, 2, func(req reconcile.Request) string { return req.Namespace })).
		WatchesRawSource(bundleStore.Changed(kind)).
		WatchesRawSource(clusters.Changed(r.clusterChanged)).
		WatchesRawSource(inputs.NamespaceChanged(mgr, r.requestsIn)).
		Complete(r)
}

func (r *reconciler) clusterChanged(ctx context.Context, c *clustercache.Change, q clustercache.Queue) {
	if c.State || c.Labels {
		for _, req := range r.requestsIn(ctx, metav1.NamespaceAll) {
			q.Add(req)
		}
	}
}

func (r *reconciler) requestsIn(ctx context.Context, namespace string) []reconcile.Request {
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
	res, err := r.reconcile(ctx, req.NamespacedName)
	return r.retries.RequeueIfCacheStale(req.NamespacedName, res, err)
}

func (r *reconciler) reconcile(ctx context.Context, key client.ObjectKey) (reconcile.Result, error) {
	// 1. Observe the ResourceBundleState, its Bundles and the clusters.
	state := &v1alpha1.ResourceBundleState{}
	owner, err := r.owners.Observe(ctx, key, state)
	if err != nil {
		return reconcile.Result{}, err
	}
	done, err := r.owners.ReconcileLifecycle(ctx, owner)
	if done {
		return reconcile.Result{}, err
	}

	// 2. Decide which clusters get a Bundle, and write the Bundles.
	var fault *status.Fault
	if err == nil && !owner.Deleting() {
		fault, err = r.writeBundles(ctx, owner, state)
	}
	switch err = r.owners.Escalate(owner, err); {
	case expectations.IsCacheStale(err), err == nil && owner.Deleting():
		return reconcile.Result{}, err
	case err != nil:
		fault = &status.Fault{Reason: v1alpha1.ReasonHubError, Message: err.Error()}
	}

	// 3. Report.
	res, reportErr := r.report(ctx, owner, state, fault)
	return res, errors.Join(err, reportErr)
}

// writeBundles returns a Fault for an invalid spec, which no retry can fix.
func (r *reconciler) writeBundles(ctx context.Context, owner *owners.Owner, state *v1alpha1.ResourceBundleState) (*status.Fault, error) {
	namespaceLabels, err := inputs.NamespaceLabels(ctx, r.client, state.Namespace)
	if err != nil {
		return nil, err
	}
	want, invalid := desiredBundles(state, namespaceLabels, owner.Fleet.RemoteClusters)
	if invalid == nil {
		return nil, r.bundles.Write(ctx, owner.View, bundles.Diff(owner.View, want, r.clock.Now()), nil)
	}
	return &status.Fault{Reason: v1alpha1.ReasonInvalidSpec, Message: invalid.Error()}, nil
}

// report writes the status if it has changed.
func (r *reconciler) report(ctx context.Context, owner *owners.Owner, state *v1alpha1.ResourceBundleState, fault *status.Fault) (reconcile.Result, error) {
	next := status.BundleState{
		Generation: state.Generation, Fleet: owner.Fleet, Bundles: owner.Bundles, Fault: fault, Previous: state.Status.Conditions, Now: r.clock.Now(),
	}.Status()
	if equality.Semantic.DeepEqual(next, state.Status) {
		return reconcile.Result{}, nil
	}
	_, wait, err := r.owners.WriteStatus(ctx, owner, owners.StatusUpdate{Status: next, Urgent: status.Urgent(state.Status.Conditions, next.Conditions)})
	return reconcile.Result{RequeueAfter: wait}, err
}
