package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// manyCPUs is a fifth of a simulated cluster, which is no minor change of its room.
const manyCPUs = 20

// cores measures how many cores the hub and its servers use during a window.
func (l *largeFleet) cores(when string, window func() error) error {
	start := time.Now()
	cpu, err := cpuDuring(window, []int{l.hub.PID()}, serversOf(&l.fleet.Hub.Cluster))
	seconds := time.Since(start).Seconds()
	l.table.add(figure{"Hub's CPU " + when, cpu[0] / seconds, "cores", nil, ""})
	l.table.add(figure{"  Its API server's and etcd's " + when, cpu[1] / seconds, "cores", nil, ""})
	return err
}

func (l *largeFleet) defaultHeartbeat(ctx context.Context) error {
	l.say("The default heartbeat")
	const period = defaultHeartbeatSeconds * time.Second
	for _, agent := range l.agents {
		agent.SetPeriod(period)
		defer agent.SetPeriod(l.period())
	}
	return errors.Join(pause(ctx, l.period()), l.cores("at the default heartbeat", func() error { return pause(ctx, 2*period) }))
}

// byRoom measures the strategies that read every cluster's room, and a fleet whose room never stays the same.
func (l *largeFleet) byRoom(ctx context.Context) error {
	for s, strategy := range []v1alpha1.Strategy{v1alpha1.StrategyCapacity, v1alpha1.StrategyPacked} {
		l.say("Strategy %s", strategy)
		var times []time.Duration
		for _, key := range numbered(late, fmt.Sprint("room-", s), samples/2) {
			took, err := l.pools.run(ctx, func(_ int, pool *v1alpha1.WorkerPool) { pool.Spec.Placement = &v1alpha1.Placement{Strategy: strategy} }, key)
			if err != nil {
				return err
			}
			times = append(times, took)
		}
		l.table.add(figure{fmt.Sprintf("A new %s workload to Ready, p50 of 10", strategy), percentile(times, 50).Seconds(), "s", nil,
			fmt.Sprintf("slowest %.2f s", slices.Max(times).Seconds())})
	}

	l.say("Room that changes at every heartbeat")
	stopWaiting, err := l.waitForRoom(ctx, "churn")
	if err != nil {
		return err
	}
	churn := func(steps ...int64) func() error {
		return func() (err error) {
			for _, cpus := range steps {
				for _, agent := range l.agents {
					agent.Occupy(cpus)
				}
				err = errors.Join(err, pause(ctx, l.period()))
			}
			return err
		}
	}
	return errors.Join(
		l.cores("while all room changes much", churn(manyCPUs+1, 1)),
		l.cores("while all room changes a little", churn(2, 3, 2, 3, 2, 3)),
		stopWaiting())
}

// waitForRoom creates, for each region, a workload that fits nowhere. stop deletes them.
func (l *largeFleet) waitForRoom(ctx context.Context, prefix string) (stop func() error, err error) {
	keys := numbered(late, prefix, regions)
	stop = func() error {
		return inParallel(ctx, regions, func(ctx context.Context, i int) error { return l.pools.hub.Delete(ctx, newPool(keys[i])) })
	}
	return stop, inParallel(ctx, regions, func(ctx context.Context, i int) error {
		pool := newPool(keys[i])
		pool.Spec.Template.Resources.Requests[corev1.ResourceCPU] = resource.MustParse("1000")
		pool.Spec.Placement = inRegion(i)
		pool.Spec.Placement.Strategy = v1alpha1.StrategyCapacity
		return l.pools.hub.Create(ctx, pool)
	})
}
