package report

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cached"
	"github.com/flotilla-fleet/flotilla/internal/spoke/connect"
	"github.com/flotilla-fleet/flotilla/internal/spoke/inventory"
	"github.com/flotilla-fleet/flotilla/internal/spoke/link"
	"github.com/flotilla-fleet/flotilla/internal/spoke/observe"
	"github.com/flotilla-fleet/flotilla/internal/spoke/outcome"
)

// applyPatience is how long an order may go without an outcome before that is reported. Until then
// it may hold back the whole cluster's heartbeat.
const applyPatience = 15 * time.Second

// state returns what b's status should be, or nil while its order is still being copied or applied.
func (w *worker) state(ctx context.Context, b *v1alpha1.Bundle, t *timers, now time.Time) (*v1alpha1.BundleStatus, time.Duration, error) {
	order, err := w.spoke.Order(ctx, b.Name)
	if err != nil {
		return nil, 0, err
	}
	tooNew := link.TooNew(b)
	if tooNew && (order == nil || order.Spec.Observe.Only) {
		// Nothing runs, and what an earlier selector matches would pass for this one's.
		return answer(b, v1alpha1.BundleStatus{}), 0, nil
	}
	var result outcome.Outcome
	var known bool
	if order != nil {
		result, known = w.spoke.Outcomes.Get(b.Name, outcome.Held(order))
	}
	// Until the namespace is known to be open, only the workload's own pods may be looked at.
	barred := known && result.Barred || !known && b.Spec.Observe.Only
	refusal, refused := w.hub.Refusals.Get(b.Name, outcome.Offered(b))
	verdict := link.Judge(b, order)
	if verdict == link.Accept && !tooNew {
		// Only a failure to copy it is worth a report. What runs is then judged by the new order.
		order = &v1alpha1.AppliedBundle{ObjectMeta: b.ObjectMeta, Spec: v1alpha1.AppliedBundleSpec{Source: outcome.Offered(b).Source, BundleSpec: b.Spec}}
		result, known = outcome.Outcome{}, refused
	}
	if t.order != outcome.Held(order) {
		t.order, t.ordered = outcome.Held(order), now
	}
	switch wait := t.ordered.Add(applyPatience).Sub(now); {
	case !known && wait > 0:
		return nil, wait, nil
	case !known:
		result = outcome.Outcome{Problems: []v1alpha1.Problem{{
			Reason: v1alpha1.ProblemApplyFailed, Count: 1, Message: "The order has yet to be applied: the spoke's API server, or a webhook there, is slow.",
		}}}
	case refused:
		result.Done, result.Problems = false, slices.Concat(result.Problems, refusal.Problems)
	}
	result.Barred = barred

	in := observe.Input{Order: &order.Spec.BundleSpec, Outcome: result, Since: t.ordered, Now: now}
	if err := w.gather(ctx, order, &in); err != nil {
		return nil, 0, err
	}
	next, again := observe.State(in)
	if verdict == link.Hold {
		next.Held = link.Describe(order)
	}
	return answer(b, next), again, nil
}

// answer relates the state of what runs to b.
func answer(b *v1alpha1.Bundle, state v1alpha1.BundleStatus) *v1alpha1.BundleStatus {
	if link.TooNew(b) {
		state = link.Decline(b, state)
	}
	state.ObservedGeneration, state.ProvenRevision = b.Generation, b.Status.ProvenRevision
	if state.Ready && state.UpdatedReplicas > 0 {
		state.ProvenRevision = state.Revision
	}
	return &state
}

// gather reads from the cache what an order's state is computed from.
func (w *worker) gather(ctx context.Context, order *v1alpha1.AppliedBundle, in *observe.Input) (err error) {
	delegate, scaler := in.Order.Observe.Delegate, in.Outcome.Scaler
	// Substrate's pods go by name alone, so they may be those of a WorkerPool that isn't ours.
	if in.Outcome.Barred || delegate != nil && scaler.UID == "" && (!in.Order.Remove || in.Outcome.Done) {
		return nil
	}
	if in.Pods, err = w.spoke.Pods(ctx, in.Order); err != nil {
		return err
	}
	if in.Services, err = w.spoke.Services(ctx, order); err != nil {
		return err
	}
	key := client.ObjectKey{Namespace: in.Order.Workload.Namespace, Name: scaler.Name}
	switch {
	case delegate != nil:
		key.Name = delegate.Deployment
		in.Deployment, err = cached.Get(ctx, w.spoke.Cache, key, &appsv1.Deployment{})
	case scaler.Kind == "Deployment":
		in.Deployment, err = cached.Get(ctx, w.spoke.Cache, key, &appsv1.Deployment{})
	case scaler.Kind == "StatefulSet":
		in.StatefulSet, err = cached.Get(ctx, w.spoke.Cache, key, &appsv1.StatefulSet{})
	}
	if err != nil {
		return err
	}

	var subjects []types.UID
	if in.StatefulSet != nil {
		subjects = append(subjects, in.StatefulSet.UID)
	}
	for i := range in.Pods {
		if !inventory.Ready(&in.Pods[i]) {
			subjects = append(subjects, in.Pods[i].UID)
		}
	}
	in.Warnings = map[types.UID][]corev1.Event{}
	for _, uid := range subjects {
		if in.Warnings[uid], err = w.spoke.Warnings(ctx, uid); err != nil {
			return err
		}
	}
	return nil
}

// warned names the Bundles that an event is about.
func (w *worker) warned(ctx context.Context, obj client.Object) []string {
	event, ok := obj.(*corev1.Event)
	if !ok {
		return nil
	}
	key := client.ObjectKey{Namespace: event.InvolvedObject.Namespace, Name: event.InvolvedObject.Name}
	switch event.InvolvedObject.Kind {
	case "Pod":
		if pod, _ := cached.Get(ctx, w.spoke.Cache, key, &corev1.Pod{}); pod != nil {
			return w.spoke.Observers(ctx, pod)
		}
	case "StatefulSet":
		if set, _ := cached.Get(ctx, w.spoke.Cache, key, &appsv1.StatefulSet{}); set != nil {
			return connect.Owner(ctx, set)
		}
	}
	return nil
}
