package simulator

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
)

// fleetQuota is the namespace's one quota.
type fleetQuota struct {
	key  corev1.ResourceName
	hard int64
	// region is empty for a quota on every cluster.
	region string
	// ceiling is the most that the checks accept: the limit, or more if that was in use when the limit was set.
	ceiling int64
	// admitted is the planner's last word on how many replicas the workload has within the quota.
	admitted int32
}

func (r hubReader) Quotas(_ context.Context, namespace string) ([]v1alpha1.FleetQuota, error) {
	if r.quota == nil || namespace != r.meta.Namespace {
		return nil, nil
	}
	var q v1alpha1.FleetQuota
	q.Name, q.Spec.Hard = "team", corev1.ResourceList{r.quota.key: *resource.NewQuantity(r.quota.hard, resource.DecimalSI)}
	if r.quota.region != "" {
		q.Spec.ClusterSelector = region(r.quota.region).ClusterSelector
	}
	return []v1alpha1.FleetQuota{q}, nil
}

func (r hubReader) Workloads(context.Context, string) ([]engine.StoredWorkload, error) {
	return []engine.StoredWorkload{{Ref: r.ref(), History: r.history, Bundles: r.bundles}}, nil
}

// forgetLedger empties the engine's ledger, as a restart of the hub does.
func (w *world) forgetLedger() {
	must(w.engine.QuotaUsage(context.Background(), hubReader{&world{}}, nil, w.meta.Namespace))
}

func (w *world) setQuota(key corev1.ResourceName, hard int64, region string) {
	w.quota, w.hubHasWork = &fleetQuota{key: key, hard: hard, region: region, ceiling: hard}, true
	w.excuseUse()
}

// use adds up the assigned replicas that counts picks, by their real pods.
func (w *world) use(counts func(*cluster) int32) (total int64) {
	for _, c := range w.clusters {
		spec := c.assigned()
		if spec == nil || w.quota.region != "" && c.Labels["region"] != w.quota.region {
			continue
		}
		each := int64(1)
		if w.quota.key != corev1.ResourcePods {
			// The pods of an earlier revision may still run.
			each = templateOf(&spec.Rendered).cpu
			for i := range c.pods {
				each = max(each, c.pods[i].cpu)
			}
			if b := c.bundle(); b != nil && w.record.versions[b.Status.ProvenRevision].big {
				each = bigPod
			}
		}
		total += each * int64(counts(c))
	}
	return total
}

// excuseUse accepts what runs now.
func (w *world) excuseUse() { w.quota.ceiling = max(w.quota.ceiling, w.use((*cluster).share)) }

// quotaIsUniform reports whether a replica costs the same wherever it runs. A drain or a failover then needs no room.
func (w *world) quotaIsUniform() bool {
	return w.quota.key == corev1.ResourcePods && w.quota.region == ""
}

// withinQuota lowers a count to the replicas that the quota has admitted.
func (w *world) withinQuota(count int32) int32 {
	if w.quota == nil {
		return count
	}
	return min(count, w.last.Plan.State.Admitted)
}

// checkQuota checks the Bundles after the hub's writes.
func (w *world) checkQuota() {
	q := w.quota
	if q == nil {
		return
	}
	forced := slices.ContainsFunc(w.clusters, func(c *cluster) bool { return c.bundle() != nil && (c.drained() || !c.live()) })
	if forced && !w.quotaIsUniform() {
		w.excuseUse()
	}
	// A surplus replica is free, but only while its replacement is on the way.
	used := w.use(func(c *cluster) int32 { return min(c.share(), w.last.Plan.Shares[c.Name].Target) })
	if used > q.ceiling {
		w.fail(checkTenants, "%s use %d of %s, and the quota is %d", w, used, q.key, q.hard)
	}
	if surplus := w.use(func(c *cluster) int32 { return c.share() }) - used; w.quotaIsUniform() && w.last.Plan.Unplaced > 0 && !w.replacesAny() && used+surplus > q.ceiling {
		w.fail(checkTenants, "%s keep %d replicas that no others replace, and the quota is %d", w, surplus, q.hard)
	}
	// Until a rebuilt hub has heard from its clusters, it writes only a part of its plan.
	admitted := min(w.last.Plan.State.Admitted, w.shares())
	if slices.ContainsFunc(w.clusters, func(c *cluster) bool { return len(c.Status.Orphans) > 0 }) {
		admitted = 0
	}
	if r := &w.record; w.shares() < min(q.admitted, r.accepted.count) && r.accepted.place().Strategy != v1alpha1.StrategyDuplicated {
		w.fail(checkNoCause, "the quota takes the replicas from %d to %d", q.admitted, w.shares())
	}
	q.admitted = admitted
}

