// Package autoscalers finds a workload's autoscalers in the hub's cache, and keeps the clusters' usage reports.
package autoscalers

import (
	"context"
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/autoscale"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
)

const (
	// byTarget indexes both kinds of autoscaler by the workload that they scale.
	byTarget = "target"
	// maxListed bounds the work for a tenant that gives one workload many autoscalers.
	maxListed = 16
)

// AddIndexes adds the indexes that this package needs.
func AddIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	for _, kind := range []client.Object{&v1alpha1.FleetAutoscaler{}, &autoscalingv2.HorizontalPodAutoscaler{}} {
		if err := indexer.IndexField(ctx, kind, byTarget, indexKeys); err != nil {
			return err
		}
	}
	return nil
}

func indexKeys(obj client.Object) []string {
	var kind, name string
	switch a := obj.(type) {
	case *v1alpha1.FleetAutoscaler:
		kind, name = a.Spec.ScaleTargetRef.Kind, a.Spec.ScaleTargetRef.Name
	case *autoscalingv2.HorizontalPodAutoscaler:
		if ref := a.Spec.ScaleTargetRef; strings.HasPrefix(ref.APIVersion, v1alpha1.GroupVersion.Group+"/") {
			kind, name = ref.Kind, ref.Name
		}
	}
	if _, isWorkload := kinds.Named(kind); !isWorkload {
		return nil
	}
	return []string{kind + "/" + name}
}

// TrimHPA is a cache transform that keeps only a HorizontalPodAutoscaler's name and target.
func TrimHPA(in any) (any, error) {
	if hpa, ok := in.(*autoscalingv2.HorizontalPodAutoscaler); ok {
		*hpa = autoscalingv2.HorizontalPodAutoscaler{
			ObjectMeta: metav1.ObjectMeta{Namespace: hpa.Namespace, Name: hpa.Name, UID: hpa.UID, ResourceVersion: hpa.ResourceVersion},
			Spec:       autoscalingv2.HorizontalPodAutoscalerSpec{ScaleTargetRef: hpa.Spec.ScaleTargetRef},
		}
	}
	return in, nil
}

func list(ctx context.Context, cache client.Reader, target v1alpha1.WorkloadReference, into client.ObjectList) error {
	return cache.List(ctx, into, client.InNamespace(target.Namespace), client.MatchingFields{byTarget: target.Kind + "/" + target.Name},
		client.Limit(maxListed), client.UnsafeDisableDeepCopy)
}

// UsageRequest returns what a workload's Bundles should ask of their agents, or nil if it has no FleetAutoscaler.
func UsageRequest(ctx context.Context, cache client.Reader, target v1alpha1.WorkloadReference) (*v1alpha1.UsageRequest, error) {
	var found v1alpha1.FleetAutoscalerList
	switch err := list(ctx, cache, target, &found); {
	case err != nil || len(found.Items) == 0:
		return nil, err
	case len(found.Items) > 1:
		// None of them is active, so no container is needed.
		return &v1alpha1.UsageRequest{}, nil
	default:
		return autoscale.RequestOf(&found.Items[0].Spec), nil
	}
}

// Rival names another autoscaler of a's target, or returns "".
func Rival(ctx context.Context, cache client.Reader, a *v1alpha1.FleetAutoscaler) (string, error) {
	var ours v1alpha1.FleetAutoscalerList
	var hpas autoscalingv2.HorizontalPodAutoscalerList
	for _, into := range []client.ObjectList{&ours, &hpas} {
		if err := list(ctx, cache, a.Target(), into); err != nil {
			return "", err
		}
	}
	if max(len(ours.Items), len(hpas.Items)) == maxListed {
		// A full list is another sample each time, and a name from it would keep changing the status.
		return "Another autoscaler", nil
	}
	var rivals []string
	for i := range ours.Items {
		if name := ours.Items[i].Name; name != a.Name {
			rivals = append(rivals, "FleetAutoscaler "+name)
		}
	}
	for i := range hpas.Items {
		rivals = append(rivals, "HorizontalPodAutoscaler "+hpas.Items[i].Name)
	}
	if len(rivals) == 0 {
		return "", nil
	}
	return slices.Min(rivals), nil
}
