package revision

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
)

// PlacedPods returns the pods that a cluster is chosen for: the pod that a share counts, or every pod of an undivided ManifestWorkload.
func PlacedPods(rendered v1alpha1.Rendered) (pods []*corev1.PodSpec, err error) {
	templates, err := templatesOf(rendered)
	target := protocol.ScaleTarget(&rendered)
	for _, t := range templates {
		if target == nil || t.object == *target {
			pods = append(pods, &t.pod.Spec)
		}
	}
	return pods, err
}
