package autoscale

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func TestTheHPAsResults(t *testing.T) {
	const (
		byValue = "metrics: [{resource: {name: cpu, target: {averageValue: 100m}}}]"
		both    = "metrics: [" + cpuAt50 + ", {resource: {name: memory, target: {averageValue: 500}}}]"
	)
	for name, c := range map[string]struct {
		spec          string
		current, want int32
		shares        []pods
	}{
		"200m against 100m doubles":         {byValue, 4, 8, []pods{{ready: 4, cpu: 20}}},
		"50m against 100m halves":           {byValue, 4, 2, []pods{{ready: 4, cpu: 5}}},
		"it rounds up":                      {"", 3, 4, []pods{{ready: 3, cpu: 56}}},
		"clusters count by their requests":  {"", 10, 18, []pods{{ready: 8, cpu: 100}, {ready: 2, cpu: 50}}},
		"a tenth above is tolerated":        {"", 20, 20, []pods{{ready: 20, cpu: 55}}},
		"more than a tenth above":           {"", 20, 23, []pods{{ready: 20, cpu: 56}}},
		"a tenth below is tolerated":        {"", 20, 20, []pods{{ready: 20, cpu: 45}}},
		"more than a tenth below":           {"", 20, 18, []pods{{ready: 20, cpu: 44}}},
		"a tolerance for scaling up":        {"behavior: {scaleUp: {tolerance: 50m}}", 20, 22, []pods{{ready: 20, cpu: 53}}},
		"is not for scaling down":           {"behavior: {scaleUp: {tolerance: 50m}}", 20, 20, []pods{{ready: 20, cpu: 46}}},
		"a tolerance for scaling down":      {"behavior: {scaleDown: {tolerance: '0.5'}}", 20, 20, []pods{{ready: 20, cpu: 26}}},
		"missing pods are idle going up":    {"", 10, 16, []pods{{ready: 8, missing: 2, cpu: 100}}},
		"and can't reverse the direction":   {"", 10, 10, []pods{{ready: 2, missing: 8, cpu: 100}}},
		"missing pods are busy going down":  {"", 10, 6, []pods{{ready: 8, missing: 2, cpu: 10}}},
		"and can't raise the count":         {"", 10, 10, []pods{{ready: 2, missing: 8, cpu: 10}}},
		"or at a target above 100%":         {"metrics: [{resource: {name: cpu, target: {averageUtilization: 200}}}]", 10, 6, []pods{{ready: 5, missing: 5, cpu: 20}}},
		"or at a target value":              {byValue, 10, 6, []pods{{ready: 8, missing: 2, cpu: 5}}},
		"unready pods are idle going up":    {"", 10, 12, []pods{{ready: 6, unready: 4, cpu: 100}}},
		"which can bring it into tolerance": {"", 10, 10, []pods{{ready: 6, unready: 4, cpu: 90}}},
		"unready pods are left out down":    {"", 10, 3, []pods{{ready: 6, unready: 4, cpu: 25}}},
		"the highest metric wins":           {both, 10, 16, []pods{{ready: 10, cpu: 60, memory: 80}}},
		"also going down":                   {both, 10, 8, []pods{{ready: 10, cpu: 40, memory: 10}}},
		"a failed metric allows a rise":     {both, 10, 16, []pods{pods{ready: 10, memory: 80}.but(noRequest)}},
		"a failed metric forbids a fall":    {both, 10, 10, []pods{pods{ready: 10, memory: 10}.but(noRequest)}},
		"a value needs no request":          {byValue, 4, 8, []pods{pods{ready: 4, cpu: 20}.but(noRequest)}},
		"one container":                     {"metrics: [{containerResource: {name: cpu, container: main, target: {averageUtilization: 50}}}]", 4, 6, []pods{{ready: 4, cpu: 150}}},
		"minReplicas":                       {"minReplicas: 3", 10, 3, []pods{{ready: 10}}},
		"maxReplicas":                       {"maxReplicas: 12", 10, 12, []pods{{ready: 10, cpu: 500}}},
		"below minReplicas, with no metric": {"minReplicas: 3", 1, 3, nil},
		"above maxReplicas, under load":     {"maxReplicas: 5", 10, 5, []pods{{ready: 10, cpu: 500}}},
	} {
		if r := Recommend(inputOf(specOf(t, unlimited, c.spec), c.current, start, c.shares...)); r.Desired != c.want {
			t.Errorf("%s: got %d, want %d", name, r.Desired, c.want)
		}
	}
}

