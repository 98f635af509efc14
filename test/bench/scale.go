package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/bench/simulated"
	"github.com/flotilla-fleet/flotilla/test/fleet"
)

const (
	regions = 10
	tenants = 50
	// late is the namespace of the workloads that come after the fleet is full.
	late = "late"
)

// largeFleet is a real hub and API server with simulated agents.
type largeFleet struct {
	*bench
	name   string
	fleet  *fleet.Fleet
	hub    *fleet.Program
	table  *table
	pools  *pools
	agents []*simulated.Agent
	// keys are the workloads that fill it.
	keys []client.ObjectKey
	// filled is what the hub had used by then.
	filled cost
}

// tenth measures what the full size is compared with.
func (b *bench) tenth(ctx context.Context) error {
	return b.onLarge(ctx, "tenth", b.clusters/10, b.workloads/10, func(l *largeFleet) error {
		b.results.tenth = &l.filled
		return nil
	})
}

func (b *bench) scale(ctx context.Context) error {
	return b.onLarge(ctx, "scale", b.clusters, b.workloads, func(l *largeFleet) error {
		if tenth := b.results.tenth; tenth != nil {
			l.table.add(figure{"Hub's CPU, against a tenth of the size", l.filled.cpu / tenth.cpu, "×", new(12.0), ""})
			l.table.add(figure{"Hub's memory, against a tenth of the size", l.filled.peak / tenth.peak, "×", new(12.0), ""})
		}
		return inTurn(ctx, l.timeNewWorkloads, l.restart, l.countReconciles, l.defaultHeartbeat, l.byRoom, l.everywhere, l.failover, l.finish)
	})
}

func (b *bench) onLarge(ctx context.Context, name string, clusters, workloads int, measure func(*largeFleet) error) error {
	return b.onFleet(ctx, name, fleet.Options{Spokes: []fleet.SpokeSpec{}, BareHub: true, Audit: true}, func(f *fleet.Fleet) (err error) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		l := &largeFleet{bench: b, name: name, fleet: f, hub: f.Hub.Controller, table: b.results.table(
			"%d simulated clusters that beat every %d s, %d workloads, %d Bundles", clusters, b.heartbeatSeconds, workloads, workloads*replicas)}
		if l.pools, err = followPools(ctx, f); err != nil {
			return err
		}
		if err := l.join(ctx, clusters); err != nil {
			return err
		}
		if err := l.fill(ctx, workloads); err != nil {
			return err
		}
		return measure(l)
	})
}

func regionOf(i int) map[string]string {
	return map[string]string{"region": fmt.Sprintf("r%d", i%regions)}
}

func inRegion(i int) *v1alpha1.Placement {
	return &v1alpha1.Placement{ClusterMatch: v1alpha1.ClusterMatch{ClusterSelector: &metav1.LabelSelector{MatchLabels: regionOf(i)}}}
}

// halfByRegion leaves every other workload to choose among all clusters, which costs the planner most.
func halfByRegion(i int, pool *v1alpha1.WorkerPool) {
	if i%2 == 1 {
		pool.Spec.Placement = inRegion(i / 2)
	}
}

