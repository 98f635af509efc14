package status

import (
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
)

func lasting(p v1alpha1.Problem) bool { return !p.Transient }

// assumedTransientUntil is zero unless the hub has to time a cluster's waits, because its agent is too old to mark
// them as transient. The agent doesn't say when a wait began, so the hub counts from its own last change of the Bundle.
func assumedTransientUntil(rc *v1alpha1.RemoteCluster, b *v1alpha1.Bundle, now time.Time) time.Time {
	until := b.Spec.IssuedAt.Add(protocol.TransientTime)
	if rc.Status.Protocol >= protocol.TransientProblems || b.Spec.Observe.Only || !now.Before(until) ||
		!slices.ContainsFunc(b.Status.Problems, func(p v1alpha1.Problem) bool { return protocol.MayBeWait(p.Reason) }) {
		return time.Time{}
	}
	return until
}

// reportedProblems returns a live cluster's problems, with the waits that the hub times marked as transient.
func reportedProblems(fleet *engine.Fleet, cluster string, b *v1alpha1.Bundle, now time.Time) []v1alpha1.Problem {
	if assumedTransientUntil(fleet.RemoteClusters[cluster], b, now).IsZero() {
		return b.Status.Problems
	}
	problems := slices.Clone(b.Status.Problems)
	for i := range problems {
		problems[i].Transient = problems[i].Transient || protocol.MayBeWait(problems[i].Reason)
	}
	return problems
}

// ChangesAt returns when the status next changes with time alone, or zero.
func (w Workload) ChangesAt() (at time.Time) {
	for cluster, b := range w.Bundles {
		if until := assumedTransientUntil(w.Fleet.RemoteClusters[cluster], b, w.Now); !until.IsZero() && (at.IsZero() || until.Before(at)) {
			at = until
		}
	}
	return at
}

// describeTransient names what the pods wait for, as a sentence to append, or is empty.
func describeTransient(problems []v1alpha1.ClusterProblem) string {
	i := slices.IndexFunc(problems, func(p v1alpha1.ClusterProblem) bool { return p.Transient })
	if i < 0 {
		return ""
	}
	return " " + describe(problems[i:])
}