func (w *world) shares() (total int32) {
	for _, c := range w.clusters {
		total += c.share()
	}
	return total
}

// replacesAny reports whether some surplus is waiting for a replacement, or for its Silent cluster.
func (w *world) replacesAny() bool {
	return slices.ContainsFunc(w.clusters, func(c *cluster) bool {
		return c.share() > 0 && (!c.connected() || c.bundle() == nil || c.bundle().Spec.Replaced || c.bundle().Status.Held != nil || c.bundle().Status.ObservedGeneration != c.bundle().Generation ||
			!c.bundle().Status.Ready || w.last.Plan.Shares[c.Name].Trial)
	})
}

// newQuotaHistory is a history with changes of a quota among its events.
func newQuotaHistory(seed uint64) history {
	h, g := newHistory(seed), generator{Rand: rand.New(rand.NewPCG(seed, 2))}
	var events []event
	for i, step := range h.events {
		if i == 0 || g.oneIn(8) {
			key, hard, region := pick(g, corev1.ResourcePods, corev1.ResourceRequestsCPU), g.Int64N(maxCount), pick(g, "", "", "eu")
			if key != corev1.ResourcePods {
				hard *= pick[int64](g, smallPod, bigPod)
			}
			events = append(events, newEvent(func(w *world) { w.setQuota(key, hard, region) }, "the quota becomes %d %s, for the region %q", hard, key, region))
		}
		// A lost state forgets which replicas were surplus, and a new label moves a cluster into the quota.
		events = append(events, event{step.describe, func(w *world) {
			revisions, regions := len(w.history), w.regions()
			if step.do(w); w.quota != nil && (len(w.history) < revisions || w.regions() != regions) {
				w.quota.admitted = 0
				w.excuseUse()
			}
		}})
	}
	h.events = events
	return h
}

func (w *world) regions() (all string) {
	for _, c := range w.clusters {
		all += c.Labels["region"]
	}
	return all
}

func TestSimulatedHistoriesUnderAQuota(t *testing.T) { runHistories(t, newQuotaHistory) }

func TestAQuotaLimitsAScaleUpAndLoweringItStopsNothing(t *testing.T) {
	x := newExample(t, 12, false, "", "")
	x.setQuota("pods", 6, "")
	x.after(0, twoEach, "FleetQuotaExceeded: No cluster for 6 replicas. a, b, c: FleetQuota team (pods: 6) has no room for another replica.")
	x.setQuota("pods", 1, "")
	x.after(time.Hour, twoEach, "FleetQuotaExceeded")
	x.changeVersion(version{image: "good-1"})
	x.after(0, "a=2/2×good-1 b=2/2×good-1 c=2/2×good-1", "Complete")
	x.setQuota("pods", 12, "")
	x.after(0, "a=4/4×good-1 b=4/4×good-1 c=4/4×good-1", "Ready")
}

func TestAFullQuotaBlocksNoDrainAndNoFailover(t *testing.T) {
	// With the region, the replacements go from outside the quota into it.
	for count, q := range map[int32]fleetQuota{12: {hard: 6}, 6: {hard: 4, region: "eu"}} {
		t.Run(q.region, func(t *testing.T) {
			x := newExample(t, count, false, "", "")
			x.setQuota("pods", q.hard, q.region)
			x.after(0, twoEach)
			x.cluster("b").edit(func(rc *v1alpha1.RemoteCluster) { rc.Spec.Taints = drain })
			x.after(0, "a=3/3×good-0 c=3/3×good-0")
			x.cluster("b").edit(func(rc *v1alpha1.RemoteCluster) { rc.Spec.Taints = nil })
			x.after(0, twoEach)
			x.cut(x.cluster("b"))
			x.after(time.Hour, "a=3/3×good-0 b=2/2×good-0 c=3/3×good-0")
			x.heal(x.cluster("b"))
			x.after(time.Hour, twoEach)
		})
	}
}

func TestARevisionThatWouldPassAQuotaWaits(t *testing.T) {
	x := newExample(t, 1, false, "clusterNames: [c]", "")
	x.setQuota("requests.cpu", bigPod-1, "")
	x.after(0, "c=1/1×good-0")
	x.changeVersion(version{image: "good-1", big: true})
	x.after(24*time.Hour, "c=1/1×good-0", "FleetQuotaExceeded: Revision", "would pass FleetQuota team (requests.cpu:")
	x.setQuota("requests.cpu", bigPod, "")
	x.after(0, "c=1/1×good-1", "Complete")
}

