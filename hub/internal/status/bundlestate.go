package status

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// BundleState is what a ResourceBundleState's status is made from.
type BundleState struct {
	Generation int64
	Fleet      *engine.Fleet
	// Bundles are keyed by cluster.
	Bundles  map[string]*v1alpha1.Bundle
	Fault    *Fault
	Previous []metav1.Condition
	Now      time.Time
}

// Status summarizes the matching pods and services of all clusters.
func (b BundleState) Status() v1alpha1.ResourceBundleStateStatus {
	reports := slices.DeleteFunc(reportsOf(b.Fleet, b.Bundles, b.Now), func(r report) bool { return r.spec.Remove })
	s := v1alpha1.ResourceBundleStateStatus{ObservedGeneration: b.Generation}
	for i := range reports {
		r := &reports[i]
		if r.status.Revision != r.spec.Revision {
			// The report is about an earlier selector.
			r.status = v1alpha1.BundleStatus{}
		}
		addCluster(&s, r)
	}
	add(&s.ResourceCount, s.PodCount)
	add(&s.ResourceCount, s.ServiceCount)
	problems := problemsOf(reports)

	slices.SortStableFunc(s.Clusters, func(a, b v1alpha1.ClusterState) int { return unhealthyFirst(a.State, b.State) })
	slices.SortStableFunc(s.PodStatuses, func(a, b v1alpha1.ClusterPod) int {
		return cmp.Compare(protocol.PodRank(a.PodSummary), protocol.PodRank(b.PodSummary))
	})
	slices.SortStableFunc(s.ServiceStatuses, func(a, b v1alpha1.ClusterService) int {
		return cmp.Compare(protocol.ServiceRank(a.ServiceSummary), protocol.ServiceRank(b.ServiceSummary))
	})
	s.Clusters = first(s.Clusters, v1alpha1.MaxClusterRows)
	s.PodStatuses = first(s.PodStatuses, v1alpha1.MaxSummaries)
	s.ServiceStatuses = first(s.ServiceStatuses, v1alpha1.MaxSummaries)
	s.Problems = first(problems, v1alpha1.MaxProblems)
	s.Truncated = len(s.Clusters) < len(reports) || len(s.Problems) < len(problems) ||
		len(s.PodStatuses) < int(s.PodCount) || len(s.ServiceStatuses) < int(s.ServiceCount)

	ready := readyState(&s, reports, problems)
	s.Ready = b.Fault == nil && ready.status == metav1.ConditionTrue
	c := newConditions(b.Previous, b.Generation, b.Now)
	c.setReady(ready, b.Fault)
	s.Conditions = c.list
	return s
}

func addCluster(s *v1alpha1.ResourceBundleStateStatus, r *report) {
	row := v1alpha1.ClusterState{
		Name: r.cluster, State: r.state, PodCount: r.status.Replicas, ReadyPodCount: r.status.ReadyReplicas,
		ServiceCount: max(0, r.status.ResourceCount-r.status.Replicas),
	}
	s.Clusters = append(s.Clusters, row)
	add(&s.PodCount, row.PodCount)
	add(&s.ReadyPodCount, row.ReadyPodCount)
	add(&s.ServiceCount, row.ServiceCount)
	for _, p := range r.status.PodStatuses {
		p.Name, p.Node, p.Phase = boundedName(p.Name), boundedName(p.Node), text.Line(p.Phase, 16)
		p.Reason, p.Message = boundedReason(p.Reason), boundedMessage(p.Message)
		s.PodStatuses = append(s.PodStatuses, v1alpha1.ClusterPod{Cluster: r.cluster, PodSummary: p})
	}
	for _, svc := range r.status.ServiceStatuses {
		svc.Name, svc.Type = text.Line(svc.Name, 63), text.Line(svc.Type, 16)
		svc.Address, svc.Ports = boundedName(svc.Address), text.Line(svc.Ports, 128)
		s.ServiceStatuses = append(s.ServiceStatuses, v1alpha1.ClusterService{Cluster: r.cluster, ServiceSummary: svc})
	}
}

func readyState(s *v1alpha1.ResourceBundleStateStatus, reports []report, problems []v1alpha1.ClusterProblem) condition {
	counts := fmt.Sprintf("%d of %s ready", s.ReadyPodCount, text.Count(s.PodCount, "pod"))
	waiting, silent := clustersIn(reports, v1alpha1.ShareProgressing), clustersIn(reports, v1alpha1.ShareSilent)
	switch {
	case len(problems) > 0 && lasting(problems[0].Problem):
		return falseCondition(v1alpha1.ReasonFailing, "%s. %s", counts, describe(problems))
	case len(waiting) > 0 || s.ReadyPodCount < s.PodCount:
		return falseCondition(v1alpha1.ReasonProgressing, "%s. Waiting for %s.%s", counts, text.List(waiting), describeTransient(problems))
	case len(silent) > 0:
		return condition{metav1.ConditionUnknown, v1alpha1.ReasonClusterSilent,
			fmt.Sprintf("%s. Nothing is known of %s, which stopped reporting.", counts, text.List(silent))}
	case s.ResourceCount == 0:
		return falseCondition(v1alpha1.ReasonNothingMatches, "spec.selector matches no pod or service on %s.", text.Count(len(reports), "selected cluster"))
	default:
		return condition{metav1.ConditionTrue, v1alpha1.ReasonReady, counts + "."}
	}
}
