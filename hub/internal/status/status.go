// Package status turns Bundles into the status that users read. It is pure, and treats every
// report as untrusted input.
package status

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// Fault is something that keeps the hub from acting.
type Fault struct {
	Reason, Message string
}

// Stalls reports whether the fault lasts until someone corrects an input.
func (f *Fault) Stalls() bool {
	return f != nil && f.Reason != v1alpha1.ReasonHubError
}

// report is one cluster's Bundle, with the part of its status that can be trusted.
type report struct {
	cluster string
	spec    *v1alpha1.BundleSpec
	// status is empty while the cluster is silent.
	status v1alpha1.BundleStatus
	silent bool
	state  v1alpha1.ShareState
}

// reportsOf returns a report for each Bundle, sorted by cluster name.
func reportsOf(fleet *engine.Fleet, bundles map[string]*v1alpha1.Bundle, now time.Time) []report {
	reports := make([]report, 0, len(bundles))
	for _, cluster := range slices.Sorted(maps.Keys(bundles)) {
		b := bundles[cluster]
		r := report{cluster: cluster, spec: &b.Spec, silent: !fleet.Live(cluster)}
		if !r.silent {
			r.status = b.Status
			r.status.Problems = reportedProblems(fleet, cluster, b, now)
			r.status.ReadyReplicas = min(r.status.ReadyReplicas, r.status.Replicas)
			r.status.UpdatedReplicas = min(r.status.UpdatedReplicas, r.status.Replicas)
		}
		r.state = stateOf(b, &r)
		reports = append(reports, r)
	}
	return reports
}

func stateOf(b *v1alpha1.Bundle, r *report) v1alpha1.ShareState {
	switch {
	case b.Spec.Remove:
		return v1alpha1.ShareRemoving
	case r.silent:
		return v1alpha1.ShareSilent
	case !protocol.AgentAcknowledged(b) || b.Status.Held != nil:
		return v1alpha1.ShareProgressing
	case b.Status.Ready:
		return v1alpha1.ShareReady
	case slices.ContainsFunc(r.status.Problems, lasting):
		return v1alpha1.ShareFailing
	default:
		return v1alpha1.ShareProgressing
	}
}

// unhealthyFirst orders rows so that truncating a list drops the healthy clusters.
func unhealthyFirst(a, b v1alpha1.ShareState) int {
	order := []v1alpha1.ShareState{
		v1alpha1.ShareFailing, v1alpha1.ShareSilent, v1alpha1.ShareProgressing, v1alpha1.ShareRemoving, v1alpha1.ShareReady,
	}
	return cmp.Compare(slices.Index(order, a), slices.Index(order, b))
}

// problemsOf lists every problem, the most important first.
func problemsOf(reports []report) []v1alpha1.ClusterProblem {
	var problems []v1alpha1.ClusterProblem
	for _, r := range reports {
		for _, p := range r.status.Problems {
			p.Reason, p.Pod, p.Message = boundedReason(p.Reason), boundedName(p.Pod), boundedMessage(p.Message)
			problems = append(problems, v1alpha1.ClusterProblem{Cluster: r.cluster, Problem: p})
		}
	}
	slices.SortStableFunc(problems, func(a, b v1alpha1.ClusterProblem) int { return protocol.CompareProblems(a.Problem, b.Problem) })
	return problems
}

// keptObjectsOf lists the objects that removals left on the spokes, up to MaxSummaries.
func keptObjectsOf(reports []report) []v1alpha1.ClusterObject {
	var kept []v1alpha1.ClusterObject
	for _, r := range reports {
		for _, o := range first(r.status.KeptObjects, v1alpha1.MaxSummaries-len(kept)) {
			o.APIVersion, o.Kind, o.Name = boundedName(o.APIVersion), bounded(o.Kind, 63), boundedName(o.Name)
			kept = append(kept, v1alpha1.ClusterObject{Cluster: r.cluster, ObjectReference: o})
		}
	}
	return kept
}

func clustersIn(reports []report, state v1alpha1.ShareState) []string {
	var clusters []string
	for _, r := range reports {
		if r.state == state {
			clusters = append(clusters, r.cluster)
		}
	}
	return clusters
}

func boundedReason(s string) string  { return bounded(s, 64) }
func boundedName(s string) string    { return bounded(s, 253) }
func boundedMessage(s string) string { return bounded(s, v1alpha1.MaxMessageLength) }

// bounded is text.Line, with a lower limit for text that JSON escapes would make much longer.
func bounded(s string, limit int) string {
	s = text.Line(s, limit)
	if encoded, err := json.Marshal(s); err == nil && len(encoded) > limit*3/2 {
		// The longest escape has six bytes.
		return text.Line(s, limit/4)
	}
	return s
}

func first[T any](items []T, limit int) []T {
	return items[:min(len(items), limit)]
}

// add adds counts without overflow.
func add(total *int32, n int32) {
	*total = clamp(int64(*total) + int64(n))
}

func clamp(n int64) int32 {
	return int32(max(0, min(n, math.MaxInt32))) //nolint:gosec // It is clamped.
}
