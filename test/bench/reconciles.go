package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// countReconciles counts the workloads that the hub reconciles after each kind of change to cluster 0, of region 0.
func (l *largeFleet) countReconciles(ctx context.Context) error {
	l.say("What enqueues workloads")
	agent := l.agents[0]
	count := func(name string, atMost *float64, note string, do func() error) error {
		before, err := awaitIdle(ctx, l.hub)
		if err := errors.Join(err, do()); err != nil {
			return err
		}
		after, err := awaitIdle(ctx, l.hub)
		l.table.add(figure{"Reconciles for " + name, after.reconciles - before.reconciles, "", atMost, note})
		return err
	}
	label := func(key, value string) func() error {
		return func() error {
			rc := &v1alpha1.RemoteCluster{}
			rc.Name = agent.Name
			return l.pools.hub.Patch(ctx, rc, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, key, value)))
		}
	}
	awaitHeartbeat := func() error { return pause(ctx, l.period()+time.Second) }

	// One workload for each region that fits nowhere, and one that selects by a label that no cluster has yet.
	waiting := numbered(late, "waiting", regions)
	err := inParallel(ctx, regions, func(ctx context.Context, i int) error {
		pool := newPool(waiting[i])
		pool.Spec.Template.Resources.Requests[corev1.ResourceCPU] = resource.MustParse("1000")
		pool.Spec.Placement = inRegion(i)
		pool.Spec.Placement.Strategy = v1alpha1.StrategyCapacity
		return l.pools.hub.Create(ctx, pool)
	})
	selective := newPool(client.ObjectKey{Namespace: late, Name: "selective"})
	selective.Spec.Replicas, selective.Spec.Placement = 0, inRegion(0)
	selective.Spec.Placement.ClusterSelector.MatchLabels["gpu"] = "true"
	if err := errors.Join(err, l.pools.hub.Create(ctx, selective)); err != nil {
		return err
	}
	// This must be quick: a workload that waits for capacity is also requeued each minute.
	err = count("a capacity report", new(1.0), fmt.Sprintf("%d workloads wait for capacity, and one may use that cluster", regions), func() error {
		agent.Run("neighbour", 1)
		return awaitHeartbeat()
	})
	for _, key := range waiting {
		err = errors.Join(err, l.pools.hub.Delete(ctx, newPool(key)))
	}
	return errors.Join(err,
		count("a heartbeat from every cluster", new(0.0), "", func() error { return l.idle(awaitHeartbeat) }),
		count("a label that nothing reads", new(0.0), "", label("rack", "7")),
		count("a label that one workload selects by", new(1.0), "", label("gpu", "true")),
		count("a new region", nil, fmt.Sprintf("%d select the old one or the new, and some of those move", len(l.keys)/regions), label("region", "r1")),
	)
}

// idle measures what heartbeats alone cost.
func (l *largeFleet) idle(window func() error) error {
	etcd, apiServer := l.fleet.Hub.PIDs()
	hubBefore, hubErr := costOf(l.hub.PID())
	restBefore, restErr := costOf(etcd, apiServer)
	start := time.Now()
	if err := errors.Join(hubErr, restErr, window()); err != nil {
		return err
	}
	hub, hubErr := costOf(l.hub.PID())
	rest, restErr := costOf(etcd, apiServer)
	seconds := time.Since(start).Seconds()
	l.table.add(figure{"Hub's CPU at rest", (hub.cpu - hubBefore.cpu) / seconds, "cores", nil,
		fmt.Sprintf("API server and etcd %.2f", (rest.cpu-restBefore.cpu)/seconds)})
	return errors.Join(hubErr, restErr)
}
