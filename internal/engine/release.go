package engine

import (
	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// ReleaseUnwritten drops the reservations for the shares that a workload's Bundles, by cluster, don't have. Call it
// when a decision couldn't be written. A write that always fails would otherwise hold the capacity for ever.
func (e *Engine) ReleaseUnwritten(workload v1alpha1.WorkloadReference, written map[string]*v1alpha1.Bundle) {
	e.reservations.ReleaseIf(names.Bundle(workload), func(cluster string, r capacity.Reservation) bool {
		return written[cluster] == nil || written[cluster].Spec.Replicas < r.Replicas
	})
}
