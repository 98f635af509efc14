package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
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
	stopWaiting, err := l.waitForRoom(ctx, "waiting")
	selective := newPool(client.ObjectKey{Namespace: late, Name: "selective"})
	selective.Spec.Replicas, selective.Spec.Placement = 0, inRegion(0)
	selective.Spec.Placement.ClusterSelector.MatchLabels["gpu"] = "true"
	if err := errors.Join(err, l.pools.hub.Create(ctx, selective)); err != nil {
		return err
	}
	if err := l.countPerReport(ctx, func() error { agent.Occupy(manyCPUs); return awaitHeartbeat() }); err != nil {
		return err
	}
	return errors.Join(stopWaiting(),
		count("a heartbeat from every cluster", new(0.0), "", func() error { return l.cores("at rest", awaitHeartbeat) }),
		count("a label that nothing reads", new(0.0), "", label("rack", "7")),
		count("a label that one workload selects by", new(1.0), "", label("gpu", "true")),
		count("a new region", nil, fmt.Sprintf("%d select the old one or the new, and some of those move", len(l.keys)/regions), label("region", "r1")),
	)
}

// countPerReport divides by the capacity reports that arrive during do, since other clusters may still report earlier small changes.
// do must be quick: a workload that waits for capacity is also requeued each minute.
func (l *largeFleet) countPerReport(ctx context.Context, do func() error) error {
	var before, after work
	writes, err := writesDuring([]*fleet.Cluster{&l.fleet.Hub.Cluster}, func() (err error) {
		if before, err = awaitIdle(ctx, l.hub); err == nil {
			err = do()
		}
		if err == nil {
			after, err = awaitIdle(ctx, l.hub)
		}
		return err
	})
	if err != nil {
		return err
	}
	reports := len(writes[0].Where(func(w audit.Request) bool { return w.Resource == "remoteclusters" }))
	l.table.add(figure{"Reconciles for a capacity report", (after.reconciles - before.reconciles) / float64(max(1, reports)), "", new(1.0),
		fmt.Sprintf("%d reports; %d workloads wait for capacity, and one may use each cluster", reports, regions)})
	return nil
}
