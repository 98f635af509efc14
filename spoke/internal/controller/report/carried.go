package report

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/spoke/internal/health"
)

// gatherCarried reads a ManifestWorkload's objects from its applier's watches.
func (w *worker) gatherCarried(ctx context.Context, order *v1alpha1.AppliedBundle, in *health.Input) (err error) {
	convert := runtime.DefaultUnstructuredConverter.FromUnstructured
	for _, applied := range in.Outcome.Carried {
		carried := health.Carried{Carried: applied, Live: w.spoke.Appliers.Cached(order.Name, applied.ObjectReference)}
		if carried.Pods, err = w.spoke.PodsOf(ctx, in.Order.Workload.Namespace, applied.ObjectReference); err != nil {
			return err
		}
		in.Carried = append(in.Carried, carried)
		if carried.Live != nil && applied.APIVersion == "v1" && applied.Kind == "Service" {
			var service corev1.Service
			if err := convert(carried.Live.Object, &service); err != nil {
				return err
			}
			in.Services = append(in.Services, service)
		}
	}
	if in.Order.ScaleTarget == nil {
		return nil
	}
	switch live := w.spoke.Appliers.Cached(order.Name, *in.Order.ScaleTarget); {
	case live == nil:
		return nil
	case live.GetKind() == "StatefulSet":
		in.StatefulSet = &appsv1.StatefulSet{}
		return convert(live.Object, in.StatefulSet)
	default:
		in.Deployment = &appsv1.Deployment{}
		return convert(live.Object, in.Deployment)
	}
}
