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
	"github.com/flotilla-fleet/flotilla/spoke/internal/health"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
	"github.com/flotilla-fleet/flotilla/spoke/internal/outcome"
)

// applyTimeout is how long an order may go without an outcome before that is reported. Until then
// it may hold back the whole cluster's heartbeat.
const applyTimeout = 15 * time.Second

// watchRetryInterval is how often to look whether a watch works again.
const watchRetryInterval = 5 * time.Second

// nextStatus returns what b's status should be, or nil while its order is still being copied or applied.
func (r *clusterReconciler) nextStatus(ctx context.Context, b *v1alpha1.Bundle, t *timers, now time.Time) (*v1alpha1.BundleStatus, time.Duration, error) {
	applied, err := r.spoke.GetAppliedBundle(ctx, b.Name)
	if err != nil {
		return nil, 0, err
	}
	tooNew := protocol.TooNew(&b.Spec, r.spoke.Protocol)
	if tooNew && (applied == nil || applied.Spec.Observe.Only) {
		// Nothing runs, and what an earlier selector matches would pass for this one's.
		return r.acknowledge(b, v1alpha1.BundleStatus{}), 0, nil
	}
	var result outcome.Outcome
	var known bool
	if applied != nil {
		result, known = r.spoke.Outcomes.Get(b.Name, protocol.VersionOf(applied))
	}
	// Until the namespace is known to be open, only the workload's own pods may be looked at.
	namespaceDenied := known && result.NamespaceDenied || !known && b.Spec.Observe.Only
	syncFailure, syncFailed := r.hub.SyncFailures.Get(b.Name, protocol.VersionOfBundle(b))
	relation := protocol.Compare(b, applied)
	if relation == protocol.Newer && !tooNew {
		// Only a failure to copy it is worth a report. What runs is then judged by the new order.
		pending := &v1alpha1.AppliedBundle{ObjectMeta: b.ObjectMeta, Spec: v1alpha1.AppliedBundleSpec{Source: protocol.VersionOfBundle(b).Source, BundleSpec: b.Spec}}
		if applied != nil {
			pending.Status = applied.Status
		}
		applied = pending
		result, known = outcome.Outcome{}, syncFailed
	}
	if t.version != protocol.VersionOf(applied) {
		t.version, t.firstSeen = protocol.VersionOf(applied), now
	}
	switch wait := t.firstSeen.Add(applyTimeout).Sub(now); {
	case !known && wait > 0:
		return nil, wait, nil
	case !known:
		result = outcome.Outcome{Problems: []v1alpha1.Problem{{
			Reason: v1alpha1.ProblemApplyFailed, Count: 1, Message: "The order has yet to be applied: the spoke's API server, or a webhook there, is slow.",
		}}}
	case syncFailed:
		result.Done, result.Problems = false, slices.Concat(result.Problems, syncFailure.Problems)
	}
	result.NamespaceDenied = namespaceDenied

	in := health.Input{Spec: &applied.Spec.BundleSpec, Outcome: result, FirstSeen: t.firstSeen, Now: now}
	watchErr := r.gather(ctx, applied, &in)
	if cache.IgnoreWatchError(watchErr) != nil {
		return nil, 0, watchErr
	}
	next, requeueAfter := health.State(in)
	if relation == protocol.Diverged {
		next.Held = protocol.DescribeApplied(applied)
	}
	if watchErr != nil {
		return statusWhileUnwatched(b, &next, watchErr), watchRetryInterval, nil
	}
	return r.acknowledge(b, next), requeueAfter, nil
}

// statusWhileUnwatched is the report while pods can't be watched. It answers no generation, so the hub neither
// counts the share's replicas as ready nor takes them for unready ones that it may stop.
func statusWhileUnwatched(b *v1alpha1.Bundle, state *v1alpha1.BundleStatus, cause error) *v1alpha1.BundleStatus {
	return &v1alpha1.BundleStatus{
		Revision: state.Revision, ProvenRevision: b.Status.ProvenRevision, Held: state.Held,
		Problems: []v1alpha1.Problem{watchProblem(cause)},
	}
}

