package podquery

import (
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/podquery"
)

// refusal says why a query can't go to its cluster, or is nil. rc is nil unless the workload has a Bundle on such a
// cluster, so that a tenant learns nothing of other clusters.
func refusal(q *v1alpha1.PodQuery, rc *v1alpha1.RemoteCluster) *podquery.FailureError {
	cluster := q.Spec.Cluster
	_, runsPods := kinds.Named(q.Spec.Workload.Kind)
	switch {
	case q.Spec.Workload.Namespace != q.Namespace:
		return podquery.Failf(v1alpha1.QueryInvalid, "A query sees only the workloads of its own namespace.")
	case !runsPods:
		return podquery.Failf(v1alpha1.QueryPodNotFound, "A %s owns no pods.", q.Spec.Workload.Kind)
	case rc == nil:
		return podquery.Failf(v1alpha1.QueryPodNotFound, "%s has no share on %s.", q.Spec.Workload, cluster)
	case !plan.ClusterOf(rc).Live:
		return podquery.Failf(v1alpha1.QueryClusterSilent, "%s sends no heartbeats, so it can't be asked.", cluster)
	case slices.Contains(rc.Status.Features, v1alpha1.FeatureLogs):
		return nil
	case rc.Status.Protocol < protocol.PodQueries && rc.Spec.KubeconfigSecretRef == nil:
		return podquery.Failf(v1alpha1.QueryAgentTooOld, "The agent of %s is too old to answer. To upgrade it and opt in: kubectl flotilla join %[1]s --logs", cluster)
	default:
		return podquery.Failf(v1alpha1.QueryNotEnabled, "%s doesn't share logs, events or pods. Its owner opts in with: kubectl flotilla join %[1]s --logs", cluster)
	}
}
