package engine

import (
	"strings"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
)

// policy compiles the workload's placement and rollout, with what a ManifestWorkload's own fields add to them.
func (s *Snapshot) policy() (plan.Policy, error) {
	policy, err := plan.Compile(s.Workload.FleetSpec())
	if w, ok := s.Workload.(*v1alpha1.ManifestWorkload); ok {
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
func (s *Snapshot) ordered() bool {
	w, ok := s.Workload.(*v1alpha1.ManifestWorkload)
	return s.Kind.Ordered || ok && strings.HasPrefix(w.Spec.Divide, "statefulset.apps/")
}
