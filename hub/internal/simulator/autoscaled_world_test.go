package simulator

import (
	"math"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/autoscale"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
)

const (
	checkNoRunaway = "the count rises only as far as the load needs"
	checkNotBlind  = "no scale-down while pods are out of sight"
	checkConverges = "the count settles at what the load needs"

	// A pod requests podRequest, and should use podTarget.
	podRequest, podTarget = 1000 * smallPod, 500 * smallPod
	downWindow            = 2 * time.Minute
)

var autoscalerSpec = parse[v1alpha1.FleetAutoscalerSpec](`{
	scaleTargetRef: {kind: PodSpecWorkload, name: web}, maxReplicas: 12, behavior: {scaleDown: {stabilizationWindowSeconds: 120}},
	metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]}`)

// autoscaledWorld is a world whose count the real recommender sets.
type autoscaledWorld struct {
	*world
	// load is the usage that the ready pods share, on cut-off clusters too. If it is 0, each pod uses podTarget whatever their number.
	load int64
	// stuck has the clusters whose agents write no usage report.
	stuck map[string]bool
	ticks int

	// The hub's process has these.
	reports map[string]autoscale.Report
	memory  autoscale.History

	// The checks have these. peak is the highest load until peakEnds, and blindAt the last time that the hub lacked sight.
	peak                        int64
	peakEnds, blindAt, scaledAt time.Time
	rises, falls                int
}

func newAutoscaledWorld(w *world, load int64) *autoscaledWorld {
	for _, c := range w.clusters {
		c.Status.Features = []v1alpha1.Feature{v1alpha1.FeatureUsage}
	}
	return &autoscaledWorld{world: w, load: load, peak: load, stuck: map[string]bool{}, reports: map[string]autoscale.Report{}, blindAt: w.now}
}

func (w *autoscaledWorld) setLoad(load int64) {
	if w.load > 0 {
		// A report of the old load counts until it is stale.
		w.load, w.peak, w.peakEnds = load, max(w.peak, load), w.now.Add(autoscale.StaleAfter+v1alpha1.UsageInterval)
	}
}

func (w *autoscaledWorld) restartHub() {
	w.restart()
	clear(w.reports)
	w.memory, w.blindAt = autoscale.LostHistory(w.scaledAt), w.now
}

// run lets time pass. Each agent reports in every second interval, and not all in the same one.
func (w *autoscaledWorld) run(d time.Duration) {
	for end := w.now.Add(d); w.violated == nil && w.now.Before(end); w.ticks++ {
		w.pass(autoscale.Interval)
		for i, c := range w.clusters {
			if c.connected() && !w.stuck[c.Name] && (w.ticks+i)%2 == 0 {
				w.reports[c.Name] = autoscale.Report{Status: w.measure(c), Arrived: w.now}
			}
		}
		w.evaluate()
	}
}

func (w *autoscaledWorld) measure(c *cluster) *v1alpha1.UsageReportStatus {
	group := func(n int32) v1alpha1.PodGroup { return v1alpha1.PodGroup{Pods: n, Requests: int64(n) * podRequest} }
	cpu := v1alpha1.ResourceUsage{Usage: int64(c.readyPods()) * podTarget, Ready: group(c.readyPods()), Unready: group(int32(len(c.pods)) - c.readyPods())}
	if w.load > 0 && cpu.Usage > 0 {
		var everywhere int64
		for _, other := range w.clusters {
			everywhere += int64(other.readyPods())
		}
		cpu.Usage = w.load * int64(c.readyPods()) / everywhere
	}
	return &v1alpha1.UsageReportStatus{Reason: v1alpha1.UsageMeasured, Entries: []v1alpha1.UsageEntry{{Bundle: w.bundleName, CPU: cpu}}}
}

// evaluate does as the autoscaler's controller does.
func (w *autoscaledWorld) evaluate() {
	remoteClusters := map[string]*v1alpha1.RemoteCluster{}
	var clusters []plan.Cluster
	for _, c := range w.clusters {
		remoteClusters[c.Name], clusters = c.RemoteCluster, append(clusters, plan.ClusterOf(c.RemoteCluster))
	}
	r := autoscale.Recommend(autoscale.Input{
		Spec: autoscalerSpec, Target: autoscale.TargetOf(w.request().Workload), Braked: plan.Braked(clusters), History: w.memory, Now: w.now,
		Shares: autoscale.SharesOf(w.bundles, remoteClusters, func(cluster string) autoscale.Report { return w.reports[cluster] }),
	})
	w.checkRecommendation(r.Desired)
	if w.memory = r.History; r.Desired != r.Current {
		w.memory, w.scaledAt = r.History.Scaled(r.Current, r.Desired, w.now), w.now
		w.edit(func(m *manifest) { m.count = r.Desired })
	}
}

func needOf(load int64) int32 { return min(maxCount, int32(math.Ceil(float64(load)/podTarget))) }

// blind judges by the simulated clusters and the planner's brake, and not by what the recommender is given.
func (w *autoscaledWorld) blind() bool {
	for _, c := range w.clusters {
		switch {
		case c.share() == 0:
		case !c.live() && w.serving() < w.withinQuota(w.manifest.count), c.live() && w.now.Sub(w.reports[c.Name].Arrived) >= autoscale.StaleAfter:
			return true
		}
	}
	return w.silence.Braked
}

// lostInSilence counts the replicas of silent clusters that take no load.
func (w *autoscaledWorld) lostInSilence() (n int32) {
	for _, c := range w.clusters {
		if !c.live() {
			n += max(0, c.share()-c.readyPods())
		}
	}
	return n
}

func (w *autoscaledWorld) checkRecommendation(desired int32) {
	if w.blind() {
		w.blindAt = w.now
	}
	if w.now.After(w.peakEnds) {
		w.peak = w.load
	}
	switch current := w.manifest.count; {
	case desired > current:
		if w.rises++; desired > needOf(w.peak)+w.lostInSilence() {
			w.fail(checkNoRunaway, "from %d to %d, and the load needs %d: %s", current, desired, needOf(w.peak), w)
		}
	case desired < current:
		if w.falls++; w.now.Sub(w.blindAt) < downWindow {
			w.fail(checkNotBlind, "from %d to %d, %s after it was blind: %s", current, desired, w.now.Sub(w.blindAt), w)
		}
		if w.load == 0 {
			w.fail(checkConverges, "from %d to %d, although every pod is at its target: %s", current, desired, w)
		}
	}
}

// checkSettled repairs every fault, and expects a steady count whose pods are within the tolerance of their target.
func (w *autoscaledWorld) checkSettled() {
	clear(w.stuck)
	w.quota = nil
	for _, c := range w.clusters {
		w.heal(c)
		c.sickness = healthy
		c.edit(func(rc *v1alpha1.RemoteCluster) { rc.Spec.Taints = nil })
	}
	w.edit(func(m *manifest) { m.image, m.placement = "good-fix", nil })
	w.run(longWait)
	changes := w.rises + w.falls
	w.run(3 * downWindow)
	count := w.manifest.count
	ratio := float64(w.load) / podTarget / float64(count)
	// Utilization is rounded down to a percent.
	tolerated := ratio >= 0.9 && ratio < 1.12
	if w.rises+w.falls != changes || w.load > 0 && !tolerated && count != needOf(w.load) {
		w.fail(checkConverges, "%d replicas, of which the load needs %d, after %d late changes: %s", count, needOf(w.load), w.rises+w.falls-changes, w)
	}
}
