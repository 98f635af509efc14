package sync

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
)

// errStillNeeded means that a removal waits for another workload's pods.
var errStillNeeded = errors.New("may use its objects")

// checkUnneeded holds back a removal with removeLast, while other workloads of its namespace have pods.
// The order that the spoke holds meanwhile keeps the objects repaired.
func (w *worker) checkUnneeded(ctx context.Context, b *v1alpha1.Bundle, held *v1alpha1.AppliedBundle) error {
	if !b.Spec.RemoveLast || held == nil || held.Spec.Remove {
		return nil
	}
	namespace := &corev1.Namespace{}
	namespace.Name = held.Spec.Workload.Namespace
	for _, name := range slices.Sorted(slices.Values(w.spoke.Tenants(ctx, namespace))) {
		other, err := w.spoke.GetAppliedBundle(ctx, name)
		if err != nil {
			return err
		}
		// No drain moves an orphan.
		if ordered, _ := w.hub.Bundle(ctx, name); other == nil || other.Spec.Observe.Only || ordered == nil {
			continue
		}
		pods, err := w.spoke.Pods(ctx, other)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !cache.Ended(&pod) }) {
			return fmt.Errorf("it leaves the drained cluster after the pods of %s, which %w", other.Spec.Workload, errStillNeeded)
		}
	}
	return nil
}
