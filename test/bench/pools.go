package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/fleet"
)

const (
	// replicas is a workload's count, and so the number of its Bundles.
	replicas = 3
	// creators is how many creates are in flight in a burst.
	creators = 16
)

func newPool(key client.ObjectKey) *v1alpha1.WorkerPool {
	pool := &v1alpha1.WorkerPool{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	pool.Spec.AteomImage, pool.Spec.Replicas = "example.com/ateom:1", replicas
	pool.Spec.Template = &v1alpha1.WorkerTemplate{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("64Mi"),
	}}}
	return pool
}

func numbered(namespace, prefix string, n int) []client.ObjectKey {
	keys := make([]client.ObjectKey, n)
	for i := range keys {
		keys[i] = client.ObjectKey{Namespace: namespace, Name: fmt.Sprintf("%s-%d", prefix, i)}
	}
	return keys
}

// inParallel calls do for 0 to n-1, with a bounded number in flight, until one fails.
func inParallel(ctx context.Context, n int, do func(context.Context, int) error) error {
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(creators)
	for i := 0; i < n && failed.Err() == nil; i++ {
		group.Go(func() error { return do(failed, i) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return context.Cause(ctx)
}

func createNamespaces(ctx context.Context, c client.Client, names ...string) error {
	return inParallel(ctx, len(names), func(ctx context.Context, i int) error {
		return c.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: names[i]}})
	})
}

// pools creates WorkerPools at a hub, and times them.
type pools struct {
	hub   client.Client
	ready *conditionWatch
}

func followPools(ctx context.Context, f *fleet.Fleet) (*pools, error) {
	ready, err := watchCondition(ctx, &f.Hub.Cluster, "", &v1alpha1.WorkerPool{}, func(p *v1alpha1.WorkerPool) bool {
		return meta.IsStatusConditionTrue(p.Status.Conditions, v1alpha1.ConditionReady)
	})
	return &pools{hub: f.Hub.Client, ready: ready}, err
}

// run creates a pool for each key, changed by edit unless that is nil, and returns the time until all are Ready.
func (p *pools) run(ctx context.Context, edit func(int, *v1alpha1.WorkerPool), keys ...client.ObjectKey) (time.Duration, error) {
	start := time.Now()
	err := inParallel(ctx, len(keys), func(ctx context.Context, i int) error {
		pool := newPool(keys[i])
		if edit != nil {
			edit(i, pool)
		}
		return p.hub.Create(ctx, pool)
	})
	if err != nil {
		return 0, err
	}
	end, err := p.ready.await(ctx, start, keys...)
	return end.Sub(start), err
}
