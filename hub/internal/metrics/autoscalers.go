package metrics

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/exporter"
)

var autoscalerGauges = []struct {
	gauge     exporter.Gauge
	condition string
	reasons   []string
}{
	{
		exporter.NewGauge("flotilla_autoscalers", "FleetAutoscalers, by the reason of their Ready condition.", "reason"),
		v1alpha1.ConditionReady,
		[]string{
			v1alpha1.ReasonReady, v1alpha1.ReasonScalingDisabled, v1alpha1.ReasonInvalidSpec, v1alpha1.ReasonTargetNotFound,
			v1alpha1.ReasonTargetDuplicated, v1alpha1.ReasonTargetUndivided, v1alpha1.ReasonAnotherAutoscaler, v1alpha1.ReasonMissingRequest,
			v1alpha1.ReasonFailedGetResourceMetric, v1alpha1.ReasonFailedUpdateScale, v1alpha1.ProblemAgentTooOld,
			v1alpha1.UsageNoMetricsAPI, v1alpha1.UsageForbidden, v1alpha1.UsageFailing, other,
		},
	},
	{
		exporter.NewGauge("flotilla_autoscalers_limited", "FleetAutoscalers, by the reason of their ScalingLimited condition.", "reason"),
		v1alpha1.ConditionScalingLimited,
		[]string{
			v1alpha1.ReasonDesiredWithinRange, v1alpha1.ReasonTooFewReplicas, v1alpha1.ReasonTooManyReplicas, v1alpha1.ReasonScaleUpLimit,
			v1alpha1.ReasonScaleDownLimit, v1alpha1.ReasonClusterSilent, v1alpha1.ReasonFailoverHeld, v1alpha1.ReasonUsageUnknown, other,
		},
	},
}

func countAutoscalers(ctx context.Context, cache client.Reader, s *exporter.Scrape) error {
	var all v1alpha1.FleetAutoscalerList
	if err := cache.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("listing FleetAutoscalers: %w", err)
	}
	for _, g := range autoscalerGauges {
		counts := map[string]float64{}
		for i := range all.Items {
			reason := other
			if c := meta.FindStatusCondition(all.Items[i].Status.Conditions, g.condition); c != nil {
				reason = knownOrOther(g.reasons, c.Reason)
			}
			counts[reason]++
		}
		for _, reason := range g.reasons {
			s.Set(g.gauge, counts[reason], reason)
		}
	}
	return nil
}
