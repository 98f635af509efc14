package engine

import (
	"strings"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
)

// policy compiles the workload's placement and rollout, with what a ManifestWorkload's own fields add to them.
func (d *Draft) policy() (plan.Policy, error) {
	policy, err := plan.Compile(d.Workload.FleetSpec())
	if w, ok := d.Workload.(*v1alpha1.ManifestWorkload); ok {
		if w.Spec.Divide == "" {
			policy.Duplicate()
		}
		if w.Spec.Volumes == v1alpha1.VolumesPinned {
			policy.Pin()
		}
	}
	return policy, err
}

// ordered reports whether the workload's replicas are a StatefulSet's.
func (d *Draft) ordered() bool {
	w, ok := d.Workload.(*v1alpha1.ManifestWorkload)
	return d.Kind.Ordered || ok && strings.HasPrefix(w.Spec.Divide, "statefulset.apps/")
}
