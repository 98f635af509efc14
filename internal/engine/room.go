package engine

import (
	"cmp"
	"maps"
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
)

type podKey struct{ bundle, revision, clusterInputs string }

// Fit returns how many more of one Bundle's pods fit on a cluster, given all its Bundles, and the
// orders that those don't show yet, by Bundle name.
func (d *Engine) Fit(rc *v1alpha1.RemoteCluster, bundle string, rendered v1alpha1.Rendered, bundles []v1alpha1.Bundle, claims map[string]DesiredBundle) (int64, error) {
	pod, err := d.podOf(bundle, rendered)
	if err != nil {
		return 0, err
	}
	return d.roomLeft(&rc.Status.Capacity, bundles, claims).Fit(pod), nil
}

// roomLeft takes from a report what one cluster's Bundles and claims have yet to use.
func (d *Engine) roomLeft(report *v1alpha1.Capacity, cached []v1alpha1.Bundle, claims map[string]DesiredBundle) *capacity.Free {
	orders, statuses := map[string]DesiredBundle{}, map[string]*v1alpha1.BundleStatus{}
	maps.Copy(orders, claims)
	for i := range cached {
		b := &cached[i]
		if b.Spec.Replicas > orders[b.Name].Replicas {
			orders[b.Name] = DesiredBundle{Replicas: b.Spec.Replicas, Rendered: b.Spec.Rendered}
		}
		statuses[b.Name] = &b.Status
	}

	room, counted := capacity.FreeOf(report), capacity.CountedOf(report)
	for _, bundle := range slices.Sorted(maps.Keys(orders)) {
		order := orders[bundle]
		if pending := counted.Pending(bundle, order.Replicas, cmp.Or(statuses[bundle], &v1alpha1.BundleStatus{})); pending > 0 {
			// Another workload's Bundle that has no pod to read takes no room, and mustn't stall this one.
			if pod, err := d.podOf(bundle, order.Rendered); err == nil {
				room.Reserve(pod, pending)
			}
		}
	}
	return room
}

func (d *Engine) podOf(bundle string, rendered v1alpha1.Rendered) (capacity.Pod, error) {
	key := podKey{bundle, rendered.Revision, rendered.ClusterInputs}
	if pod, ok := d.pods.Get(key); ok {
		return pod, nil
	}
	template, err := revision.Pod(rendered)
	if err != nil {
		return capacity.Pod{}, err
	}
	pod := capacity.PodOf(&template.Spec)
	d.pods.Add(key, pod)
	return pod, nil
}
