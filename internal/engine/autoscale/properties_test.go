package autoscale

import (
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// anyUsage draws whatever the schema accepts.
func anyUsage(t *rapid.T) v1alpha1.ResourceUsage {
	amount := rapid.OneOf(rapid.Int64Range(0, 5000), rapid.Int64Range(0, v1alpha1.MaxUsageAmount))
	groupOf := func() v1alpha1.PodGroup {
		return v1alpha1.PodGroup{Pods: rapid.Int32Range(0, v1alpha1.MaxUsagePods).Draw(t, "pods"), Requests: amount.Draw(t, "requests")}
	}
	return v1alpha1.ResourceUsage{Usage: amount.Draw(t, "usage"), Ready: groupOf(), Unready: groupOf(), Missing: groupOf()}
}

func TestNoReportTakesTheCountOutOfBoundsOrDownWhileBlind(t *testing.T) {
	specs := []*v1alpha1.FleetAutoscalerSpec{
		specOf(t, "minReplicas: 3"),
		specOf(t, "minReplicas: 3", unlimited),
		specOf(t, "minReplicas: 3", unlimited, "metrics: [{resource: {name: cpu, target: {averageValue: 1n}}}, {resource: {name: memory, target: {averageValue: 999E}}}]"),
		specOf(t, "minReplicas: 3", "behavior: {scaleUp: {policies: [{type: Percent, value: 2147483647, periodSeconds: 1800}]}}"),
	}
	rapid.Check(t, func(t *rapid.T) {
		spec, current, now, history := rapid.SampledFrom(specs).Draw(t, "spec"), rapid.Int32Range(3, 100).Draw(t, "current"), start, History{}
		for range 10 {
			now = now.Add(time.Duration(rapid.IntRange(0, 90).Draw(t, "seconds")) * time.Second)
			honest := pods{ready: 1, cpu: rapid.Int64Range(0, 200).Draw(t, "cpu")}
			absurd := pods{ready: 1}.but(func(s *Share) {
				*s.Report.entry("ci", "") = v1alpha1.UsageEntry{Bundle: "ci", CPU: anyUsage(t), Memory: anyUsage(t)}
			})
			in := inputOf(spec, current, now, honest, absurd)
			gap := rapid.SampledFrom([]func(*Share){nil, nil, silent, stale, tooOld, omitted, failing(v1alpha1.UsageFailing)}).Draw(t, "gap")
			if gap != nil {
				gap(&in.Shares[0])
			}
			in.History, in.Target.Unplaced = history, rapid.Int32Range(0, 200).Draw(t, "unplaced")

			r := Recommend(in)
			if r.Desired < 3 || r.Desired > 100 || gap != nil && r.Desired < current {
				t.Fatalf("from %d to %d", current, r.Desired)
			}
			for _, m := range r.Metrics {
				if v := m.Resource.Current; v.AverageValue.Sign() < 0 || v.AverageUtilization != nil && *v.AverageUtilization < 0 {
					t.Fatalf("a value has overflowed: %v", v)
				}
			}
			history, current = r.History.Scaled(current, r.Desired, now), r.Desired
		}
	})
}

func TestARiseIsNoMoreThanTheLoadNeedsAndGrowsWithIt(t *testing.T) {
	spec := specOf(t, unlimited)
	rapid.Check(t, func(t *rapid.T) {
		count := rapid.Int32Range(0, 12)
		p := pods{ready: 1 + count.Draw(t, "ready"), unready: count.Draw(t, "unready"), missing: count.Draw(t, "missing"), cpu: rapid.Int64Range(0, 300).Draw(t, "cpu")}
		current := 1 + count.Draw(t, "current")
		got := Recommend(inputOf(spec, current, start, p)).Desired
		if need := int32(math.Ceil(float64(min(p.ready, current)) * float64(p.cpu) / 50)); got > max(current, need) {
			t.Fatalf("from %d to %d, and the load needs %d", current, got, need)
		}
		if p.cpu += rapid.Int64Range(1, 50).Draw(t, "more"); Recommend(inputOf(spec, current, start, p)).Desired < got {
			t.Fatalf("more load gives fewer than %d", got)
		}
	})
}

func TestAHistoryStaysSmallAndErrsTowardsNoChange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var h History
		var all []int32
		now, value, trend := start, int32(5000), rapid.Int32Range(-3, 3).Draw(t, "trend")
		for i := range int32(300) {
			now, value = now.Add(time.Second), value+trend+i%3-1
			h, all = h.with(record{now, int64(value)}).Scaled(0, 1, now), append(all, value)
		}
		seconds := rapid.IntRange(1, 300).Draw(t, "window")
		window, recent := time.Duration(seconds)*time.Second, all[300-seconds:]
		high, low := h.highest(window, now), h.lowest(window, now)
		if exact := seconds < maxRecords; high < slices.Max(recent) || low > slices.Min(recent) || exact && (high != slices.Max(recent) || low != slices.Min(recent)) {
			t.Fatalf("got %d to %d, want %d to %d", low, high, slices.Min(recent), slices.Max(recent))
		}
		if change, _ := h.changeSince(now.Add(-window)); change < int64(seconds) || max(len(h.highs), len(h.lows), len(h.changes)) > maxRecords {
			t.Fatalf("a change of %d in %d seconds, from %d records", change, seconds, len(h.changes))
		}
	})
}
