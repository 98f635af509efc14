package heartbeat

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/connection"
)

// gauge reports the spoke's capacity, at most once a beat. A late report is safe, since it says
// which pods it includes.
type gauge struct {
	hub *connection.Hub
	// changes signal that last is out of date.
	changes []<-chan struct{}
	last    *v1alpha1.Capacity
}

// operation is one of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func newGauge(ctx context.Context, hub *connection.Hub) (*gauge, error) {
	g := &gauge{hub: hub}
	for _, kind := range []client.Object{&corev1.Node{}, &corev1.Pod{}, &v1alpha1.AppliedBundle{}} {
		changed, err := hub.Spoke.Changes(ctx, kind)
		if err != nil {
			return nil, err
		}
		g.changes = append(g.changes, changed)
	}
	return g, nil
}

// report writes the capacity in the RemoteCluster's status, if it has changed.
func (g *gauge) report(ctx context.Context, rc *v1alpha1.RemoteCluster) error {
	for _, changed := range g.changes {
		select {
		case <-changed:
			g.last = nil
		default:
		}
	}
	if g.last == nil || g.hub.Spoke.Unwatched(&corev1.Node{}, &corev1.Pod{}) != nil {
		measured, err := measure(ctx, g.hub.Spoke.Finder)
		if cache.Unwatched(err) {
			// Room that can't be seen isn't offered. The watch's failure is logged already.
			return g.write(ctx, rc, &v1alpha1.Capacity{})
		}
		if err != nil {
			return fmt.Errorf("measuring capacity: %w", err)
		}
		g.last = &measured
	}
	return g.write(ctx, rc, g.last)
}

func (g *gauge) write(ctx context.Context, rc *v1alpha1.RemoteCluster, room *v1alpha1.Capacity) error {
	if equality.Semantic.DeepEqual(*room, rc.Status.Capacity) {
		return nil
	}
	// Every field is set, since a patch of only those that differ from an old view would mix two reports.
	patch, err := json.Marshal([]operation{
		{"add", "/status/allocatable", room.Allocatable},
		{"add", "/status/free", room.Free},
		{"add", "/status/nodeShapes", append([]v1alpha1.NodeShape{}, room.NodeShapes...)},
		{"add", "/status/counted", room.Counted},
	})
	if err == nil {
		err = g.hub.GetClient().Status().Patch(ctx, rc.DeepCopy(), client.RawPatch(types.JSONPatchType, patch))
	}
	if err != nil {
		return fmt.Errorf("reporting capacity: %w", err)
	}
	return nil
}

func measure(ctx context.Context, spoke cache.Finder) (v1alpha1.Capacity, error) {
	var nodes corev1.NodeList
	var pods corev1.PodList
	var orders v1alpha1.AppliedBundleList
	for _, list := range []client.ObjectList{&nodes, &pods, &orders} {
		if err := spoke.Cache.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return v1alpha1.Capacity{}, err
		}
	}
	bundleOf := map[types.UID]string{}
	for i := range orders.Items {
		order := &orders.Items[i]
		if order.Spec.Observe.Only {
			continue
		}
		own, err := spoke.Pods(ctx, order)
		if err != nil {
			return v1alpha1.Capacity{}, err
		}
		for j := range own {
			bundleOf[own[j].UID] = order.Name
		}
	}

	tally := capacity.NewTally()
	for i := range nodes.Items {
		tally.AddNode(&nodes.Items[i])
	}
	for i := range pods.Items {
		tally.AddPod(&pods.Items[i], bundleOf[pods.Items[i].UID])
	}
	return tally.Report(), nil
}