func TestBehaviorOverTime(t *testing.T) {
	const (
		fourPods   = "{type: Pods, value: 4, periodSeconds: 60}"
		tenPercent = "{type: Percent, value: 10, periodSeconds: 60}"
		down       = "scaleDown: {stabilizationWindowSeconds: 0, policies: [" + fourPods + ", " + tenPercent + "]"
	)
	// In each step, the load needs that many replicas. The last need lasts.
	for name, c := range map[string]struct {
		behavior    string
		current     int32
		step        time.Duration
		needs, want []int32
	}{
		"by default it adds 4 or doubles":        {"", 1, Interval, []int32{50}, []int32{5, 10, 20, 40, 50, 50}},
		"but only once in 15 seconds":            {"", 10, 5 * time.Second, []int32{50}, []int32{20, 20, 20, 40}},
		"by default it falls after 5 minutes":    {"", 10, time.Minute, []int32{10, 4, 7, 2}, []int32{10, 10, 10, 10, 10, 7, 7, 2}},
		"a new history starts with the count":    {"", 10, time.Minute, []int32{2}, []int32{10, 10, 10, 10, 10, 2}},
		"so does one that has a gap":             {"", 10, time.Hour, []int32{2}, []int32{10, 10, 10}},
		"a window ignores a spike":               {"scaleUp: {stabilizationWindowSeconds: 120}", 4, time.Minute, []int32{4, 8, 4, 8, 6, 8}, []int32{4, 4, 4, 4, 6, 6, 8}},
		"the larger policy wins":                 {down + "}", 80, time.Minute, []int32{10}, []int32{72, 64, 57, 51, 45, 40, 36, 32}},
		"a period counts every change in it":     {down + "}", 80, 30 * time.Second, []int32{10}, []int32{72, 72, 64, 64}},
		"selectPolicy Min":                       {down + ", selectPolicy: Min}", 80, time.Minute, []int32{10}, []int32{76, 72}},
		"selectPolicy Disabled":                  {down + ", selectPolicy: Disabled}", 80, time.Minute, []int32{10, 10, 100}, []int32{80, 80, 100}},
		"a percentage rounds up":                 {"scaleUp: {policies: [" + tenPercent + "]}", 1, time.Minute, []int32{9}, []int32{2, 3, 4}},
		"a fall in the period can be won back":   {"scaleUp: {policies: [" + fourPods + "]}, scaleDown: {stabilizationWindowSeconds: 0}", 20, Interval, []int32{10, 50}, []int32{10, 24, 24}},
		"selectPolicy Min holds back a rise too": {"scaleUp: {selectPolicy: Min}", 10, Interval, []int32{50}, []int32{14, 18}},
	} {
		spec, current, history := specOf(t, "behavior: {"+c.behavior+"}"), c.current, History{}
		var got []int32
		for i := range c.want {
			now, need := start.Add(time.Duration(i)*c.step), c.needs[min(i, len(c.needs)-1)]
			in := inputOf(spec, current, now, pods{ready: current}.but(func(s *Share) { s.Report.entry("ci", "").CPU.Usage = int64(need) * request / 2 }))
			in.History = history
			r := Recommend(in)
			history, current = r.History.Scaled(current, r.Desired, now), r.Desired
			got = append(got, current)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestAPolicyOutlastsARestart(t *testing.T) {
	spec := specOf(t, "behavior: {scaleDown: {stabilizationWindowSeconds: 0, policies: [{type: Pods, value: 1, periodSeconds: 600}]}}")
	for ago, want := range map[time.Duration]int32{9 * time.Minute: 10, 10 * time.Minute: 9} {
		in := inputOf(spec, 10, start, pods{ready: 10})
		if in.History = LostHistory(start.Add(-ago)); Recommend(in).Desired != want {
			t.Errorf("%s after the last change: got %d, want %d", ago, Recommend(in).Desired, want)
		}
	}
}

func TestTenReplicasInAFleet(t *testing.T) {
	fifteen := func(unplaced int32) func(*Input) {
		return func(in *Input) { in.Target.Replicas, in.Target.Unplaced = 15, unplaced }
	}
	five := func(cpu int64) pods { return pods{ready: 5, cpu: cpu} }
	for name, c := range map[string]struct {
		shares            []pods
		edit              func(*Input)
		want              int32
		inactive, limited string
		says              string
	}{
		"silent, at half the target":    {shares: []pods{five(25), five(25).but(silent)}, want: 10, limited: "ClusterSilent", says: "c2"},
		"silent, at twice the target":   {shares: []pods{five(100), five(100).but(silent)}, want: 15},
		"silent, at three times":        {shares: []pods{five(150), five(900).but(silent)}, want: 20},
		"silent, at the target":         {shares: []pods{five(54), five(100).but(silent)}, want: 10},
		"the rise isn't assigned yet":   {shares: []pods{five(100), five(100).but(silent)}, edit: fifteen(0), want: 15},
		"the rise is starting":          {shares: []pods{{ready: 5, unready: 5, cpu: 100}, five(100).but(silent)}, edit: fifteen(0), want: 15},
		"the rise is unplaced":          {shares: []pods{five(100), five(100).but(silent)}, edit: fifteen(5), want: 15},
		"failover finds no room":        {shares: []pods{five(100), five(100).but(silent)}, edit: func(in *Input) { in.Target.Unplaced = 5 }, want: 10},
		"failover makes the rise spare": {shares: []pods{{ready: 15, cpu: 33}, five(100).but(replaced)}, edit: fifteen(0), want: 10},
		"replacements are starting":     {shares: []pods{{ready: 5, unready: 5, cpu: 25}, five(25).but(replaced)}, want: 10, limited: "ClusterSilent"},
		"replacements are ready":        {shares: []pods{{ready: 10, cpu: 25}, five(25).but(replaced)}, want: 5},
		"replacements are overloaded":   {shares: []pods{{ready: 10, cpu: 100}, five(25).but(replaced)}, want: 20},
		"a move replaces nothing":       {shares: []pods{five(25), five(25), five(25).but(silent)}, want: 10, limited: "ClusterSilent"},
		"replacements have no room":     {shares: []pods{five(25), five(25).but(replaced)}, edit: func(in *Input) { in.Target.Unplaced = 5 }, want: 10, limited: "ClusterSilent"},
		"all are silent":                {shares: []pods{five(0).but(silent), five(0).but(silent)}, want: 10, inactive: "FailedGetResourceMetric", limited: "ClusterSilent"},
		"the brake holds a fall":        {shares: []pods{five(25), five(25)}, edit: func(in *Input) { in.Braked = true }, want: 10, limited: "FailoverHeld"},
		"the brake holds no rise":       {shares: []pods{five(75), five(75)}, edit: func(in *Input) { in.Braked = true }, want: 15},
		"a lower maxReplicas waits too": {shares: []pods{five(50), five(50).but(silent)}, edit: func(in *Input) { in.Spec.MaxReplicas = 4 }, want: 10, limited: "ClusterSilent", says: "maxReplicas"},
		"a stale report":                {shares: []pods{five(25), five(25).but(stale)}, want: 10, limited: "UsageUnknown", says: "no recent usage report from c2"},
		"a stale report adds no load":   {shares: []pods{five(50), five(900).but(stale)}, want: 10},
		"a full report":                 {shares: []pods{five(25), five(25).but(omitted)}, want: 10, limited: "UsageUnknown", says: "is full"},
		"not yet in a report":           {shares: []pods{five(25), five(25).but(unlisted)}, want: 10, limited: "UsageUnknown", says: "isn't yet"},
		"an old agent":                  {shares: []pods{five(25), five(25).but(tooOld)}, want: 10, inactive: "AgentTooOld", limited: "UsageUnknown", says: "c2"},
		"no metrics API":                {shares: []pods{five(150), five(0).but(failing(v1alpha1.UsageNoMetricsAPI))}, want: 15, inactive: "NoMetricsAPI", says: "c2"},
		"forbidden":                     {shares: []pods{five(50), five(0).but(failing(v1alpha1.UsageForbidden))}, want: 10, inactive: "MetricsForbidden", says: "c2"},
		"an unknown failure":            {shares: []pods{five(50), five(0).but(failing("New"))}, want: 10, inactive: "MetricsFailing", says: "c2: 503"},
		"no request":                    {shares: []pods{five(900), five(900).but(noRequest)}, want: 10, inactive: "MissingRequest", limited: "UsageUnknown", says: "proxy on c2"},

		"a move at the target":            {shares: []pods{{ready: 10, cpu: 50}, five(50)}, want: 10},
		"a move above the target":         {shares: []pods{{ready: 10, cpu: 60}, five(60)}, want: 12},
		"a move that spreads the load":    {shares: []pods{{ready: 10, cpu: 33}, five(33)}, want: 10},
		"a move below the target":         {shares: []pods{{ready: 10, cpu: 40}, five(40)}, want: 10},
		"a stuck move holds back no rise": {shares: []pods{{ready: 10, cpu: 70}, {unready: 5}}, want: 14},
		"a rollout's surge":               {shares: []pods{{ready: 13, cpu: 54}}, want: 10},
		"unplaced replicas are unready":   {shares: []pods{five(100)}, edit: func(in *Input) { in.Target.Unplaced = 5 }, want: 10},
		"also during a move":              {shares: []pods{five(100), five(100)}, edit: func(in *Input) { in.Target.Unplaced = 5 }, want: 10},
		"unplaced and not needed":         {shares: []pods{five(30)}, edit: func(in *Input) { in.Target.Unplaced = 5 }, want: 3},

		"an undivided target": {edit: func(in *Input) { in.Target.Undivided = true }, want: 10, inactive: "TargetUndivided", says: "spec.divide"},
		"not a workload":      {edit: func(in *Input) { in.Spec.ScaleTargetRef.Kind = "Deployment" }, want: 10, inactive: "InvalidSpec", says: "Runner"},
		"zero stays zero":     {edit: func(in *Input) { in.Target.Replicas = 0 }, inactive: "ScalingDisabled"},
	} {
		in := inputOf(specOf(t, unlimited), 10, start, c.shares...)
		if c.edit != nil {
			c.edit(&in)
		}
		r := Recommend(in)
		said := r.Inactive.Message + r.Limited.Message
		if r.Desired != c.want || r.Inactive.Reason != c.inactive || r.Limited.Reason != c.limited || !strings.Contains(said, c.says) || strings.Contains(said, "\x1b") {
			t.Errorf("%s: got %d, inactive %v, limited %v; want %d, %q, %q and %q", name, r.Desired, r.Inactive, r.Limited, c.want, c.inactive, c.limited, c.says)
		}
	}
}

func TestALoadThatHasMovedIsNotCountedTwice(t *testing.T) {
	var history History
	step := func(at time.Duration, current, want int32, shares ...pods) {
		t.Helper()
		in := inputOf(specOf(t, unlimited), current, start.Add(at), shares...)
		in.History = history
		r := Recommend(in)
		if history = r.History; r.Desired != want {
			t.Errorf("at %s: got %d, want %d", at, r.Desired, want)
		}
	}
	earlier := func(s *Share) { s.Report.Arrived = s.Report.Arrived.Add(-time.Second) }
	step(0, 2, 8, pods{ready: 2, cpu: 200})
	// The first cluster's report still has the whole load.
	step(Interval, 8, 8, pods{ready: 2, cpu: 200}.but(earlier), pods{ready: 6, cpu: 50})
	step(2*Interval, 8, 16, pods{ready: 2, cpu: 100}, pods{ready: 6, cpu: 100})

	// Pods that keep changing delay a rise by a minute.
	for i, want := range []int32{16, 16, 16, 16, 32} {
		step(time.Duration(3+i)*Interval, 16, want, pods{ready: 8, cpu: 100}.but(earlier), pods{ready: 8 + int32(i), cpu: 100})
	}
}
