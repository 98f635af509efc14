package workload

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/bundles"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// keptByRemovals returns, by cluster, what the confirmed removals left on the spokes.
func keptByRemovals(set bundles.Set) map[string][]v1alpha1.ObjectReference {
	kept := map[string][]v1alpha1.ObjectReference{}
	for cluster, b := range set {
		if protocol.Removed(b) && len(b.Status.KeptObjects) > 0 {
			kept[cluster] = b.Status.KeptObjects
		}
	}
	return kept
}

// reportKeptObjects records an event for each Bundle in kept that this reconcile deleted. From now on, no status
// lists the objects that its removal left behind.
func (r *reconciler) reportKeptObjects(workload client.Object, kept map[string][]v1alpha1.ObjectReference, remaining bundles.Set) {
	for cluster, objects := range kept {
		if remaining[cluster] != nil {
			continue
		}
		listed := make([]string, len(objects))
		for i, o := range objects {
			listed[i] = o.String()
		}
		r.events.Eventf(workload, nil, corev1.EventTypeNormal, "ObjectsKept", "Remove from "+cluster, "%s",
			text.Line("The share on "+cluster+" is removed. These objects remain there until you delete them: "+strings.Join(listed, ", "), maxEventNote))
	}
}
