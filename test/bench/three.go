package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/test/fleet"
)

const (
	tenant  = "bench"
	samples = 20
	burst   = 200
	// settle lets the controllers finish with one sample before the next.
	settle = 500 * time.Millisecond
)

// three measures a hub and three spokes, all real but for the kubelets.
func (b *bench) three(ctx context.Context) error {
	return b.onFleet(ctx, "three", fleet.Options{Audit: true}, func(f *fleet.Fleet) (err error) {
		t := &three{bench: b, fleet: f, table: b.results.table("A hub and three spokes; each workload has a replica on each")}
		if t.pools, err = followPools(ctx, f); err != nil {
			return err
		}
		if t.floor, err = newFloor(ctx, f); err != nil {
			return err
		}
		if err := createNamespaces(ctx, f.Hub.Client, tenant); err != nil {
			return err
		}
		for _, step := range []func(context.Context) error{t.single, t.burst, t.rest, t.drift, t.logTail, t.memory} {
			if err := step(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}

type three struct {
	*bench
	fleet *fleet.Fleet
	table *table
	pools *pools
	floor *floor
}

func (t *three) agents() (pids []int) {
	for _, spoke := range t.fleet.Spokes {
		pids = append(pids, spoke.Agent.PID())
	}
	return pids
}

// single alternates with the floor, so that both meet the same machine.
func (t *three) single(ctx context.Context) error {
	t.say("One workload at a time")
	var floors, ours []time.Duration
	for _, key := range numbered(tenant, "single", samples+1) {
		direct, err := t.floor.run(ctx, client.ObjectKey{Namespace: floorNamespace, Name: key.Name})
		if err := errors.Join(err, pause(ctx, settle)); err != nil {
			return err
		}
		took, err := t.pools.run(ctx, nil, key)
		if err := errors.Join(err, pause(ctx, settle)); err != nil {
			return err
		}
		floors, ours = append(floors, direct), append(ours, took)
	}
	// The first of each waits for its namespace's service account.
	direct, took := percentile(floors[1:], 50), percentile(ours[1:], 50)
	t.table.add(figure{"One workload to Ready, p50 of 20", took.Seconds() / direct.Seconds(), "× floor", new(1.8),
		fmt.Sprintf("%.0f ms; floor %.0f ms", milliseconds(took), milliseconds(direct))})
	return nil
}

func (t *three) burst(ctx context.Context) error {
	t.say("%d Deployments on each spoke, directly", burst)
	direct, err := t.floor.run(ctx, numbered(floorNamespace, "burst", burst)...)
	if err := errors.Join(err, t.floor.clear(ctx), pause(ctx, defaultHeartbeatSeconds*time.Second)); err != nil {
		return err
	}
	t.say("%d workloads at once", burst)
	own := append(t.agents(), t.fleet.Hub.Controller.PID())
	before, err := costOf(own...)
	if err != nil {
		return err
	}
	t.record(ctx, "three-hub", programProfiler(t.fleet.Hub.Controller), 2*direct)
	t.record(ctx, "three-agent", programProfiler(t.fleet.Spokes[0].Agent), 2*direct)
	var took time.Duration
	writes, err := writesDuring(t.fleet.Clusters(), func() (err error) {
		took, err = t.pools.run(ctx, nil, numbered(tenant, "burst", burst)...)
		// The last capacity reports come with the next heartbeats.
		return errors.Join(err, pause(ctx, (defaultHeartbeatSeconds+2)*time.Second))
	})
	if err != nil {
		return err
	}
	after, err := costOf(own...)
	atHub, atSpokes := writes[0], slices.Concat(writes[1:]...)
	t.table.add(figure{"200 at once, until all are Ready", took.Seconds() / direct.Seconds(), "× floor", new(2.0),
		fmt.Sprintf("%.1f s; floor %.1f s", took.Seconds(), direct.Seconds())})
	t.table.add(figure{"CPU for those, hub and agents", after.cpu - before.cpu, "s", new(10.0), ""})
	t.table.add(figure{"Hub writes a workload", float64(len(atHub)) / burst, "", new(14.0), breakdown(atHub, burst)})
	t.table.add(figure{"Spoke writes a workload", float64(len(atSpokes)) / burst, "", new(6.0), breakdown(atSpokes, burst)})
	return err
}

func (t *three) rest(ctx context.Context) error {
	t.say("At rest")
	writes, err := writesDuring(t.fleet.Clusters(), func() error { return pause(ctx, time.Minute) })
	if err != nil {
		return err
	}
	all := slices.Concat(writes...)
	t.table.add(figure{"Writes in a minute at rest, bar Leases", float64(len(all)), "", new(0.0), breakdown(all, 1)})
	return nil
}

// drift times from before the edit is sent until a watch shows it undone.
func (t *three) drift(ctx context.Context) error {
	t.say("Drift")
	spoke := t.fleet.Spokes[0]
	ordered, err := watchCondition(ctx, &spoke.Cluster, tenant, &appsv1.Deployment{}, func(d *appsv1.Deployment) bool { return *d.Spec.Replicas == 1 })
	if err != nil {
		return err
	}
	var times []time.Duration
	for _, key := range numbered(tenant, "burst", samples) {
		d, err := deploymentOf(key)
		if err := errors.Join(err, pause(ctx, settle)); err != nil {
			return err
		}
		start := time.Now()
		if err := spoke.Client.Patch(ctx, d, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"replicas":2}}`))); err != nil {
			return err
		}
		end, err := ordered.await(ctx, start, client.ObjectKeyFromObject(d))
		if err != nil {
			return err
		}
		times = append(times, end.Sub(start))
	}
	t.table.add(figure{"Drift repaired, slowest of 20", milliseconds(slices.Max(times)), "ms", new(100.0),
		fmt.Sprintf("p50 %.0f ms", milliseconds(percentile(times, 50)))})
	return nil
}

func (t *three) memory(context.Context) error {
	hub, hubErr := costOf(t.fleet.Hub.Controller.PID())
	agent, agentErr := costOf(t.agents()...)
	t.table.add(figure{"Peak resident memory, hub", hub.peak, "MiB", new(100.0), ""})
	t.table.add(figure{"Peak resident memory, an agent", agent.peak, "MiB", new(70.0), ""})
	return errors.Join(hubErr, agentErr)
}
