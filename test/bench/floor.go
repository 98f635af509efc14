package main

import (
	"context"
	"encoding/json"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/test/fleet"
)

const floorNamespace = "floor"

// floor creates directly on the spokes the Deployments that Flotilla would.
type floor struct {
	spokes []*fleet.Spoke
	ready  []*conditionWatch
}

func newFloor(ctx context.Context, f *fleet.Fleet) (*floor, error) {
	fl := &floor{spokes: f.Spokes}
	for _, spoke := range f.Spokes {
		if err := createNamespaces(ctx, spoke.Client, floorNamespace); err != nil {
			return nil, err
		}
		ready, err := watchCondition(ctx, &spoke.Cluster, floorNamespace, &appsv1.Deployment{}, func(d *appsv1.Deployment) bool { return d.Status.ReadyReplicas == 1 })
		if err != nil {
			return nil, err
		}
		fl.ready = append(fl.ready, ready)
	}
	return fl, nil
}

// deploymentOf renders a pool's share of one replica.
func deploymentOf(key client.ObjectKey) (*appsv1.Deployment, error) {
	kind, _ := kinds.Named("WorkerPool")
	current, err := revision.Build(kind, newPool(key), &revision.Objects{}, nil)
	if err != nil {
		return nil, err
	}
	rendered, err := current.Render(revision.Target{})
	if err != nil {
		return nil, err
	}
	d := &appsv1.Deployment{}
	err = json.Unmarshal(rendered.Objects[0].Raw, d)
	// No agent should take an interest in it.
	d.Labels, d.Namespace, d.Spec.Replicas = nil, key.Namespace, new(int32(1))
	return d, err
}

// run returns the time until each pool's Deployment has a ready replica on every spoke.
func (fl *floor) run(ctx context.Context, pools ...client.ObjectKey) (time.Duration, error) {
	deployments, keys := make([]*appsv1.Deployment, len(pools)), make([]client.ObjectKey, len(pools))
	for i, pool := range pools {
		var err error
		if deployments[i], err = deploymentOf(pool); err != nil {
			return 0, err
		}
		keys[i] = client.ObjectKeyFromObject(deployments[i])
	}
	start, n := time.Now(), len(fl.spokes)
	err := inParallel(ctx, len(keys)*n, func(ctx context.Context, i int) error {
		return fl.spokes[i%n].Client.Create(ctx, deployments[i/n].DeepCopy())
	})
	if err != nil {
		return 0, err
	}
	return fl.await(ctx, start, keys)
}

// await returns how long after start the last of those Deployments had a ready replica on every spoke.
func (fl *floor) await(ctx context.Context, start time.Time, keys []client.ObjectKey) (time.Duration, error) {
	var took time.Duration
	for _, ready := range fl.ready {
		end, err := ready.await(ctx, start, keys...)
		if err != nil {
			return 0, err
		}
		took = max(took, end.Sub(start))
	}
	return took, nil
}

// clear returns once the floor's pods are gone, so that Flotilla meets spokes as empty as it did.
func (fl *floor) clear(ctx context.Context) error {
	return inParallel(ctx, len(fl.spokes), func(ctx context.Context, i int) error {
		c := fl.spokes[i].Client
		var all appsv1.DeploymentList
		if err := c.List(ctx, &all, client.InNamespace(floorNamespace)); err != nil {
			return err
		}
		// One call for them all could run out of time.
		if err := inParallel(ctx, len(all.Items), func(ctx context.Context, i int) error { return c.Delete(ctx, &all.Items[i]) }); err != nil {
			return err
		}
		return wait.PollUntilContextCancel(ctx, time.Second, false, func(ctx context.Context) (bool, error) {
			var pods corev1.PodList
			err := c.List(ctx, &pods, client.InNamespace(floorNamespace), client.Limit(1))
			return len(pods.Items) == 0, err
		})
	})
}
