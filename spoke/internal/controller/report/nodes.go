package report

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/internal/kube/cached"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// unreadyNodes returns the Ready condition of each of those nodes that isn't ready. There are none while nodes can't be watched.
func (r *clusterReconciler) unreadyNodes(ctx context.Context, bundle string, nodes sets.Set[string]) (map[string]corev1.NodeCondition, error) {
	// Record the nodes before reading them, so that no change is missed in between.
	r.mu.Lock()
	if r.nodes[bundle] = nodes; len(nodes) == 0 {
		delete(r.nodes, bundle)
	}
	r.mu.Unlock()

	unready := map[string]corev1.NodeCondition{}
	for name := range nodes {
		node, err := cached.Get(ctx, r.spoke.Cache, client.ObjectKey{Name: name}, &corev1.Node{})
		if err != nil {
			return nil, cache.IgnoreWatchError(err)
		}
		if ready := readyCondition(node); ready.Status != corev1.ConditionTrue && ready.Status != "" {
			unready[name] = ready
		}
	}
	return unready, nil
}

// bundlesOfNode names the Bundles that have an unready pod on a node.
func (r *clusterReconciler) bundlesOfNode(_ context.Context, node client.Object) (bundles []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for bundle, nodes := range r.nodes {
		if nodes.Has(node.GetName()) {
			bundles = append(bundles, bundle)
		}
	}
	return bundles
}

func sameReadiness(before, after client.Object) bool {
	return readyCondition(before).Status == readyCondition(after).Status
}

// readyCondition is zero for a node that is gone, or that has no such condition.
func readyCondition(obj client.Object) corev1.NodeCondition {
	if node, ok := obj.(*corev1.Node); ok && node != nil {
		return inspect.NodeReadiness(node)
	}
	return corev1.NodeCondition{}
}
