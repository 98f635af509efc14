package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
	"github.com/flotilla-fleet/flotilla/test/fleet/metricsapi"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

var slowAutoscaling = flag.Bool("autoscale", false, "Run the tests that wait for many usage reports, which are skipped by default.")

const slowAutoscalingSkipped = "They build metrics-server, and take minutes: make autoscale"

// busyPool is a WorkerPool with a request of 100m.
func (e *testEnv) busyPool(name, fields string) workload {
	e.Helper()
	return e.create("WorkerPool", name, "ateomImage: a, template: {resources: {requests: {cpu: 100m}}}, "+fields)
}

// cpuAutoscaler keeps a WorkerPool's pods at half of their requests.
func cpuAutoscaler(name, fields string) string {
	return fmt.Sprintf(`---
{kind: FleetAutoscaler, metadata: {name: %[1]s}, spec: {scaleTargetRef: {kind: WorkerPool, name: %[1]s},
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}], %s}}
`, name, fields)
}

// serveMetrics keeps a spoke's metrics API, and the test's autoscalers, until the test ends.
func (e *testEnv) serveMetrics(stop metricsapi.StopFunc, err error) {
	e.Helper()
	e.Must(err)
	e.Cleanup(func() {
		e.Must(e.hub.DeleteAllOf(e.ctx, &v1alpha1.FleetAutoscaler{}, client.InNamespace(e.ns)), stop(e.ctx))
	})
}

func (e *testEnv) awaitScalingActive(name string, status metav1.ConditionStatus, reason string) {
	e.Helper()
	e.Eventually("autoscaler "+name+" says "+reason, func() error {
		active := meta.FindStatusCondition(get[v1alpha1.FleetAutoscaler](e, e.hub, name).Status.Conditions, v1alpha1.ConditionScalingActive)
		if active == nil || active.Status != status || active.Reason != reason {
			return fmt.Errorf("ScalingActive is %v", active)
		}
		return nil
	})
}

// usageWrites returns a function that gives the times of each cluster's usage reports from now on.
func (e *testEnv) usageWrites() func(spoke string) []time.Time {
	mark, err := e.fleet.Hub.Audit.Mark()
	e.Must(err)
	return func(spoke string) (times []time.Time) {
		writes, err := e.fleet.Hub.Audit.Since(mark)
		e.Must(err)
		for _, w := range writes.Where(func(w audit.Request) bool {
			return w.Resource == "usagereports" && w.Namespace == names.ClusterNamespace(spoke)
		}) {
			times = append(times, w.Time)
		}
		return times
	}
}

// The test is exclusive, because an APIService is part of every client's discovery.
func TestUsageOnTheSpokesSetsTheCount(t *testing.T) {
	e := newExclusiveEnv(t, sharedQueue)
	load := metricsapi.NewLoad(e.fleet.Spoke(eu1), e.fleet.Spoke(eu2))
	e.serveMetrics(metricsapi.ServeStandIn(e.ctx, e.fleet, e.fleet.Spoke(eu1), "v1beta1", load))
	e.serveMetrics(metricsapi.ServeStandIn(e.ctx, e.fleet, e.fleet.Spoke(eu2), "v1", load))
	const inEurope = "replicas: 2, placement: {clusterNames: [eu-1, eu-2]}"
	busy, neighbour := e.busyPool("busy", inEurope), e.busyPool("neighbour", inEurope)
	blind := e.busyPool("blind", "replicas: 2, placement: {clusterNames: [us-1]}")
	busy.awaitReady(shares{eu1: 1, eu2: 1})
	neighbour.awaitReady(shares{eu1: 1, eu2: 1})
	blind.awaitReady(shares{us1: 2})

	// Each of the four pods uses twice its target, and only two of them are the autoscaler's.
	load.Set(e.ns, 400)
	e.apply(cpuAutoscaler("busy", "maxReplicas: 20") + cpuAutoscaler("blind", "maxReplicas: 20"))
	busy.awaitReady(shares{eu1: 2, eu2: 2})
	e.awaitScalingActive("blind", metav1.ConditionFalse, v1alpha1.UsageNoMetricsAPI)

	for _, spoke := range []string{eu1, eu2} {
		var report v1alpha1.UsageReport
		e.Must(e.hub.Get(e.ctx, client.ObjectKey{Namespace: names.ClusterNamespace(spoke), Name: v1alpha1.UsageReportName}, &report))
		e.Must(check.Equal(len(report.Status.Entries), 1))
		e.Must(check.Equal(report.Status.Entries[0].Bundle, busy.bundle(spoke).Name))
	}
	e.Must(check.Equal(blind.get().Count(), 2))
}

