package hub

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// podRequest is the CPU that each pod of these tests requests. Their target is half of that.
const podRequest = 1000

// reportsUsage gives a cluster the feature Usage.
func (c *testCluster) reportsUsage() *testCluster {
	c.Helper()
	must(c.T, c.agent.Status().Patch(c.ctx, c.object(), client.RawPatch(types.MergePatchType, []byte(`{"status":{"protocol":2,"features":["Usage"]}}`))))
	return c
}

func (c *testCluster) usageReport() *v1alpha1.UsageReport {
	return &v1alpha1.UsageReport{ObjectMeta: metav1.ObjectMeta{Namespace: names.ClusterNamespace(c.name), Name: v1alpha1.UsageReportName}}
}

// writeUsage replaces the cluster's report. The agent's clock is years behind the hub's.
func (c *testCluster) writeUsage(status v1alpha1.UsageReportStatus) error {
	status.ReportedAt = metav1.NowMicro()
	value, err := yaml.Marshal([]map[string]any{{"op": "add", "path": "/status", "value": status}})
	must(c.T, err)
	patch, err := yaml.YAMLToJSON(value)
	must(c.T, err)
	return c.agent.Status().Patch(c.ctx, c.usageReport(), client.RawPatch(types.JSONPatchType, patch))
}

// use reports that every pod of each cluster's share is ready, and uses that percentage of its request.
func (w testWorkload) use(percent int64, clusters ...*testCluster) {
	w.Helper()
	for _, c := range clusters {
		b := w.bundle(c)
		requests := int64(b.Spec.Replicas) * podRequest
		must(w.T, c.writeUsage(v1alpha1.UsageReportStatus{Reason: v1alpha1.UsageMeasured, Entries: []v1alpha1.UsageEntry{
			{Bundle: b.Name, CPU: v1alpha1.ResourceUsage{Usage: requests * percent / 100, Ready: v1alpha1.PodGroup{Pods: b.Spec.Replicas, Requests: requests}}},
			{Bundle: "another"},
		}}))
	}
}

func (w testWorkload) hasCount(want int32) error {
	runner := w.object()
	must(w.T, w.get(runner))
	return equal(runner.Count(), want)
}

// testAutoscaler keeps the CPU of a testWorkload at 50%.
type testAutoscaler struct {
	*testEnv
	name string
}

func (s testAutoscaler) object() *v1alpha1.FleetAutoscaler {
	return &v1alpha1.FleetAutoscaler{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: s.name}}
}

// autoscale creates an autoscaler. fields are YAML, and overrule the usual spec.
func (e *testEnv) autoscale(name, fields string) testAutoscaler {
	e.Helper()
	s := testAutoscaler{e, name}
	a := s.object()
	for _, spec := range []string{"scaleTargetRef: {kind: Runner, name: w}, maxReplicas: 40, metrics: [" + cpuMetric + "]", fields} {
		must(e.T, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &a.Spec))
	}
	e.create(a)
	return s
}

func (s testAutoscaler) current() *v1alpha1.FleetAutoscaler {
	a := s.object()
	must(s.T, s.get(a))
	return a
}

// await has the hub evaluate the autoscaler, by harmless edits, until every check passes. The clock stands still.
func (s testAutoscaler) await(what string, checks ...func(*v1alpha1.FleetAutoscalerStatus) error) {
	s.Helper()
	s.pollUntil(s.clock.Now(), what, func() error {
		a := s.object()
		s.patchSpec(a, fmt.Sprintf("behavior: {scaleUp: {tolerance: %dn}}", 100_000_000+s.current().Generation))
		status := &s.current().Status
		if status.ObservedGeneration < a.Generation {
			s.awaitBriefly(func() bool { status = &s.current().Status; return status.ObservedGeneration >= a.Generation })
		}
		errs := []error{equal(status.ObservedGeneration, a.Generation)}
		for _, check := range checks {
			errs = append(errs, check(status))
		}
		return errors.Join(errs...)
	})
}

// awaitBriefly gives the hub a moment. A hub that finds its cache stale waits for the next edit, since the clock stands still.
func (s testAutoscaler) awaitBriefly(done func() bool) {
	deadline := time.Now().Add(300 * time.Millisecond)
	s.pollUntil(s.clock.Now(), "a moment has passed", func() error { return equal(done() || time.Now().After(deadline), true) })
}

func says(conditionType, reason string, parts ...string) func(*v1alpha1.FleetAutoscalerStatus) error {
	return func(s *v1alpha1.FleetAutoscalerStatus) error {
		if err := hasReason(s.Conditions, conditionType, reason); err != nil {
			return err
		}
		for _, part := range parts {
			if message := meta.FindStatusCondition(s.Conditions, conditionType).Message; !strings.Contains(message, part) {
				return fmt.Errorf("%q lacks %q", message, part)
			}
		}
		return nil
	}
}

func measures(percent int32) func(*v1alpha1.FleetAutoscalerStatus) error {
	return func(s *v1alpha1.FleetAutoscalerStatus) error {
		if len(s.CurrentMetrics) == 0 {
			return fmt.Errorf("there is no metric: %v", s.Conditions)
		}
		return equal(*s.CurrentMetrics[0].Resource.Current.AverageUtilization, percent)
	}
}

func desires(replicas int32) func(*v1alpha1.FleetAutoscalerStatus) error {
	return func(s *v1alpha1.FleetAutoscalerStatus) error { return equal(s.DesiredReplicas, replicas) }
}
