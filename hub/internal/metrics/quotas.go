package metrics

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/exporter"
)

var (
	quotasByReason = exporter.NewGauge("flotilla_quotas", "FleetQuotas that have a condition with that reason.", "reason")
	quotaReasons   = []string{v1alpha1.ReasonWithinQuota, v1alpha1.ReasonOverQuota, v1alpha1.ReasonWorkloadsWaiting, v1alpha1.ReasonInvalidSpec}
)

func countQuotas(ctx context.Context, cache client.Reader, s *exporter.Scrape) error {
	var quotas v1alpha1.FleetQuotaList
	if err := cache.List(ctx, &quotas, client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("listing FleetQuotas: %w", err)
	}
	counts := map[string]float64{}
	for i := range quotas.Items {
		for _, c := range quotas.Items[i].Status.Conditions {
			counts[c.Reason]++
		}
	}
	for _, reason := range quotaReasons {
		s.Set(quotasByReason, counts[reason], reason)
	}
	return nil
}