func TestLoadScalesWorkloadsThroughMetricsServer(t *testing.T) {
	if !*slowAutoscaling {
		t.Skip(slowAutoscalingSkipped)
	}
	e := newSerialEnv(t)
	// Between a change of load and the hub are a scrape, a report and a stabilization window.
	e.Timeout = 5 * time.Minute
	e.plugin("join", eu2, "--push", "--spoke-context", eu2, "--manifests", "--wait=false")
	e.Must(e.fleet.Spoke(eu2).Agent.Stop())
	e.awaitServed(eu2)
	load := metricsapi.NewLoad(e.fleet.Spokes...)
	for _, spoke := range e.fleet.Spokes {
		e.serveMetrics(metricsapi.ServeMetricsServer(e.ctx, e.fleet, spoke, load))
	}
	reports := e.usageWrites()

	// Three pods at their target need 150m. This is a little less, so that rounding decides nothing.
	const atRest = 147
	load.Set(e.ns, atRest)
	w := e.busyPool("web", "replicas: 3")
	w.awaitReady(shares{eu1: 1, eu2: 1, us1: 1})
	versions := w.record()
	e.apply(cpuAutoscaler("web", "maxReplicas: 40, behavior: {scaleDown: {stabilizationWindowSeconds: 60}}"))
	e.awaitScalingActive("web", metav1.ConditionTrue, v1alpha1.ReasonValidMetricFound)

	// rest waits for two more reports from every cluster.
	rest := func() {
		since := time.Now()
		e.Eventually("every cluster has reported twice", func() (err error) {
			for _, spoke := range e.fleet.SpokeNames() {
				err = errors.Join(err, check.Equal(len(slices.DeleteFunc(reports(spoke), since.After)) >= 2, true))
			}
			return err
		})
	}
	load.Set(e.ns, 4*atRest)
	e.Run("podinfo", func(t *testing.T) {
		chart := newEnvOn(t, e.fleet)
		chart.Timeout = e.Timeout
		// Its autoscaler's target is 80% of 100m.
		load.Set(chart.ns, 470)
		podinfo := chart.applyWrapped(chart.wrapUpstreamChart("podinfo-hpa-hook.yaml", "--hooks=each-cluster"))
		podinfo.awaitReady(shares{eu1: 2, eu2: 2, us1: 2})
	})
	w.awaitReady(shares{eu1: 4, eu2: 4, us1: 4})
	rest()
	load.Set(e.ns, atRest)
	w.awaitReady(shares{eu1: 1, eu2: 1, us1: 1})
	rest()

	var counts []int32
	for _, version := range versions() {
		counts = append(counts, version.Count())
	}
	counts = slices.Compact(counts)
	t.Logf("The counts were %v", counts)
	peak := slices.Index(counts, slices.Max(counts))
	fall := slices.Clone(counts[peak:])
	slices.Reverse(fall)
	if counts[peak] != 12 || counts[0] != 3 || fall[0] != 3 || !slices.IsSorted(counts[:peak]) || !slices.IsSorted(fall) {
		t.Error("want one rise from 3 to 12, and one fall to 3")
	}
	for _, spoke := range e.fleet.SpokeNames() {
		times := reports(spoke)
		for i := 1; i < len(times); i++ {
			if gap := times[i].Sub(times[i-1]); gap < v1alpha1.UsageInterval {
				t.Errorf("%s reported twice in %s", spoke, gap)
			}
		}
	}
}

func TestAMetricsAPIThatHangsDelaysOnlyUsage(t *testing.T) {
	if !*slowAutoscaling {
		t.Skip(slowAutoscalingSkipped)
	}
	e := newSerialEnv(t)
	hanging := make(chan context.Context, 1)
	e.serveMetrics(metricsapi.Serve(e.ctx, e.fleet, e.fleet.Spoke(us1), "v1beta1", func(_ http.ResponseWriter, r *http.Request) {
		select {
		case hanging <- r.Context():
		default:
		}
		<-r.Context().Done()
	}))
	w := e.busyPool("web", "replicas: 1, placement: {clusterNames: [us-1]}")
	w.awaitReady(shares{us1: 1})
	e.apply(cpuAutoscaler("web", "maxReplicas: 9"))
	e.Eventually("the agent lists metrics", func() error { return check.Equal(len(hanging), 1) })
	call := <-hanging

	w.edit("replicas: 2")
	w.awaitReady(shares{us1: 2})
	e.awaitHeartbeats(us1, 2)
	if call.Err() != nil {
		t.Error("the report and the heartbeats came only after the list had ended")
	}
	e.awaitScalingActive("web", metav1.ConditionFalse, v1alpha1.UsageFailing)
}