func TestAQuotaOnSomeClustersSendsTheRestToTheOthers(t *testing.T) {
	x := newExample(t, 9, false, "", "")
	x.setQuota("pods", 2, "eu")
	x.after(0, "a=1/1×good-0 b=7/7×good-0 c=1/1×good-0", "Ready")
	// The replicas on b have nowhere to go, so they stay.
	x.edit(func(m *manifest) { m.placement = &v1alpha1.Placement{ClusterMatch: region("eu")} })
	x.after(time.Hour, "a=1/1×good-0 b=7/7×good-0 c=1/1×good-0", "FleetQuotaExceeded", "Those on b stay")
}

func TestMaxClustersChoosesAClusterThatTheQuotaAllows(t *testing.T) {
	x := newExample(t, 4, false, "maxClusters: 1, preferences: [{clusterNames: [a], weight: 9}]", "")
	x.setQuota("pods", 2, "eu")
	x.after(0, "b=4/4×good-0", "Ready")
}

func TestAQuotaLimitsCopiesEvenly(t *testing.T) {
	x := newExample(t, 4, false, "strategy: Duplicated", "")
	x.setQuota("pods", 6, "")
	x.after(0, twoEach, "No cluster for 6 replicas")
}

func TestOnlyTheReplicasThatAreForcedOutPassAQuota(t *testing.T) {
	for want, force := range map[string]func(example){
		"a=2/2×good-0 b=7/7×good-0": func(x example) {
			x.cluster("c").edit(func(rc *v1alpha1.RemoteCluster) { rc.Spec.Taints = drain })
		},
		"a=2/2×good-0 b=7/7×good-0 c=1/1×good-0": func(x example) { x.cut(x.cluster("c")) },
	} {
		t.Run(want, func(t *testing.T) {
			x := newExample(t, 9, false, "", "")
			x.setQuota("pods", 2, "eu")
			x.after(0, "a=1/1×good-0 b=7/7×good-0 c=1/1×good-0")
			// With spreadBy, a cluster counts as failed over for as long as it is silent.
			x.edit(func(m *manifest) { m.placement = &v1alpha1.Placement{ClusterMatch: region("eu"), SpreadBy: "region"} })
			force(x)
			x.after(time.Hour, want, "FleetQuotaExceeded")
		})
	}
}

func TestReplicasThatWaitForAQuotaDontFollowAForcedMove(t *testing.T) {
	for _, force := range []string{"drain", "failover"} {
		for from, other := range map[string]string{"a": "c", "c": "a"} {
			t.Run(force+" of "+from, func(t *testing.T) {
				x := newExample(t, 8, false, "clusterNames: [a, c], preferences: [{clusterNames: ["+from+"], maxReplicas: 1}]", "")
				x.setQuota("pods", 0, "us")
				x.pass(0)
				x.edit(func(m *manifest) {
					m.placement = parse[v1alpha1.Placement]("{clusterNames: [b, " + from + "], preferences: [{clusterNames: [" + from + "], maxReplicas: 1}]}")
				})
				if x.pass(0); force == "drain" {
					x.cluster(from).edit(func(rc *v1alpha1.RemoteCluster) { rc.Spec.Taints = drain })
				} else {
					x.cut(x.cluster(from))
				}
				if x.pass(time.Hour); x.violated != nil || x.cluster("b").share() != 1 || x.cluster(other).share() != 7 {
					t.Errorf("got %s, want 1 replica on b and 7 on %s (%v)", x, other, x.violated)
				}
			})
		}
	}
}

func TestReplicasPlacedDespiteADrainNeedRoomToLeave(t *testing.T) {
	x := newExample(t, 6, false, "tolerations: [{operator: Exists}]", "")
	x.cluster("b").edit(func(rc *v1alpha1.RemoteCluster) { rc.Spec.Taints = drain })
	x.setQuota("pods", 2, "eu")
	x.after(0, "a=1/1×good-0 b=4/4×good-0 c=1/1×good-0")
	x.edit(func(m *manifest) { m.placement = nil })
	x.after(time.Hour, "a=1/1×good-0 b=4/4×good-0 c=1/1×good-0", "FleetQuotaExceeded")
	x.setQuota("pods", 6, "eu")
	x.after(0, "a=3/3×good-0 c=3/3×good-0")
}
