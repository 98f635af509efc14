// Package sync copies each Bundle that a spoke accepts, and its Secrets, from the hub to the spoke.
// A Bundle's absence is no order: the copy then stays, and so do its pods.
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
	"github.com/flotilla-fleet/flotilla/internal/kube/statuswriter"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/connection"
	"github.com/flotilla-fleet/flotilla/spoke/internal/outcome"
)

type worker struct {
	hub    *connection.Hub
	spoke  *connection.Spoke
	writes expectations.Tracker[string]
}

// NewWorker serves one spoke's connection to the hub.
func NewWorker(hub *connection.Hub) connection.Worker {
	return &worker{hub: hub, spoke: hub.Spoke}
}

func (w *worker) Triggers() []connection.Trigger {
	return []connection.Trigger{
		w.hub.On(&v1alpha1.Bundle{}, connection.Itself, func(before, after client.Object) bool {
			return before.GetUID() == after.GetUID() && before.GetGeneration() == after.GetGeneration()
		}),
		w.hub.On(&corev1.Secret{}, connection.Owner, nil),
		w.spoke.On(&v1alpha1.AppliedBundle{}, connection.Itself, nil),
		w.spoke.On(&corev1.Secret{}, connection.Owner, nil),
		connection.OnOutcome(&w.spoke.Outcomes),
		w.spoke.OnWatchHealth(),
	}
}

func (w *worker) Reconcile(ctx context.Context, name string) (reconcile.Result, error) {
	b, err := w.hub.Bundle(ctx, name)
	if err != nil {
		return reconcile.Result{}, err
	}
	held, err := w.spoke.GetAppliedBundle(ctx, name)
	if err != nil {
		return reconcile.Result{}, err
	}
	var seen []client.Object
	if held != nil {
		seen = append(seen, held)
	}
	if w.writes.ShouldWait(name, seen...) {
		return reconcile.Result{RequeueAfter: expectations.CacheSyncTimeout}, nil
	}
	if b == nil {
		w.hub.Refusals.Forget(name)
		return reconcile.Result{}, w.forget(ctx, name, held)
	}

	if err = w.follow(ctx, b, held); err == nil {
		w.hub.Refusals.Forget(name)
	} else if errors.Is(err, errStillNeeded) {
		w.hub.Refusals.Set(name, outcome.Outcome{Version: protocol.VersionOfBundle(b), Problems: []v1alpha1.Problem{
			{Reason: v1alpha1.ProblemRemovalBlocked, Count: 1, Message: "The workload stays for now: " + err.Error() + "."},
		}})
		return reconcile.Result{RequeueAfter: time.Second}, nil
	} else if !statuswriter.IsStaleWrite(err) {
		w.hub.Refusals.Set(name, outcome.Outcome{Version: protocol.VersionOfBundle(b), Problems: []v1alpha1.Problem{
			{Reason: v1alpha1.ProblemApplyFailed, Count: 1, Message: err.Error()},
		}})
	}
	return reconcile.Result{}, err
}

func (w *worker) follow(ctx context.Context, b *v1alpha1.Bundle, held *v1alpha1.AppliedBundle) error {
	verdict := protocol.Compare(b, held)
	if verdict == protocol.Diverged || protocol.TooNew(&b.Spec, w.spoke.Protocol) {
		return nil
	}
	if err := w.stash(ctx, b); err != nil {
		return err
	}
	if verdict == protocol.Newer {
		return w.accept(ctx, b, held)
	}
	return w.pruneStash(ctx, b.Name, b.Spec.Secrets)
}

func (w *worker) accept(ctx context.Context, b *v1alpha1.Bundle, held *v1alpha1.AppliedBundle) error {
	if b.Spec.Remove {
		if err := w.checkUnneeded(ctx, b, held); err != nil {
			return err
		}
		// A cache may show an order that has since been taken back.
		var fresh v1alpha1.Bundle
		if err := w.hub.GetAPIReader().Get(ctx, client.ObjectKeyFromObject(b), &fresh); err != nil {
			return client.IgnoreNotFound(err)
		}
		if protocol.VersionOfBundle(&fresh) != protocol.VersionOfBundle(b) {
			return nil
		}
	}
	order := &v1alpha1.AppliedBundle{
		ObjectMeta: metav1.ObjectMeta{Namespace: names.AgentNamespace, Name: b.Name, Labels: names.WorkloadLabels(b.Spec.Workload)},
		Spec:       v1alpha1.AppliedBundleSpec{Source: protocol.VersionOfBundle(b).Source, BundleSpec: *b.Spec.DeepCopy()},
	}
	var err error
	if held == nil {
		err = w.spoke.GetClient().Create(ctx, order)
	} else {
		order.UID, order.ResourceVersion = held.UID, held.ResourceVersion
		err = w.spoke.GetClient().Update(ctx, order)
	}
	if err != nil {
		return fmt.Errorf("storing the order on the spoke: %w", err)
	}
	w.writes.RecordWrite(b.Name, order)
	log.FromContext(ctx).Info("Accepted", "workload", b.Spec.Workload.String(),
		"replicas", b.Spec.Replicas, "revision", b.Spec.Revision, "remove", b.Spec.Remove)
	return nil
}

// forget drops the copy of a Bundle that is gone, if that copy has nothing left to keep running.
func (w *worker) forget(ctx context.Context, name string, held *v1alpha1.AppliedBundle) error {
	if held == nil {
		return w.pruneStash(ctx, name, nil)
	}
	result, known := w.spoke.Outcomes.Get(name, protocol.VersionOf(held))
	if removed := held.Spec.Remove && known && result.Done; !removed && !held.Spec.Observe.Only {
		return nil
	}
	return client.IgnoreNotFound(w.spoke.GetClient().Delete(ctx, held.DeepCopy(),
		client.Preconditions{UID: &held.UID, ResourceVersion: &held.ResourceVersion}))
}

// stash keeps a Bundle's Secrets on the spoke, so that they can be repaired without the hub.
func (w *worker) stash(ctx context.Context, b *v1alpha1.Bundle) error {
	for _, name := range b.Spec.Secrets {
		var source corev1.Secret
		err := w.hub.GetCache().Get(ctx, client.ObjectKey{Namespace: w.hub.Namespace, Name: name}, &source)
		if apierrors.IsNotFound(err) {
			// Its event is on the way, and nothing is applied without it.
			continue
		}
		if err != nil {
			return err
		}
		if err := secrets.Put(ctx, w.spoke.GetClient(), secrets.Copy(&source, names.AgentNamespace, map[string]string{v1alpha1.LabelBundle: b.Name})); err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) pruneStash(ctx context.Context, bundle string, keep []string) error {
	stash, err := w.spoke.Stash(ctx, bundle)
	if err != nil {
		// The watch's recovery brings the events that lead here again.
		return cache.IgnoreUnwatched(err)
	}
	for i := range stash {
		if !slices.Contains(keep, stash[i].Name) {
			if err := secrets.Delete(ctx, w.spoke.GetClient(), &stash[i]); err != nil {
				return err
			}
		}
	}
	return nil
}
