package link

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/spoke/inventory"
)

// errStillNeeded means that a removal waits for another workload's pods.
var errStillNeeded = errors.New("may use its objects")

// checkUnneeded holds back the removal of an undivided ManifestWorkload from a drained cluster, while
// other workloads of its namespace have pods there. It may hold the accounts and policies that those
// need, and a copy is replaced at once, long before they are.
func (w *worker) checkUnneeded(ctx context.Context, held *v1alpha1.AppliedBundle) error {
	if held == nil || held.Spec.Remove || !protocol.CarriesManifests(&held.Spec.BundleSpec) || held.Spec.ScaleTarget != nil {
		return nil
	}
	rc, err := w.hub.RemoteCluster(ctx)
	if err != nil || !slices.ContainsFunc(rc.Spec.Taints, func(t clusterv1.Taint) bool { return t.Key == v1alpha1.TaintDrain }) {
		return err
	}
	namespace := &corev1.Namespace{}
	namespace.Name = held.Spec.Workload.Namespace
	for _, name := range slices.Sorted(slices.Values(w.spoke.Tenants(ctx, namespace))) {
		other, err := w.spoke.Order(ctx, name)
		if err != nil {
			return err
		}
		if other == nil || other.Spec.Observe.Only {
			continue
		}
		pods, err := w.spoke.Pods(ctx, other)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !inventory.Ended(&pod) }) {
			return fmt.Errorf("it leaves the drained cluster after the pods of %s, which %w", other.Spec.Workload, errStillNeeded)
		}
	}
	return nil
}
