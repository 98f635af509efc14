package autoscale

import (
	"fmt"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

const (
	request   = 1000
	cpuAt50   = "{resource: {name: cpu, target: {averageUtilization: 50}}}"
	unlimited = "behavior: {scaleUp: {policies: [{type: Pods, value: 1000, periodSeconds: 1}]}, scaleDown: {stabilizationWindowSeconds: 0}}"
)

// specOf returns a spec for 1 to 100 replicas at 50% of their CPU. Each of fields is YAML that is merged into it.
func specOf(t *testing.T, fields ...string) *v1alpha1.FleetAutoscalerSpec {
	t.Helper()
	spec := &v1alpha1.FleetAutoscalerSpec{ScaleTargetRef: v1alpha1.ScaleTargetReference{Kind: "Runner", Name: "ci"}, MaxReplicas: 100}
	for _, f := range fields {
		if err := yaml.UnmarshalStrict([]byte("{"+f+"}"), spec); err != nil {
			t.Fatal(err)
		}
	}
	if spec.Metrics == nil {
		spec.Metrics = specOf(t, "metrics: ["+cpuAt50+"]").Metrics
	}
	return spec
}

// pods is a share. Its ready pods use that percentage of their CPU and of their memory.
type pods struct {
	ready, unready, missing int32
	cpu, memory             int64
	// edit changes the share further.
	edit func(*Share)
}

func (p pods) but(edit func(*Share)) pods { p.edit = edit; return p }

func (p pods) share(cluster string, now time.Time) Share {
	groupOf := func(n int32) v1alpha1.PodGroup { return v1alpha1.PodGroup{Pods: n, Requests: int64(n) * request} }
	usage := func(percent int64) v1alpha1.ResourceUsage {
		return v1alpha1.ResourceUsage{Usage: int64(p.ready) * request * percent / 100, Ready: groupOf(p.ready), Unready: groupOf(p.unready), Missing: groupOf(p.missing)}
	}
	report := &v1alpha1.UsageReportStatus{Reason: v1alpha1.UsageMeasured, Entries: []v1alpha1.UsageEntry{
		{Bundle: "ci", Container: "main", CPU: usage(p.cpu / 2)}, {Bundle: "ci", CPU: usage(p.cpu), Memory: usage(p.memory)}, {Bundle: "another", CPU: usage(900)},
	}}
	SortEntries(report)
	s := Share{
		Cluster: cluster, Bundle: "ci", Replicas: p.ready + p.unready + p.missing, Ready: p.ready + p.missing,
		Live: true, CanReport: true, Report: Report{report, now},
	}
	if p.edit != nil {
		p.edit(&s)
	}
	return s
}

func inputOf(spec *v1alpha1.FleetAutoscalerSpec, current int32, now time.Time, shares ...pods) Input {
	in := Input{Spec: spec, Target: Target{Exists: true, Replicas: current}, Now: now}
	for i, p := range shares {
		in.Shares = append(in.Shares, p.share(fmt.Sprintf("c%d", i+1), now))
	}
	return in
}

func silent(s *Share)    { s.Live = false }
func replaced(s *Share)  { s.Live, s.Replaced = false, true }
func stale(s *Share)     { s.Report.Arrived = s.Report.Arrived.Add(-StaleAfter) }
func tooOld(s *Share)    { s.CanReport = false }
func unlisted(s *Share)  { s.Report.Status.Entries = nil }
func omitted(s *Share)   { s.Report.Status.Entries, s.Report.Status.OmittedBundles = nil, 1 }
func noRequest(s *Share) { s.Report.entry("ci", "").CPU.NoRequest = "proxy" }

func failing(reason string) func(*Share) {
	return func(s *Share) { s.Report.Status = &v1alpha1.UsageReportStatus{Reason: reason, Message: "503\x1b"} }
}
