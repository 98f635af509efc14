package sync

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// errStillNeeded means that a removal waits for another workload's pods.
var errStillNeeded = errors.New("may use its objects")

// checkRemoveLast delays a removal with removeLast while other workloads in its namespace have
// pods. Meanwhile the previous AppliedBundle keeps the objects repaired.
func (r *clusterReconciler) checkRemoveLast(ctx context.Context, b *v1alpha1.Bundle, applied *v1alpha1.AppliedBundle) error {
	if !b.Spec.RemoveLast || applied == nil || applied.Spec.Remove {
		return nil
	}
	namespace := &corev1.Namespace{}
	namespace.Name = applied.Spec.Workload.Namespace
	for _, name := range slices.Sorted(slices.Values(r.spoke.BundlesInNamespace(ctx, namespace))) {
		other, err := r.spoke.GetAppliedBundle(ctx, name)
		if err != nil {
			return err
		}
		// Don't wait for an orphan: no drain moves it.
		if atHub, _ := r.hub.Bundle(ctx, name); other == nil || other.Spec.Observe.Only || atHub == nil {
			continue
		}
		pods, err := r.spoke.Pods(other)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !inspect.PodEnded(&pod) }) {
			return fmt.Errorf("it leaves the drained cluster after the pods of %s, which %w", other.Spec.Workload, errStillNeeded)
		}
	}
	return nil
}
