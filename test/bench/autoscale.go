package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
	"github.com/flotilla-fleet/flotilla/test/fleet/metricsapi"
)

const (
	autoscaledWorkloads = 1000
	autoscaledClusters  = regions * replicas
	// rescaled is how many of the workloads get another count.
	rescaled = 10
	// steadyIntervals is how many usage intervals a steady fleet is watched for.
	steadyIntervals = 3
)

// autoscale counts what autoscaling costs the hub. A simulated agent's pace is this program's own, so one spoke is real.
func (b *bench) autoscale(ctx context.Context) error {
	return b.onFleet(ctx, "autoscale", fleet.Options{Spokes: []fleet.SpokeSpec{{Name: "real"}}, BareHub: true, Audit: true}, func(f *fleet.Fleet) (err error) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		l := &largeFleet{bench: b, name: "autoscale", fleet: f, hub: f.Hub.Controller, table: b.results.table(
			"%d autoscaled workloads, on %d simulated clusters and a real one", autoscaledWorkloads, autoscaledClusters)}
		if l.pools, err = followPools(ctx, f); err != nil {
			return err
		}
		load := metricsapi.NewLoad(f.Spokes...)
		stopMetrics, err := metricsapi.ServeStandIn(ctx, f, f.Spokes[0], "v1beta1", load)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, stopMetrics(ctx)) }()
		if err := l.join(ctx, autoscaledClusters); err != nil {
			return err
		}
		if err := l.fill(ctx, autoscaledWorkloads); err != nil {
			return err
		}
		for _, key := range l.keys {
			load.Set(key.Namespace, 0)
		}
		for _, step := range []func(context.Context) error{l.countIdleWrites, l.addAutoscalers, l.countSteadyUsage, l.countRescales} {
			if err := step(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}

// costDuring returns the hub cluster's writes other than to Leases, and the reconciles of workloads, while do runs.
func (l *largeFleet) costDuring(ctx context.Context, do func() error) (_ audit.Requests, reconciles float64, _ error) {
	before, err := awaitIdle(ctx, l.hub)
	if err != nil {
		return nil, 0, err
	}
	writes, err := writesDuring([]*fleet.Cluster{&l.fleet.Hub.Cluster}, do)
	if err != nil {
		return nil, 0, err
	}
	after, err := awaitIdle(ctx, l.hub)
	return writes[0], after.reconciles - before.reconciles, err
}

func (l *largeFleet) countIdleWrites(ctx context.Context) error {
	l.say("With no autoscaler")
	window := v1alpha1.UsageInterval + 5*time.Second
	writes, _, err := l.costDuring(ctx, func() error { return pause(ctx, window) })
	l.table.add(figure{fmt.Sprintf("Writes in %s with no autoscaler", window), float64(len(writes)), "", new(0.0), breakdown(writes, 1)})
	return err
}

// newAutoscaler has the target that every pod is at. It scales on memory, which is the same on every cluster whatever its share.
func newAutoscaler(key client.ObjectKey) *v1alpha1.FleetAutoscaler {
	return &v1alpha1.FleetAutoscaler{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name},
		Spec: v1alpha1.FleetAutoscalerSpec{
			ScaleTargetRef: v1alpha1.ScaleTargetReference{Kind: "WorkerPool", Name: key.Name}, MaxReplicas: 2 * replicas,
			Metrics: []v1alpha1.MetricSpec{{Type: v1alpha1.MetricResource, Resource: &v1alpha1.ResourceMetricSource{
				Name:   v1alpha1.MetricMemory,
				Target: v1alpha1.MetricTarget{Type: v1alpha1.TargetAverageValue, AverageValue: resource.NewQuantity(metricsapi.MemoryBytes, resource.BinarySI)},
			}}},
		},
	}
}

