package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
)

// everywhere counts the status writes of one workload on every cluster, and finds the longest gap between
// them. The target allows two a second, and a first and a last.
func (l *largeFleet) everywhere(ctx context.Context) error {
	l.say("One workload on every cluster")
	key := client.ObjectKey{Namespace: late, Name: "everywhere"}
	count := func(state string, do func() error) error {
		start := time.Now()
		var took time.Duration
		writes, err := writesDuring([]*fleet.Cluster{&l.fleet.Hub.Cluster}, func() error {
			err := do()
			took = time.Since(start)
			return errors.Join(err, pause(ctx, settle))
		})
		if err != nil {
			return err
		}
		statuses := writes[0].Where(func(w audit.Request) bool { return w.Name == key.Name && w.Subresource == "status" })
		l.table.add(figure{"Status writes of one workload on all clusters, " + state, float64(len(statuses)), "", new(float64(2*(took/time.Second) + 2)), fmt.Sprintf("in %.1f s", took.Seconds())})
		var still time.Duration
		last := start
		for _, w := range statuses {
			still, last = max(still, w.Time.Sub(last)), w.Time
		}
		still = max(still, start.Add(took).Sub(last))
		l.table.add(figure{"  Its status stood still while it was " + state, still.Seconds(), "s", new(3.0), ""})
		return nil
	}
	err := count("starting", func() error {
		_, err := l.pools.run(ctx, func(_ int, pool *v1alpha1.WorkerPool) {
			pool.Spec.Replicas, pool.Spec.Placement = 1, &v1alpha1.Placement{Strategy: v1alpha1.StrategyDuplicated}
		}, key)
		return err
	})
	if err != nil {
		return err
	}
	return count("being deleted", func() error {
		if err := l.pools.hub.Delete(ctx, newPool(key)); err != nil {
			return err
		}
		return wait.PollUntilContextCancel(ctx, 250*time.Millisecond, false, func(ctx context.Context) (bool, error) {
			err := l.pools.hub.Get(ctx, key, &v1alpha1.WorkerPool{})
			return err != nil, client.IgnoreNotFound(err)
		})
	})
}

// failover silences a cluster, and has another tenant start a burst ten seconds before the replacement is due.
func (l *largeFleet) failover(ctx context.Context) error {
	const after, noisy = 10 * time.Second, "noisy"
	l.say("A failover during another tenant's burst")
	lost, key := l.agents[1], client.ObjectKey{Namespace: late, Name: "victim"}
	_, err := l.pools.run(ctx, func(_ int, pool *v1alpha1.WorkerPool) {
		pool.Spec.Placement = &v1alpha1.Placement{
			ClusterMatch: v1alpha1.ClusterMatch{ClusterNames: []string{lost.Name, l.agents[2].Name}},
			Failover:     &v1alpha1.Failover{AfterSeconds: new(int32(after / time.Second))},
		}
	}, key)
	if err := errors.Join(err, createNamespaces(ctx, l.pools.hub, noisy)); err != nil {
		return err
	}
	lost.Stop()
	var silent plan.Cluster
	err = wait.PollUntilContextCancel(ctx, 250*time.Millisecond, false, func(ctx context.Context) (bool, error) {
		var rc v1alpha1.RemoteCluster
		err := l.pools.hub.Get(ctx, client.ObjectKey{Name: lost.Name}, &rc)
		silent = plan.ClusterOf(&rc)
		return !silent.Live, err
	})
	if err != nil {
		return err
	}
	due, keys := silent.Since.Add(after), numbered(noisy, "pool", 1000)
	var burst errgroup.Group
	burst.Go(func() error {
		_, err := l.pools.run(ctx, halfByRegion, keys...)
		return err
	})
	end, err := l.pools.ready.await(ctx, due, key)
	outstanding := l.pools.ready.countUnmet(keys)
	if err == nil && outstanding == 0 {
		err = errors.New("the burst was over before the failover, so it shows nothing")
	}
	l.table.add(figure{"Failover during another tenant's burst, due to Ready", end.Sub(due).Seconds(), "s", new(2.0),
		fmt.Sprintf("%d of that tenant's %d weren't Ready yet", outstanding, len(keys))})
	return errors.Join(err, burst.Wait())
}
