package sync

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
	"github.com/flotilla-fleet/flotilla/internal/kube/secrets"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/health/outcome"
	"github.com/flotilla-fleet/flotilla/spoke/internal/provider"
)

// clusterReconciler syncs the Bundles of one connection to the hub.
type clusterReconciler struct {
	hub     *provider.Hub
	spoke   *provider.Spoke
	writes  *expectations.Tracker[string]
	retries *expectations.Retries[string]
}

func (r *clusterReconciler) reconcile(ctx context.Context, name string) (reconcile.Result, error) {
	b, err := r.hub.Bundle(ctx, name)
	if err != nil {
		return reconcile.Result{}, err
	}
	applied, err := r.spoke.GetAppliedBundle(ctx, name)
	if err != nil {
		return reconcile.Result{}, err
	}
	var seen []client.Object
	if applied != nil {
		seen = append(seen, applied)
	}
	if r.writes.ShouldWait(name, seen...) {
		return reconcile.Result{RequeueAfter: expectations.CacheSyncTimeout}, nil
	}
	if b == nil {
		r.retries.Forget(name)
		r.hub.SyncFailures.Forget(name)
		return reconcile.Result{}, r.cleanUp(ctx, name, applied)
	}

	if err = r.retries.Escalate(name, r.syncBundle(ctx, b, applied)); err == nil {
		r.hub.SyncFailures.Forget(name)
	} else if errors.Is(err, errStillNeeded) {
		r.hub.SyncFailures.Set(name, outcome.Outcome{Version: protocol.VersionOfBundle(b), Problems: []v1alpha1.Problem{
			{Reason: v1alpha1.ProblemRemovalBlocked, Count: 1, Message: "The workload stays for now: " + err.Error() + "."},
		}})
		return reconcile.Result{RequeueAfter: time.Second}, nil
	} else if !expectations.IsCacheStale(err) {
		r.hub.SyncFailures.Set(name, outcome.Outcome{Version: protocol.VersionOfBundle(b), Problems: []v1alpha1.Problem{
			{Reason: v1alpha1.ProblemApplyFailed, Count: 1, Message: err.Error()},
		}})
	}
	return reconcile.Result{}, err
}

func (r *clusterReconciler) syncBundle(ctx context.Context, b *v1alpha1.Bundle, applied *v1alpha1.AppliedBundle) error {
	relation := protocol.Compare(b, applied)
	if relation == protocol.Diverged || protocol.TooNew(&b.Spec, r.spoke.Protocol) {
		return nil
	}
	if err := r.copySecrets(ctx, b); err != nil {
		return err
	}
	if relation == protocol.Newer {
		return r.accept(ctx, b, applied)
	}
	return r.pruneSecretCopies(ctx, b.Name, b.Spec.Secrets)
}

func (r *clusterReconciler) accept(ctx context.Context, b *v1alpha1.Bundle, applied *v1alpha1.AppliedBundle) error {
	if b.Spec.Remove {
		if err := r.checkRemoveLast(ctx, b, applied); err != nil {
			return err
		}
		// Read again with no cache, because the hub may have withdrawn the removal.
		var fresh v1alpha1.Bundle
		if err := r.hub.GetAPIReader().Get(ctx, client.ObjectKeyFromObject(b), &fresh); err != nil {
			return client.IgnoreNotFound(err)
		}
		if protocol.VersionOfBundle(&fresh) != protocol.VersionOfBundle(b) {
			return nil
		}
	}
	next := &v1alpha1.AppliedBundle{
		ObjectMeta: metav1.ObjectMeta{Namespace: names.AgentNamespace, Name: b.Name, Labels: names.WorkloadLabels(b.Spec.Workload)},
		Spec:       v1alpha1.AppliedBundleSpec{Source: protocol.VersionOfBundle(b).Source, BundleSpec: b.Spec},
	}
	if applied != nil {
		next.UID, next.ResourceVersion = applied.UID, applied.ResourceVersion
	}
	if err := r.spoke.Cache.Wire.PutAppliedBundle(ctx, next); err != nil {
		return fmt.Errorf("storing the Bundle on the spoke: %w", err)
	}
	r.writes.RecordWrite(b.Name, next)
	log.FromContext(ctx).Info("Accepted", "workload", b.Spec.Workload.String(),
		"replicas", b.Spec.Replicas, "revision", b.Spec.Revision, "remove", b.Spec.Remove)
	return nil
}

// cleanUp deletes the AppliedBundle of a Bundle that is gone, if it only observes or its removal is done.
func (r *clusterReconciler) cleanUp(ctx context.Context, name string, applied *v1alpha1.AppliedBundle) error {
	if applied == nil {
		return r.pruneSecretCopies(ctx, name, nil)
	}
	result, known := r.spoke.Outcomes.Get(name, protocol.VersionOf(applied))
	if removed := applied.Spec.Remove && known && result.Done; !removed && !applied.Spec.Observe.Only {
		return nil
	}
	return client.IgnoreNotFound(r.spoke.GetClient().Delete(ctx, applied.DeepCopy(),
		client.Preconditions{UID: &applied.UID, ResourceVersion: &applied.ResourceVersion}))
}

// copySecrets keeps a Bundle's Secrets on the spoke, so that they can be repaired without the hub.
func (r *clusterReconciler) copySecrets(ctx context.Context, b *v1alpha1.Bundle) error {
	for _, name := range b.Spec.Secrets {
		var source corev1.Secret
		err := r.hub.GetCache().Get(ctx, client.ObjectKey{Namespace: r.hub.Namespace, Name: name}, &source)
		if apierrors.IsNotFound(err) {
			// The Secret's event is on its way, and nothing is applied without the Secret.
			continue
		}
		if err != nil {
			return err
		}
		want := secrets.Copy(&source, names.AgentNamespace, map[string]string{v1alpha1.LabelBundle: b.Name})
		if err := secrets.Put(ctx, r.spoke.GetClient(), r.spoke.GetAPIReader(), want); err != nil {
			return err
		}
	}
	return nil
}

func (r *clusterReconciler) pruneSecretCopies(ctx context.Context, bundle string, keep []string) error {
	copies, err := r.spoke.SecretCopies(ctx, bundle)
	if err != nil {
		// When the watch recovers, the Bundle is enqueued again.
		return cache.IgnoreWatchError(err)
	}
	for i := range copies {
		if !slices.Contains(keep, copies[i].Name) {
			if err := secrets.Delete(ctx, r.spoke.GetClient(), &copies[i]); err != nil {
				return err
			}
		}
	}
	return nil
}