// addAutoscalers returns once each autoscaler has had a report from all of its clusters.
func (l *largeFleet) addAutoscalers(ctx context.Context) error {
	l.say("Creating %d autoscalers", len(l.keys))
	watching, stop := context.WithCancel(ctx)
	defer stop()
	active, err := watchCondition(watching, &l.fleet.Hub.Cluster, "", &v1alpha1.FleetAutoscaler{}, func(a *v1alpha1.FleetAutoscaler) bool {
		return meta.IsStatusConditionTrue(a.Status.Conditions, v1alpha1.ConditionScalingActive)
	})
	if err != nil {
		return err
	}
	start := time.Now()
	if err := inParallel(ctx, len(l.keys), func(ctx context.Context, i int) error { return l.pools.hub.Create(ctx, newAutoscaler(l.keys[i])) }); err != nil {
		return err
	}
	if _, err := active.await(ctx, start, l.keys...); err != nil {
		return err
	}
	_, err = awaitIdle(ctx, l.hub)
	return errors.Join(err, pause(ctx, v1alpha1.UsageInterval+5*time.Second))
}

func (l *largeFleet) countSteadyUsage(ctx context.Context) error {
	l.say("With steady usage")
	window := steadyIntervals * v1alpha1.UsageInterval
	writes, reconciles, err := l.costDuring(ctx, func() error { return pause(ctx, window) })
	if err != nil {
		return err
	}
	reports := writes.Where(func(w audit.Request) bool { return w.Resource == "usagereports" })
	spoke := l.fleet.Spokes[0]
	var report v1alpha1.UsageReport
	err = l.pools.hub.Get(ctx, client.ObjectKey{Namespace: names.ClusterNamespace(spoke.Name), Name: v1alpha1.UsageReportName}, &report)
	l.table.add(figure{fmt.Sprintf("Usage writes in %s", window), float64(len(reports)), "", new(float64(steadyIntervals * (autoscaledClusters + 1))), ""})
	l.table.add(figure{"Of those, by the real agent", float64(len(reports.By(spoke.UserAtHub()))), "", new(float64(steadyIntervals)),
		fmt.Sprintf("%s, with %d entries", report.Status.Reason, len(report.Status.Entries))})
	others := writes.Except("usagereports/status")
	l.table.add(figure{"Other writes meanwhile", float64(len(others)), "", nil, breakdown(others, 1)})
	l.table.add(figure{"Workloads reconciled meanwhile", reconciles, "", new(0.0), ""})
	return err
}

// countRescales lowers the target of a few autoscalers, which takes their workloads to the maximum.
func (l *largeFleet) countRescales(ctx context.Context) error {
	l.say("Doubling %d workloads", rescaled)
	watching, stop := context.WithCancel(ctx)
	defer stop()
	doubled, err := watchCondition(watching, &l.fleet.Hub.Cluster, "", &v1alpha1.WorkerPool{}, func(p *v1alpha1.WorkerPool) bool {
		return p.Status.ReadyReplicas == 2*replicas
	})
	if err != nil {
		return err
	}
	keys, start := l.keys[:rescaled], time.Now()
	writes, reconciles, err := l.costDuring(ctx, func() error {
		err := inParallel(ctx, rescaled, func(ctx context.Context, i int) error {
			edited := newAutoscaler(keys[i])
			edited.Spec.Metrics[0].Resource.Target.AverageValue.Set(metricsapi.MemoryBytes / 4)
			return l.pools.hub.Patch(ctx, edited, client.MergeFrom(newAutoscaler(keys[i])))
		})
		if err == nil {
			_, err = doubled.await(ctx, start, keys...)
		}
		return err
	})
	scales := writes.Where(func(w audit.Request) bool { return w.Subresource == "scale" })
	l.table.add(figure{fmt.Sprintf("Writes of a count when %d workloads double", rescaled), float64(len(scales)), "", new(float64(rescaled)), ""})
	l.table.add(figure{"Workloads reconciled for that", reconciles, "", nil, ""})
	return err
}
