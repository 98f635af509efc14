package autoscale

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// Share is the target on one cluster.
type Share struct {
	Cluster, Bundle string
	// Replicas is the number assigned to the cluster, and Ready how many of those its Bundle's status has as ready.
	Replicas, Ready int32
	Live            bool
	// Replaced is true if the share's replicas were started elsewhere while its cluster was silent.
	Replaced bool
	// CanReport is true if the cluster has the feature Usage.
	CanReport bool
	Report    Report
}

// SharesOf reads a workload's Bundles, which are keyed by cluster. Every one of those clusters must be in clusters.
func SharesOf(bundles map[string]*v1alpha1.Bundle, clusters map[string]*v1alpha1.RemoteCluster, reportOf func(cluster string) Report) []Share {
	var shares []Share
	for _, name := range slices.Sorted(maps.Keys(bundles)) {
		b, rc := bundles[name], clusters[name]
		if observed := plan.ObservedShareOf(b); observed.Replicas > 0 {
			shares = append(shares, Share{
				Cluster: name, Bundle: b.Name, Replicas: observed.Replicas, Ready: min(observed.Ready, observed.Replicas),
				Live: plan.ClusterOf(rc).Live, Replaced: observed.Replaced, CanReport: CanReport(rc), Report: reportOf(name),
			})
		}
	}
	return shares
}

// CanReport reports whether a cluster's Bundles may ask for usage.
func CanReport(rc *v1alpha1.RemoteCluster) bool {
	return slices.Contains(rc.Status.Features, v1alpha1.FeatureUsage)
}

// coverage is how much of the target the hub can see.
type coverage struct {
	// shares have a fresh report, with every entry that the metrics need.
	shares []Share
	// readyHash changes with the number of ready pods on any live cluster.
	readyHash uint64
	// blind forbids a scale-down. fault is a cause of that which someone must fix on a spoke.
	blind, fault  Cause
	awaitsReports bool
}

// Why a share is out of sight, beside the failures that a report or a problem names.
const (
	gapSilent  = "Silent"
	gapStale   = "Stale"
	gapOmitted = "Omitted"
	gapNotYet  = "NotYet"
)

func (in *Input) coverage() coverage {
	var c coverage
	var ready int64
	var detail string
	hash := fnv.New64a()
	// The entry for whole pods has no container.
	gaps, containers := map[string][]string{}, append([]string{""}, RequestOf(in.Spec).Containers...)
	for _, s := range in.Shares {
		if s.Live {
			ready += int64(s.Ready)
			fmt.Fprintln(hash, s.Cluster, s.Ready)
		}
		gap := in.gapOf(&s, containers)
		if gap == "" {
			c.shares = append(c.shares, s)
			continue
		}
		if gaps[gap] = append(gaps[gap], s.Cluster); gap == v1alpha1.UsageFailing {
			detail = cmp.Or(detail, text.Line(s.Report.Status.Message, v1alpha1.MaxMessageLength))
		}
	}
	// The number alone proves no replacement, since it includes the surplus of a move between live clusters.
	unreplaced := slices.ContainsFunc(in.Shares, func(s Share) bool { return !s.Live && !s.Replaced })
	if !unreplaced && ready >= int64(in.Target.Replicas-in.Target.Withheld) {
		delete(gaps, gapSilent)
	}

	on := func(gap, reason, before, after string) Cause {
		if len(gaps[gap]) == 0 {
			return Cause{}
		}
		return Cause{reason, before + text.List(gaps[gap]) + after}
	}
	c.fault = cmp.Or(
		on(v1alpha1.ProblemAgentTooOld, v1alpha1.ProblemAgentTooOld, "The agent is too old to report usage, or lacks the rights, on ", `. Run "kubectl flotilla join" there again.`),
		on(v1alpha1.UsageNoMetricsAPI, v1alpha1.UsageNoMetricsAPI, "There is no metrics API on ", ". Install metrics-server there."),
		on(v1alpha1.UsageForbidden, v1alpha1.UsageForbidden, "The agent may not list pods.metrics.k8s.io on ", "."),
		on(v1alpha1.UsageFailing, v1alpha1.UsageFailing, "The metrics API fails on ", ": "+cmp.Or(detail, "no cause is given")),
	)
	if in.Braked {
		c.blind = Cause{v1alpha1.ReasonFailoverHeld, "Most clusters are silent, so failover is held."}
	}
	c.blind = cmp.Or(c.blind,
		on(gapSilent, v1alpha1.ReasonClusterSilent, "The replicas on ", " are silent, and not yet replaced."),
		on(gapStale, v1alpha1.ReasonUsageUnknown, "There is no recent usage report from ", "."),
		on(gapOmitted, v1alpha1.ReasonUsageUnknown, "The usage report is full, and leaves this workload out, on ", "."),
		on(gapNotYet, v1alpha1.ReasonUsageUnknown, "This workload isn't yet in the usage report from ", "."),
	)
	if c.fault.Reason != "" {
		c.blind = cmp.Or(c.blind, Cause{v1alpha1.ReasonUsageUnknown, c.fault.Message})
	}
	c.awaitsReports, c.readyHash = len(gaps[gapStale]) > 0, hash.Sum64()
	return c
}

// stranded counts the replicas that are assigned to silent clusters and have no replacement assigned. It is below the target's count.
func (in *Input) stranded() int64 {
	var live, silent int64
	for _, s := range in.Shares {
		if s.Live {
			live += int64(s.Replicas)
		} else {
			silent += int64(s.Replicas)
		}
	}
	return max(0, min(silent, int64(in.Target.Replicas)-int64(in.Target.Unplaced)-max(1, live)))
}

// gapOf says why a share's usage is unknown, or returns "".
func (in *Input) gapOf(s *Share, containers []string) string {
	switch {
	case !s.Live:
		return gapSilent
	case !s.CanReport:
		return v1alpha1.ProblemAgentTooOld
	case !s.Report.fresh(in.Now):
		return gapStale
	}
	switch report := s.Report.Status; {
	case report.Reason == v1alpha1.UsageNoMetricsAPI, report.Reason == v1alpha1.UsageForbidden:
		return report.Reason
	case report.Reason != v1alpha1.UsageMeasured:
		return v1alpha1.UsageFailing
	case !slices.ContainsFunc(containers, func(name string) bool { return s.Report.entry(s.Bundle, name) == nil }):
		return ""
	case report.OmittedBundles > 0:
		return gapOmitted
	default:
		return gapNotYet
	}
}
