// Package metrics computes the hub's metrics from the statuses in its cache.
package metrics

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/workloads"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/kube/exporter"
)

// The label is "spoke" because many Prometheus setups add their own "cluster" label.
var (
	clusterReady    = exporter.NewGauge("flotilla_cluster_ready", "1 while a spoke's heartbeat arrives, with the reason of its Ready condition.", "spoke", "reason")
	clusterOrphans  = exporter.NewGauge("flotilla_cluster_orphans", "Workloads that run on a live spoke and have no Bundle.", "spoke")
	clusterRemovals = exporter.NewGauge("flotilla_cluster_pending_removals", "Workloads that a spoke will remove when it returns.", "spoke")
	tokenExpiry     = exporter.NewGauge("flotilla_cluster_token_expiry_timestamp_seconds", "When the token that connects a spoke expires, by its last report.", "spoke")
	tokenLifetime   = exporter.NewGauge("flotilla_cluster_token_lifetime_seconds", "The lifetime that an API server granted to that token.", "spoke")

	byReadyReason  = exporter.NewGauge("flotilla_workloads", "Workloads, by the reason of their Ready condition.", "kind", "reason")
	byPlacedReason = exporter.NewGauge("flotilla_placements", "Workloads, by the reason of their Placed condition.", "kind", "reason")

	desiredReplicas  = exporter.NewGauge("flotilla_desired_replicas", "Replicas that should run.", "kind")
	readyReplicas    = exporter.NewGauge("flotilla_ready_replicas", "Replicas that are ready on live spokes.", "kind")
	unplacedReplicas = exporter.NewGauge("flotilla_unplaced_replicas", "Replicas that have no spoke to go to.", "kind")
)

// other stands for a reason that isn't listed, or a condition that the hub has yet to write. So a user
// who may write a status can't create new series.
const other = "Other"

var (
	clusterReasons = []string{v1alpha1.ReasonHeartbeat, v1alpha1.ReasonSilent, v1alpha1.ReasonNeverJoined, v1alpha1.ReasonSetupFailed}
	readyReasons   = []string{
		v1alpha1.ReasonReady, v1alpha1.ReasonProgressing, v1alpha1.ReasonFailing, v1alpha1.ReasonUnplaced, v1alpha1.ReasonClusterSilent,
		v1alpha1.ReasonAwaitingApproval, v1alpha1.ReasonPaused, v1alpha1.ReasonRemoving, v1alpha1.ReasonHubError,
		v1alpha1.ReasonRolloutHalted, v1alpha1.ReasonRolledBack, v1alpha1.ReasonInvalidSpec, v1alpha1.ReasonMissingInput,
		v1alpha1.ReasonFleetQuotaExceeded, other,
	}
	placedReasons = []string{
		v1alpha1.ReasonPlaced, v1alpha1.ReasonMoving, v1alpha1.ReasonUnplaced, v1alpha1.ReasonSpilled,
		v1alpha1.ReasonFailedOver, v1alpha1.ReasonFailoverHeld, v1alpha1.ReasonPinned, v1alpha1.ReasonFleetQuotaExceeded, other,
	}
)

// FromCache returns a reader of the gauges for all clusters and workloads in cache.
func FromCache(cache client.Reader) exporter.Reader {
	return func(ctx context.Context, s *exporter.Scrape) error {
		var clusters v1alpha1.RemoteClusterList
		if err := cache.List(ctx, &clusters, client.UnsafeDisableDeepCopy); err != nil {
			return fmt.Errorf("listing RemoteClusters: %w", err)
		}
		for i := range clusters.Items {
			countCluster(s, &clusters.Items[i])
		}
		if err := countQuotas(ctx, cache, s); err != nil {
			return err
		}
		for _, kind := range kinds.All() {
			items, err := workloads.List(ctx, cache, kind)
			if err != nil {
				return fmt.Errorf("listing %s: %w", kind.Plural, err)
			}
			countKind(s, kind.Name, items)
		}
		return countAutoscalers(ctx, cache, s)
	}
}

func countCluster(s *exporter.Scrape, rc *v1alpha1.RemoteCluster) {
	var ready metav1.Condition
	if c := meta.FindStatusCondition(rc.Status.Conditions, v1alpha1.ConditionReady); c != nil {
		ready = *c
	}
	live := ready.Status == metav1.ConditionTrue
	s.SetBool(clusterReady, live, rc.Name, knownOrOther(clusterReasons, ready.Reason))
	s.Set(clusterRemovals, float64(rc.Status.PendingRemovalCount), rc.Name)
	if t := rc.Status.Token; t != nil && t.ExpiresAt != nil {
		s.Set(tokenExpiry, float64(t.ExpiresAt.Unix()), rc.Name)
		s.Set(tokenLifetime, float64(t.LifetimeSeconds), rc.Name)
	}
	if live {
		s.Set(clusterOrphans, float64(rc.Status.OrphanCount), rc.Name)
	}
}

func countKind(s *exporter.Scrape, kind string, all []unstructured.Unstructured) {
	var desired, ready, unplaced int64
	byReady, byPlaced := map[string]float64{}, map[string]float64{}
	for i := range all {
		status := workloads.StatusOf(&all[i])
		desired, ready, unplaced = desired+status.DesiredReplicas, ready+status.ReadyReplicas, unplaced+status.UnplacedReplicas
		byReady[knownOrOther(readyReasons, status.Reason(v1alpha1.ConditionReady))]++
		byPlaced[knownOrOther(placedReasons, status.Reason(v1alpha1.ConditionPlaced))]++
	}
	s.Set(desiredReplicas, float64(desired), kind)
	s.Set(readyReplicas, float64(ready), kind)
	s.Set(unplacedReplicas, float64(unplaced), kind)
	for _, reason := range readyReasons {
		s.Set(byReadyReason, byReady[reason], kind, reason)
	}
	for _, reason := range placedReasons {
		s.Set(byPlacedReason, byPlaced[reason], kind, reason)
	}
}

func knownOrOther(reasons []string, reason string) string {
	if slices.Contains(reasons, reason) {
		return reason
	}
	return other
}
