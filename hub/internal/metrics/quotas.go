package metrics

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/exporter"
)

// Only an administrator makes quotas, so a series for each is safe. Prometheus gives the hub's own namespace the label "namespace".
var (
	quotaHard     = exporter.NewGauge("flotilla_quota_hard", "A FleetQuota's limit.", "quota_namespace", "quota", "resource")
	quotaUsed     = exporter.NewGauge("flotilla_quota_used", "What a FleetQuota's namespace is charged.", "quota_namespace", "quota", "resource")
	quotaLimiting = exporter.NewGauge("flotilla_quota_limiting", "1 while a FleetQuota holds back replicas or a revision.", "quota_namespace", "quota")
)

func countQuotas(ctx context.Context, cache client.Reader, s *exporter.Scrape) error {
	var quotas v1alpha1.FleetQuotaList
	if err := cache.List(ctx, &quotas, client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("listing FleetQuotas: %w", err)
	}
	for i := range quotas.Items {
		q := &quotas.Items[i]
		s.SetBool(quotaLimiting, meta.IsStatusConditionTrue(q.Status.Conditions, v1alpha1.ConditionLimiting), q.Namespace, q.Name)
		for key, hard := range q.Spec.Hard {
			s.Set(quotaHard, hard.AsApproximateFloat64(), q.Namespace, q.Name, string(key))
			if used, known := q.Status.Used[key]; known {
				s.Set(quotaUsed, used.AsApproximateFloat64(), q.Namespace, q.Name, string(key))
			}
		}
	}
	return nil
}
