package report

import (
	"context"
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/health"
	"github.com/flotilla-fleet/flotilla/spoke/internal/health/outcome"
	"github.com/flotilla-fleet/flotilla/spoke/internal/problems"
)

// applyTimeout is how long a spec may have no outcome before that is reported. Until
// then, the Bundle may delay the whole cluster's heartbeat.
const applyTimeout = 15 * time.Second

// queueTimeout is the longest that a new Bundle waits unreported while others get their outcomes. A burst is no fault.
const queueTimeout = 3 * time.Minute

// watchRetryInterval is how often to check whether a failed watch works again.
const watchRetryInterval = 5 * time.Second

// nextStatus returns what b's status should be, or nil while its spec is still being copied
// or applied. The duration says when to compute the status again.
func (r *clusterReconciler) nextStatus(ctx context.Context, b *v1alpha1.Bundle, t *timers, now time.Time) (*v1alpha1.BundleStatus, time.Duration, error) {
	// 1. Find the spec to report on, and its outcome.
	applied, err := r.spoke.GetAppliedBundle(ctx, b.Name)
	if err != nil {
		return nil, 0, err
	}
	tooNew := protocol.TooNew(&b.Spec, r.spoke.Protocol)
	if tooNew && (applied == nil || applied.Spec.Observe.Only) {
		// The agent runs nothing for this Bundle. Pods that an earlier selector matches mustn't be counted for the new one.
		return r.acknowledge(b, v1alpha1.BundleStatus{}), 0, nil
	}
	var result outcome.Outcome
	var known bool
	if applied != nil {
		result, known = r.spoke.Outcomes.Get(b.Name, protocol.VersionOf(applied))
	}
	// Until the namespace is known to be allowed, report only on the workload's own pods.
	skipObservation := known && result.SkipObservation || !known && b.Spec.Observe.Only
	syncFailure, syncFailed := r.hub.SyncFailures.Get(b.Name, protocol.VersionOfBundle(b))
	relation := protocol.Compare(b, applied)
	if relation == protocol.Newer && !tooNew {
		// The new spec isn't on the spoke yet. Report only if copying it failed, and then compare what runs with the new spec.
		pending := &v1alpha1.AppliedBundle{ObjectMeta: b.ObjectMeta, Spec: v1alpha1.AppliedBundleSpec{Source: protocol.VersionOfBundle(b).Source, BundleSpec: b.Spec}}
		if applied != nil {
			pending.Status = applied.Status
		}
		applied = pending
		result, known = outcome.Outcome{}, syncFailed
	}

	// 2. Wait for the outcome, but only until applyTimeout.
	if t.version != protocol.VersionOf(applied) {
		t.version, t.firstSeen = protocol.VersionOf(applied), now
	}
	deadline := t.firstSeen.Add(applyTimeout)
	if !known && b.Status.ObservedGeneration == 0 && !r.hub.Backlog.Has(b.Name) {
		deadline = t.deadlineInQueue(r.spoke.Outcomes.Versions(), now)
	}
	switch wait := deadline.Sub(now); {
	case !known && wait > 0:
		return nil, wait, nil
	case !known:
		result = outcome.Outcome{Problems: []v1alpha1.Problem{{
			Reason: v1alpha1.ProblemApplyFailed, Count: 1, Message: "The Bundle has yet to be applied: the spoke's API server, or a webhook there, is slow.",
		}}}
	case syncFailed:
		result.Done, result.Problems = false, slices.Concat(result.Problems, syncFailure.Problems)
	}
	result.SkipObservation = skipObservation

	// 3. Compute the state of what runs.
	in := health.Input{Spec: &applied.Spec.BundleSpec, Outcome: result, FirstSeen: t.firstSeen, WaitingSince: t.waitingSince, Now: now}
	watchErr := r.gather(ctx, applied, &in)
	if cache.IgnoreWatchError(watchErr) != nil {
		return nil, 0, watchErr
	}
	next, timers := health.State(in)
	if relation == protocol.Diverged {
		next.Held = protocol.DescribeApplied(applied)
	}
	if watchErr != nil {
		t.waitingSince = time.Time{}
		return statusWhileUnwatched(b, &next, watchErr), watchRetryInterval, nil
	}
	t.waitingSince = timers.WaitingSince
	return r.acknowledge(b, next), timers.RequeueAfter, nil
}

// deadlineInQueue returns when a new Bundle's wait for its outcome becomes a problem. applied counts the specs that have had theirs.
func (t *timers) deadlineInQueue(applied uint64, now time.Time) time.Time {
	if applied != t.othersApplied || t.queueMoved.Before(t.firstSeen) {
		t.othersApplied, t.queueMoved = applied, now
	}
	return t.firstSeen.Add(min(t.queueMoved.Sub(t.firstSeen)+applyTimeout, queueTimeout))
}

// statusWhileUnwatched is the status while a watch that the state depends on doesn't work. It acknowledges no
// generation, so the hub neither counts the share's replicas as ready nor treats them as unready replicas that it may
// stop.
func statusWhileUnwatched(b *v1alpha1.Bundle, state *v1alpha1.BundleStatus, cause error) *v1alpha1.BundleStatus {
	return &v1alpha1.BundleStatus{
		Revision: state.Revision, ProvenRevision: b.Status.ProvenRevision, Held: state.Held,
		Problems: []v1alpha1.Problem{watchProblem(cause)},
	}
}

// watchProblem returns the Problem for a *cache.WatchError.
func watchProblem(err error) v1alpha1.Problem {
	problem := problems.FromError(err, err.Error(), "The agent can't see what runs")
	problem.Message = text.Line(problem.Message, v1alpha1.MaxMessageLength)
	return problem
}

// acknowledge turns the state of what runs into b's status.
func (r *clusterReconciler) acknowledge(b *v1alpha1.Bundle, state v1alpha1.BundleStatus) *v1alpha1.BundleStatus {
	if protocol.TooNew(&b.Spec, r.spoke.Protocol) {
		state = protocol.Decline(b, r.spoke.Protocol, state)
	}
	return new(protocol.Acknowledge(b, state))
}
