package heartbeat

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/provider"
)

// capacityReporter reports the spoke's capacity, at most once for each heartbeat. A
// late report is safe, because it says which pods it includes.
type capacityReporter struct {
	hub *provider.Hub
	// changes signal that last is out of date.
	changes []<-chan struct{}
	last    *v1alpha1.Capacity
	pacer   capacity.Pacer
	// labelKeys and orphans are the inputs from the hub that last was measured with.
	labelKeys []string
	orphans   []v1alpha1.WorkloadReference
}

// patchOperation is one operation of a JSON patch.
type patchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func newCapacityReporter(ctx context.Context, hub *provider.Hub) (*capacityReporter, error) {
	c := &capacityReporter{hub: hub}
	for _, kind := range []client.Object{&corev1.Node{}, &corev1.Pod{}, &v1alpha1.AppliedBundle{}} {
		changed, err := hub.Spoke.Cache.Changes(ctx, kind)
		if err != nil {
			return nil, err
		}
		c.changes = append(c.changes, changed)
	}
	return c, nil
}

// report writes the capacity in the RemoteCluster's status, if it has changed.
func (c *capacityReporter) report(ctx context.Context, rc *v1alpha1.RemoteCluster) error {
	orphans, err := orphansOf(ctx, c.hub)
	if err != nil {
		return fmt.Errorf("listing orphans: %w", err)
	}
	if !slices.Equal(orphans, c.orphans) || !slices.Equal(rc.Spec.NodeLabelKeys, c.labelKeys) {
		c.last, c.orphans, c.labelKeys = nil, orphans, rc.Spec.NodeLabelKeys
	}
	for _, changed := range c.changes {
		select {
		case <-changed:
			c.last = nil
		default:
		}
	}
	if c.last == nil || c.hub.Spoke.Cache.CheckWatches(&corev1.Node{}, &corev1.Pod{}) != nil {
		measured, err := c.measure(ctx)
		if cache.IsWatchError(err) {
			// Offer no capacity while it can't be measured. The watch's failure is already logged.
			// Keep the labels and the orphans' requests: without them, replicas would move here and quotas would open.
			return c.write(ctx, rc, &v1alpha1.Capacity{NodeLabels: rc.Status.NodeLabels, OrphanRequests: rc.Status.OrphanRequests})
		}
		if err != nil {
			return fmt.Errorf("measuring capacity: %w", err)
		}
		c.last = &measured
	}
	return c.write(ctx, rc, c.last)
}

func (c *capacityReporter) write(ctx context.Context, rc *v1alpha1.RemoteCluster, measured *v1alpha1.Capacity) error {
	if !c.pacer.Due(&rc.Status.Capacity, measured) {
		return nil
	}
	// Set every field. A patch of only the fields that differ from a stale cache would mix two reports.
	patch, err := json.Marshal([]patchOperation{
		{"add", "/status/allocatable", measured.Allocatable},
		{"add", "/status/free", measured.Free},
		{"add", "/status/schedulableNodes", measured.SchedulableNodes},
		{"add", "/status/maxNodeAllocatable", measured.MaxNodeAllocatable},
		{"add", "/status/nodeShapes", append([]v1alpha1.NodeShape{}, measured.NodeShapes...)},
		{"add", "/status/nodeLabels", measured.NodeLabels},
		{"add", "/status/counted", measured.Counted},
		{"add", "/status/orphanRequests", append([]v1alpha1.NamespaceRequests{}, measured.OrphanRequests...)},
	})
	if err == nil {
		err = c.hub.GetClient().Status().Patch(ctx, rc.DeepCopy(), client.RawPatch(types.JSONPatchType, patch))
	}
	if err != nil {
		return fmt.Errorf("reporting capacity: %w", err)
	}
	return nil
}

func (c *capacityReporter) measure(ctx context.Context) (v1alpha1.Capacity, error) {
	spoke := c.hub.Spoke
	var nodes corev1.NodeList
	var bundles v1alpha1.AppliedBundleList
	for _, list := range []client.ObjectList{&nodes, &bundles} {
		if err := spoke.Cache.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return v1alpha1.Capacity{}, err
		}
	}
	tally, bundleOf, orphans := capacity.NewTally(c.labelKeys...), map[types.UID]string{}, sets.New(c.orphans...)
	for i := range bundles.Items {
		applied := &bundles.Items[i]
		if applied.Spec.Observe.Only {
			continue
		}
		own, err := spoke.Pods(applied)
		if err != nil {
			return v1alpha1.Capacity{}, err
		}
		for j := range own {
			bundleOf[own[j].UID] = applied.Name
		}
		if !orphans.Has(applied.Spec.Workload) {
			continue
		}
		undivided, err := spoke.UndividedPods(applied)
		if err != nil {
			return v1alpha1.Capacity{}, err
		}
		all := slices.Concat(own, undivided)
		for j := range all {
			tally.AddOrphanPod(&all[j], applied.Spec.Workload.Namespace)
		}
	}

	for i := range nodes.Items {
		tally.AddNode(&nodes.Items[i])
	}
	err := spoke.Cache.EachPod(metav1.NamespaceAll, labels.Everything(), func(pod *corev1.Pod) { tally.AddPod(pod, bundleOf[pod.UID]) })
	return tally.Report(), err
}
