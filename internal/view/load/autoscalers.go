package load

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// autoscalers lists a workload's FleetAutoscalers. It finds none on an older hub, or for a user who may not list them.
func autoscalers(ctx context.Context, hub *read.Hub, target v1alpha1.WorkloadReference) (found []view.Autoscaler, err error) {
	all, err := read.List[v1alpha1.FleetAutoscaler](ctx, hub, read.Query{Resource: v1alpha1.GroupVersion.WithResource("fleetautoscalers"), Namespace: target.Namespace})
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil, nil
	}
	for i := range all {
		if all[i].Target() == target {
			found = append(found, view.NewAutoscaler(&all[i]))
		}
	}
	return found, err
}
