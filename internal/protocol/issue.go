package protocol

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// AgentAcknowledged reports whether the agent's status describes the Bundle's current spec.
func AgentAcknowledged(b *v1alpha1.Bundle) bool {
	return b.Status.ObservedGeneration == b.Generation
}

// Removed reports whether the agent has confirmed a removal.
func Removed(b *v1alpha1.Bundle) bool {
	return b.Spec.Remove && AgentAcknowledged(b) && b.Status.Removed
}

// UnacknowledgedSpec returns the spec that the agent runs in place of a Diverged Bundle, as reported in
// status.held. It returns nil once the hub has acknowledged that report,
// by repeating its token in spec.supersedes.
func UnacknowledgedSpec(b *v1alpha1.Bundle) *v1alpha1.HeldOrder {
	if held := b.Status.Held; held != nil && held.Token != b.Spec.Supersedes {
		return held
	}
	return nil
}

// RemovalIsStale reports whether the agent runs a spec that is newer than the workload's deletion,
// or than the Bundle's removal. A restored hub must not replay such a removal.
func RemovalIsStale(b *v1alpha1.Bundle, deleted time.Time) bool {
	running := UnacknowledgedSpec(b)
	// A deletionTimestamp is rounded down to a second.
	return running != nil && (running.IssuedAt.After(deleted.Add(time.Second)) || b.Spec.Remove && !running.IssuedAt.Before(&b.Spec.IssuedAt))
}

// WithSpec returns a copy of old with that spec, or nil if nothing would change. It fills in the
// fields that the agent needs for Compare and TooNew. The result shares spec's objects, which may be large.
func WithSpec(old *v1alpha1.Bundle, spec v1alpha1.BundleSpec, now time.Time) *v1alpha1.Bundle {
	spec.IssuedAt, spec.Supersedes, spec.Predecessors = old.Spec.IssuedAt, old.Spec.Supersedes, old.Spec.Predecessors
	spec.MinProtocol = Min(&spec)
	if running := UnacknowledgedSpec(old); running != nil {
		spec.Supersedes = running.Token
	}
	if equality.Semantic.DeepEqual(spec, old.Spec) {
		return nil
	}
	spec.IssuedAt, spec.Predecessors = metav1.NewMicroTime(now), predecessors(old)
	return &v1alpha1.Bundle{ObjectMeta: *old.ObjectMeta.DeepCopy(), Spec: spec}
}

// predecessors lists the generations, up to old's, that the agent may have applied.
func predecessors(old *v1alpha1.Bundle) []v1alpha1.PastOrder {
	if old.Generation == 0 {
		return nil
	}
	past := slices.DeleteFunc(slices.Clone(old.Spec.Predecessors), func(o v1alpha1.PastOrder) bool { return o.Generation < old.Status.ObservedGeneration })
	past = append(past, v1alpha1.PastOrder{Generation: old.Generation, IssuedAt: old.Spec.IssuedAt})
	return past[max(0, len(past)-v1alpha1.MaxPredecessors):]
}

// RemovalSpec returns the spec that tells an agent to remove a share. drained is true if the whole
// cluster is being emptied.
func RemovalSpec(old *v1alpha1.BundleSpec, drained bool) v1alpha1.BundleSpec {
	// The agent needs to know only which object runs the pods, and how to find those pods.
	rendered := v1alpha1.Rendered{Revision: old.Revision, Variant: old.Variant, Observe: old.Observe, ScaleTarget: ScaleTarget(&old.Rendered)}
	if CarriesManifests(old) {
		// An agent that has lost its inventory can't search every kind for their labels.
		rendered.Objects, rendered.SecretTargets = old.Objects, old.SecretTargets
	}
	if d := rendered.Observe.Delegate; d != nil && d.Deployment == "" {
		// Naming the Deployment lets an agent of any protocol remove the pool, even one that declined its last spec.
		rendered.Observe.Delegate = &v1alpha1.Delegate{Deployment: old.Workload.Name, PodSpec: d.PodSpec}
	}
	last := drained && CarriesManifests(old) && rendered.ScaleTarget == nil
	return v1alpha1.BundleSpec{Workload: old.Workload, Rendered: rendered, Remove: true, RemoveLast: last}
}