func watchProblem(cause error) v1alpha1.Problem {
	problem := v1alpha1.Problem{Reason: v1alpha1.ProblemWatchFailed, Count: 1, Message: "The agent can't see what runs: " + cause.Error()}
	if applier.LacksRight(cause) {
		problem.Reason, problem.Message = v1alpha1.ProblemForbidden, "The agent lacks a right, which kubectl flotilla join restores: "+cause.Error()
	}
	problem.Message = text.Line(problem.Message, v1alpha1.MaxMessageLength)
	return problem
}

// acknowledge relates the state of what runs to b.
func (r *clusterReconciler) acknowledge(b *v1alpha1.Bundle, state v1alpha1.BundleStatus) *v1alpha1.BundleStatus {
	if protocol.TooNew(&b.Spec, r.spoke.Protocol) {
		state = protocol.Decline(b, r.spoke.Protocol, state)
	}
	state.ObservedGeneration, state.ProvenRevision = b.Generation, b.Status.ProvenRevision
	if state.Ready && state.UpdatedReplicas > 0 {
		state.ProvenRevision = state.Revision
	}
	return &state
}

// gather reads from the cache what an order's state is computed from.
func (r *clusterReconciler) gather(ctx context.Context, applied *v1alpha1.AppliedBundle, in *health.Input) (err error) {
	if in.Outcome.NamespaceDenied {
		return nil
	}
	if in.Spec.Observe.Delegate != nil {
		// Substrate's pods go by name alone, so they may be those of a WorkerPool that isn't ours.
		if err := r.gatherPool(ctx, applied, in); err != nil || in.Pool.Object == nil && in.Outcome.ScaleTarget.UID == "" && (!in.Spec.Remove || in.Outcome.Done) {
			return err
		}
	}
	if in.Pods, err = r.spoke.Pods(ctx, applied); err != nil {
		return err
	}
	if protocol.CarriesManifests(in.Spec) {
		err = r.gatherManifests(ctx, applied, in)
	} else {
		err = r.gatherRendered(ctx, applied, in)
	}
	if err != nil {
		return err
	}

	var involved []types.UID
	if in.StatefulSet != nil {
		involved = append(involved, in.StatefulSet.UID)
	}
	groups := [][]corev1.Pod{in.Pods}
	for _, manifest := range in.Manifests {
		groups, involved = append(groups, manifest.Pods), append(involved, manifest.UID)
	}
	for _, pods := range groups {
		for i := range pods {
			if !inspect.PodReady(&pods[i]) {
				involved = append(involved, pods[i].UID)
			}
		}
	}
	in.Warnings = map[types.UID][]corev1.Event{}
	for _, uid := range involved {
		if in.Warnings[uid], err = r.spoke.Warnings(ctx, uid); err != nil {
			return err
		}
	}
	return nil
}

// gatherRendered reads the Services and the controller of a kind that Flotilla renders. Where their
// watch doesn't work, the apply names that problem for the workloads that have such an object.
func (r *clusterReconciler) gatherRendered(ctx context.Context, applied *v1alpha1.AppliedBundle, in *health.Input) (err error) {
	if in.Services, err = r.spoke.Services(ctx, applied); cache.IsWatchError(err) && in.Spec.Observe.Only {
		in.Outcome.Problems = append(slices.Clip(in.Outcome.Problems), watchProblem(err))
	} else if cache.IgnoreWatchError(err) != nil {
		return err
	}
	target := in.Outcome.ScaleTarget
	key := client.ObjectKey{Namespace: in.Spec.Workload.Namespace, Name: target.Name}
	switch target.Kind {
	case "Deployment":
		in.Deployment, err = cached.Get(ctx, r.spoke.Cache, key, &appsv1.Deployment{})
	case "StatefulSet":
		in.StatefulSet, err = cached.Get(ctx, r.spoke.Cache, key, &appsv1.StatefulSet{})
	}
	return cache.IgnoreWatchError(err)
}
