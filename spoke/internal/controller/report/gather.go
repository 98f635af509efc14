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
	"github.com/flotilla-fleet/flotilla/internal/kube/cached"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/spoke/internal/applier"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/connection"
	"github.com/flotilla-fleet/flotilla/spoke/internal/health"
	"github.com/flotilla-fleet/flotilla/spoke/internal/outcome"
)

// applyPatience is how long an order may go without an outcome before that is reported. Until then
// it may hold back the whole cluster's heartbeat.
const applyPatience = 15 * time.Second

// watchRetry is how often to look whether a watch works again.
const watchRetry = 5 * time.Second

// state returns what b's status should be, or nil while its order is still being copied or applied.
func (w *worker) state(ctx context.Context, b *v1alpha1.Bundle, t *timers, now time.Time) (*v1alpha1.BundleStatus, time.Duration, error) {
	order, err := w.spoke.GetAppliedBundle(ctx, b.Name)
	if err != nil {
		return nil, 0, err
	}
	tooNew := protocol.TooNew(&b.Spec, w.spoke.Protocol)
	if tooNew && (order == nil || order.Spec.Observe.Only) {
		// Nothing runs, and what an earlier selector matches would pass for this one's.
		return w.answer(b, v1alpha1.BundleStatus{}), 0, nil
	}
	var result outcome.Outcome
	var known bool
	if order != nil {
		result, known = w.spoke.Outcomes.Get(b.Name, protocol.VersionOf(order))
	}
	// Until the namespace is known to be open, only the workload's own pods may be looked at.
	barred := known && result.Barred || !known && b.Spec.Observe.Only
	refusal, refused := w.hub.Refusals.Get(b.Name, protocol.VersionOfBundle(b))
	verdict := protocol.Compare(b, order)
	if verdict == protocol.Newer && !tooNew {
		// Only a failure to copy it is worth a report. What runs is then judged by the new order.
		offered := &v1alpha1.AppliedBundle{ObjectMeta: b.ObjectMeta, Spec: v1alpha1.AppliedBundleSpec{Source: protocol.VersionOfBundle(b).Source, BundleSpec: b.Spec}}
		if order != nil {
			offered.Status = order.Status
		}
		order = offered
		result, known = outcome.Outcome{}, refused
	}
	if t.order != protocol.VersionOf(order) {
		t.order, t.ordered = protocol.VersionOf(order), now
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

	in := health.Input{Order: &order.Spec.BundleSpec, Outcome: result, Since: t.ordered, Now: now}
	unseen := w.gather(ctx, order, &in)
	if cache.IgnoreUnwatched(unseen) != nil {
		return nil, 0, unseen
	}
	next, again := health.State(in)
	if verdict == protocol.Diverged {
		next.Held = protocol.DescribeApplied(order)
	}
	if unseen != nil {
		return withoutPods(b, &next, unseen), watchRetry, nil
	}
	return w.answer(b, next), again, nil
}

// withoutPods is the report while pods can't be watched. It answers no generation, so the hub neither
// counts the share's replicas as ready nor takes them for unready ones that it may stop.
func withoutPods(b *v1alpha1.Bundle, state *v1alpha1.BundleStatus, cause error) *v1alpha1.BundleStatus {
	return &v1alpha1.BundleStatus{
		Revision: state.Revision, ProvenRevision: b.Status.ProvenRevision, Held: state.Held,
		Problems: []v1alpha1.Problem{unwatched(cause)},
	}
}

func unwatched(cause error) v1alpha1.Problem {
	problem := v1alpha1.Problem{Reason: v1alpha1.ProblemWatchFailed, Count: 1, Message: "The agent can't see what runs: " + cause.Error()}
	if applier.LacksRight(cause) {
		problem.Reason, problem.Message = v1alpha1.ProblemForbidden, "The agent lacks a right, which kubectl flotilla join restores: "+cause.Error()
	}
	problem.Message = text.Line(problem.Message, v1alpha1.MaxMessageLength)
	return problem
}

// answer relates the state of what runs to b.
func (w *worker) answer(b *v1alpha1.Bundle, state v1alpha1.BundleStatus) *v1alpha1.BundleStatus {
	if protocol.TooNew(&b.Spec, w.spoke.Protocol) {
		state = protocol.Decline(b, w.spoke.Protocol, state)
	}
	state.ObservedGeneration, state.ProvenRevision = b.Generation, b.Status.ProvenRevision
	if state.Ready && state.UpdatedReplicas > 0 {
		state.ProvenRevision = state.Revision
	}
	return &state
}

// gather reads from the cache what an order's state is computed from.
func (w *worker) gather(ctx context.Context, order *v1alpha1.AppliedBundle, in *health.Input) (err error) {
	if in.Outcome.Barred {
		return nil
	}
	if in.Order.Observe.Delegate != nil {
		// Substrate's pods go by name alone, so they may be those of a WorkerPool that isn't ours.
		if err := w.gatherPool(ctx, order, in); err != nil || in.Pool.Object == nil && in.Outcome.Scaler.UID == "" && (!in.Order.Remove || in.Outcome.Done) {
			return err
		}
	}
	if in.Pods, err = w.spoke.Pods(ctx, order); err != nil {
		return err
	}
	if protocol.CarriesManifests(in.Order) {
		err = w.gatherCarried(ctx, order, in)
	} else {
		err = w.gatherRendered(ctx, order, in)
	}
	if err != nil {
		return err
	}

	var subjects []types.UID
	if in.StatefulSet != nil {
		subjects = append(subjects, in.StatefulSet.UID)
	}
	groups := [][]corev1.Pod{in.Pods}
	for _, carried := range in.Carried {
		groups, subjects = append(groups, carried.Pods), append(subjects, carried.UID)
	}
	for _, pods := range groups {
		for i := range pods {
			if !cache.Ready(&pods[i]) {
				subjects = append(subjects, pods[i].UID)
			}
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

// gatherRendered reads the Services and the controller of a kind that Flotilla renders. Where their
// watch doesn't work, the apply names that problem for the workloads that have such an object.
func (w *worker) gatherRendered(ctx context.Context, order *v1alpha1.AppliedBundle, in *health.Input) (err error) {
	if in.Services, err = w.spoke.Services(ctx, order); cache.Unwatched(err) && in.Order.Observe.Only {
		in.Outcome.Problems = append(slices.Clip(in.Outcome.Problems), unwatched(err))
	} else if cache.IgnoreUnwatched(err) != nil {
		return err
	}
	scaler := in.Outcome.Scaler
	key := client.ObjectKey{Namespace: in.Order.Workload.Namespace, Name: scaler.Name}
	switch scaler.Kind {
	case "Deployment":
		in.Deployment, err = cached.Get(ctx, w.spoke.Cache, key, &appsv1.Deployment{})
	case "StatefulSet":
		in.StatefulSet, err = cached.Get(ctx, w.spoke.Cache, key, &appsv1.StatefulSet{})
	}
	return cache.IgnoreUnwatched(err)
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
			return connection.Owner(ctx, set)
		}
	default:
		return w.spoke.Carriers(ctx, key.Namespace, event.InvolvedObject.Kind+" "+key.Name)
	}
	return nil
}
