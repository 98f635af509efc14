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
	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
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
	return b.onThree(ctx, "three", "A hub and three spokes; each workload has a replica on each", func(t *three) error {
		return inTurn(ctx, t.single, t.burst, t.memory, t.rest, t.drift, t.logTail)
	})
}

func (b *bench) onThree(ctx context.Context, name, title string, measure func(*three) error) error {
	return b.onFleet(ctx, name, fleet.Options{Audit: true}, func(f *fleet.Fleet) (err error) {
		t := &three{bench: b, name: name, fleet: f, table: b.results.table("%s", title)}
		if t.pools, err = followPools(ctx, f); err != nil {
			return err
		}
		if t.floor, err = newFloor(ctx, f); err != nil {
			return err
		}
		if err := createNamespaces(ctx, f.Hub.Client, tenant); err != nil {
			return err
		}
		return measure(t)
	})
}

type three struct {
	*bench
	name  string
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
	t.table.add(figure{"One workload to Ready, p50 of 20", took.Seconds() / direct.Seconds(), "× floor", new(1.4),
		fmt.Sprintf("%.0f ms; floor %.0f ms", milliseconds(took), milliseconds(direct))})
	return nil
}

func (t *three) burst(ctx context.Context) error {
	t.say("%d Deployments on each spoke, directly", burst)
	return t.compareBursts(ctx, func() (time.Duration, error) {
		return t.floor.run(ctx, numbered(floorNamespace, "burst", burst)...)
	}, func() (time.Duration, error) {
		return t.pools.run(ctx, nil, numbered(tenant, "burst", burst)...)
	}, burstTargets{hubWrites: new(10.5), spokeRequests: new(7.0), cpuOfBaseline: 0.7})
}

type burstTargets struct {
	hubWrites, spokeRequests *float64
	cpuOfBaseline            float64
}

// compareBursts runs the floor's burst, and then Flotilla's.
func (t *three) compareBursts(ctx context.Context, floor, ours func() (time.Duration, error), targets burstTargets) error {
	direct, err := floor()
	if err := errors.Join(err, t.floor.clear(ctx), pause(ctx, defaultHeartbeatSeconds*time.Second)); err != nil {
		return err
	}
	t.say("%d workloads at once", burst)
	var spokeServers []int
	for _, spoke := range t.fleet.Spokes {
		spokeServers = append(spokeServers, serversOf(&spoke.Cluster)...)
	}
	t.record(ctx, t.name+"-hub", programProfiler(t.fleet.Hub.Controller), 2*direct)
	t.record(ctx, t.name+"-agent", programProfiler(t.fleet.Spokes[0].Agent), 2*direct)
	t.record(ctx, t.name+"-apiserver", apiServerProfiler(&t.fleet.Hub.Cluster), 2*direct)
	var took time.Duration
	var cpu []float64
	requests, err := requestsDuring(t.fleet.Clusters(), func() (err error) {
		cpu, err = cpuDuring(func() (err error) {
			took, err = ours()
			// The last capacity reports come with the next heartbeats.
			return errors.Join(err, pause(ctx, (defaultHeartbeatSeconds+2)*time.Second))
		}, []int{t.fleet.Hub.Controller.PID()}, t.agents(), serversOf(&t.fleet.Hub.Cluster), spokeServers)
		return err
	})
	if err != nil {
		return err
	}
	each := func(name string, requests audit.Requests, atMost *float64) {
		t.table.add(figure{name, float64(len(requests)) / burst, "", atMost, breakdown(requests, burst)})
	}
	t.table.add(figure{"200 at once, until all are Ready", took.Seconds() / direct.Seconds(), "× floor", new(1.7),
		fmt.Sprintf("%.1f s; floor %.1f s", took.Seconds(), direct.Seconds())})
	t.table.addRelative(figure{"CPU for those, hub and agents", cpu[0] + cpu[1], "s", nil, fmt.Sprintf("the hub %.1f s", cpu[0])}, targets.cpuOfBaseline)
	t.table.add(figure{"CPU of the hub's API server and etcd", cpu[2], "s", nil, ""})
	t.table.add(figure{"CPU of the spokes' API servers and etcd", cpu[3], "s", nil, ""})
	each("Hub writes a workload", requests[0].Where(isWrite), targets.hubWrites)
	each("Hub reads a workload", requests[0].Where(audit.Request.Reads), nil)
	each("Spoke requests a workload", slices.Concat(requests[1:]...), targets.spokeRequests)
	return nil
}

func (t *three) rest(ctx context.Context) error {
	t.say("At rest")
	// The report of a small change of capacity may wait for six heartbeats.
	if err := pause(ctx, 6*defaultHeartbeatSeconds*time.Second); err != nil {
		return err
	}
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
	t.table.addRelative(figure{"Peak resident memory, hub", hub.peak, "MiB", nil, ""}, 1)
	t.table.addRelative(figure{"Peak resident memory, an agent", agent.peak, "MiB", nil, ""}, 1)
	return errors.Join(hubErr, agentErr)
}