// join registers the clusters, and returns once all are Ready.
func (l *largeFleet) join(ctx context.Context, clusters int) error {
	l.say("Joining %d simulated clusters", clusters)
	hub, keys := &l.fleet.Hub.Cluster, numbered("", "c", clusters)
	watching, stop := context.WithCancel(ctx)
	defer stop()
	live, err := watchCondition(watching, hub, "", &v1alpha1.RemoteCluster{}, func(rc *v1alpha1.RemoteCluster) bool {
		return meta.IsStatusConditionTrue(rc.Status.Conditions, v1alpha1.ConditionReady)
	})
	if err != nil {
		return err
	}
	l.record(ctx, l.name+"-join", programProfiler(l.hub), time.Duration(clusters)*80*time.Millisecond)
	start := time.Now()
	l.agents = make([]*simulated.Agent, clusters)
	err = inParallel(ctx, clusters, func(joining context.Context, i int) error {
		rc := &v1alpha1.RemoteCluster{ObjectMeta: metav1.ObjectMeta{Name: keys[i].Name, Labels: regionOf(i)}}
		rc.Spec.HeartbeatSeconds, rc.Spec.PrivilegedNamespaces = int32(l.heartbeatSeconds), &metav1.LabelSelector{}
		if err := hub.Client.Create(joining, rc); err != nil {
			return err
		}
		var config *rest.Config
		err := wait.PollUntilContextCancel(joining, 250*time.Millisecond, false, func(ctx context.Context) (_ bool, err error) {
			config, err = hub.ServiceAccountConfig(ctx, names.ClusterNamespace(rc.Name), names.Agent)
			return err == nil, client.IgnoreNotFound(err)
		})
		if err == nil {
			l.agents[i], err = simulated.Start(ctx, rc.Name, config, hub.Client.RESTMapper(), l.period())
		}
		if err == nil && l.release != nil {
			l.agents[i].ReportEveryChange()
		}
		return err
	})
	if err != nil {
		return err
	}
	_, err = live.await(ctx, start, keys...)
	return err
}

func (l *largeFleet) period() time.Duration { return time.Duration(l.heartbeatSeconds) * time.Second }

// fill creates all the workloads at once.
func (l *largeFleet) fill(ctx context.Context, workloads int) error {
	l.say("Creating %d workloads", workloads)
	namespaces := []string{late}
	for i := range tenants {
		namespaces = append(namespaces, fmt.Sprintf("team-%d", i))
	}
	if err := createNamespaces(ctx, l.pools.hub, namespaces...); err != nil {
		return err
	}
	l.keys = numbered("", "pool", workloads)
	for i := range l.keys {
		l.keys[i].Namespace = namespaces[1+i%tenants]
	}
	window := min(time.Minute, time.Duration(workloads)*20*time.Millisecond+time.Second)
	l.record(ctx, l.name+"-hub", programProfiler(l.hub), window)
	l.record(ctx, l.name+"-apiserver", apiServerProfiler(&l.fleet.Hub.Cluster), window)
	took, err := l.pools.run(ctx, halfByRegion, l.keys...)
	if err != nil {
		return err
	}
	etcd, apiServer := l.fleet.Hub.PIDs()
	var others [2]cost
	for i, pid := range []int{apiServer, etcd} {
		others[i], err = costOf(pid)
		if err != nil {
			return err
		}
	}
	l.filled, err = costOf(l.hub.PID())
	l.table.add(figure{"All created and Ready", took.Seconds(), "s", nil, ""})
	l.table.add(figure{"Hub's CPU by then", l.filled.cpu, "s", nil, fmt.Sprintf("API server %.0f s, etcd %.0f s", others[0].cpu, others[1].cpu)})
	l.table.add(figure{"Hub's peak resident memory", l.filled.peak, "MiB", new(300.0),
		fmt.Sprintf("API server %.0f MiB, etcd %.0f MiB", others[0].peak, others[1].peak)})
	l.record(ctx, l.name+"-hub-full", programProfiler(l.hub), time.Second)
	return errors.Join(err, pause(ctx, l.period()))
}

// finish checks that the figures come from a healthy fleet.
func (l *largeFleet) finish(ctx context.Context) error {
	// Those on the cluster that fell silent have failed over by then.
	bounded, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	if _, err := l.pools.ready.await(bounded, l.started, l.keys...); err != nil {
		return err
	}
	var failures int64
	for _, agent := range l.agents {
		failures += agent.Failures.Load()
	}
	hub, err := costOf(l.hub.PID())
	l.table.add(figure{"Hub's peak resident memory since its restart", hub.peak, "MiB", new(300.0), ""})
	l.table.add(figure{"Agents' calls that failed, and were repeated", float64(failures), "", nil, ""})
	return err
}
