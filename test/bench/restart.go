package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
)

// timeNewWorkloads times workloads that come one by one to a full fleet.
func (l *largeFleet) timeNewWorkloads(ctx context.Context) error {
	l.say("New workloads")
	var times []time.Duration
	for i, key := range numbered(late, "calm", 2*samples) {
		took, err := l.pools.run(ctx, func(_ int, pool *v1alpha1.WorkerPool) { halfByRegion(i, pool) }, key)
		if err := errors.Join(err, pause(ctx, settle)); err != nil {
			return err
		}
		times = append(times, took)
	}
	l.table.add(figure{"A new workload to Ready, p95 of 40", percentile(times, 95).Seconds(), "s", new(2.0),
		fmt.Sprintf("p50 %.0f ms", milliseconds(percentile(times, 50)))})
	return nil
}

// restart measures two kinds. In a cold one the hub stops, and then starts with empty caches. In a
// rolling one its successor is ready before it stops.
func (l *largeFleet) restart(ctx context.Context) error {
	l.say("Restarting the hub")
	if err := l.hub.Stop(); err != nil {
		return err
	}
	err := l.catchUp(ctx, "cold restart", 0.4, func() error {
		err := l.hub.Start(ctx)
		l.record(ctx, "scale-restart", programProfiler(l.hub), 20*time.Second)
		return err
	})
	if err != nil {
		return err
	}
	l.say("Replacing the hub as its Deployment would")
	successor, err := l.fleet.Hub.NewReplica()
	if err != nil {
		return err
	}
	if err := successor.Start(ctx); err != nil {
		return err
	}
	err = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		_, err := fetch(ctx, http.DefaultClient, successor.HealthURL+"/readyz")
		return err == nil, successor.Err()
	})
	if err != nil {
		return err
	}
	predecessor := l.hub
	l.hub = successor
	return l.catchUp(ctx, "rolling restart", 0, predecessor.Stop)
}

// catchUp times from the start of handOver until the hub has reconciled every workload. A new one
// arrives each second meanwhile.
func (l *largeFleet) catchUp(ctx context.Context, name string, ofBaseline float64, handOver func() error) error {
	const prefix = "during-"
	var took time.Duration
	var times []*time.Duration
	writes, err := writesDuring([]*fleet.Cluster{&l.fleet.Hub.Cluster}, func() error {
		start := time.Now()
		if err := handOver(); err != nil {
			return err
		}
		var arrivals errgroup.Group
		err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
			key, waited := client.ObjectKey{Namespace: late, Name: fmt.Sprintf("%s%s-%d", prefix, name[:4], len(times))}, new(time.Duration)
			times = append(times, waited)
			arrivals.Go(func() (err error) {
				*waited, err = l.pools.run(ctx, nil, key)
				return err
			})
			now, err := workOf(ctx, l.hub)
			// The latest workload may still be in the queue.
			return now.reconciles >= float64(len(l.keys)) && now.queued <= 1, err
		})
		took = time.Since(start)
		return errors.Join(err, arrivals.Wait(), pause(ctx, l.period()))
	})
	if err != nil {
		return err
	}
	waits := make([]time.Duration, len(times))
	for i, waited := range times {
		waits[i] = *waited
	}
	// The one Event is that of the leader's election.
	needless := writes[0].By(fleet.HubUser).Except("events").Where(func(w audit.Request) bool { return !strings.Contains(w.Name, prefix) })
	l.table.add(figure{"Caught up after a " + name, took.Seconds(), "s", new(60.0), ""})
	l.table.add(figure{"  Specs and statuses written in the " + name, float64(len(needless)), "", new(0.0), breakdown(needless, 1)})
	l.table.addRelative(figure{"  Slowest new workload in the " + name, slices.Max(waits).Seconds(), "s", nil,
		fmt.Sprintf("p50 of %d: %.1f s", len(waits), percentile(waits, 50).Seconds())}, ofBaseline)
	return nil
}
