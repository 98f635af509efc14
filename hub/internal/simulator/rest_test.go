package simulator

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
)

// problemDelay is the longest that an agent waits before it names a cause that Kubernetes doesn't.
const problemDelay = time.Minute

// checkAtRest checks a world in which nothing changes until time passes.
func (w *world) checkAtRest() {
	r := &w.record
	if !slices.ContainsFunc(w.clusters, func(c *cluster) bool { return c.bundle() != nil && c.bundle().Status.Held != nil }) {
		r.counted = r.accepted.count
	}
	var updated int32
	for _, c := range w.clusters {
		if c.live() && !c.connected() {
			// The hub can't know yet.
			return
		}
		if c.live() && c.bundle() != nil {
			w.checkProblems(c)
			updated += c.count(func(p *pod) bool { return p.image == w.manifest.image })
		}
	}
	if w.status.ReadyReplicas > w.readyPods() || w.status.UpdatedReplicas > updated {
		w.fail(checkStatus, "%d ready and %d updated, for %s", w.status.ReadyReplicas, w.status.UpdatedReplicas, w)
	}
	placed := meta.FindStatusCondition(w.status.Conditions, v1alpha1.ConditionPlaced)
	for _, name := range r.accepted.place().ClusterNames {
		c := w.cluster(name)
		if c.share() == 0 && r.accepted.count > 0 && w.status.Revision != "" && r.good == r.revision && !c.canRun(r.accepted.version) && placed.Reason == v1alpha1.ReasonPlaced &&
			!strings.Contains(placed.Message, "No new replicas go to") {
			w.fail(checkSaysWhy, "%s is named and can't run the workload, and the hub says %q", name, placed.Message)
		}
	}
}

// checkProblems checks that whatever keeps a live cluster's share from being ready is named in the workload's status.
func (w *world) checkProblems(c *cluster) {
	stuck := c.createError != "" && len(c.pods) < int(c.share()) || c.count(func(p *pod) bool {
		return p.state != ready && p.state != starting && (p.state != unscheduled || w.now.Sub(p.createdAt) > problemDelay)
	}) > 0
	if stuck && !slices.ContainsFunc(w.status.Problems, func(p v1alpha1.ClusterProblem) bool { return p.Cluster == c.Name }) {
		w.fail(checkSaysWhy, "%s is %s, and the status has no problem for it: %s", c.Name, c.sickness, w)
	}
}

// changeVersion edits the workload. In a world at rest, it checks the hub's first answer.
func (w *world) changeVersion(v version) {
	atRest := !w.hubHasWork && w.manifest.mistake == noMistake && v != w.manifest.version && !failed(&w.last.Plan.Rollout) && w.record.good == w.record.revision &&
		!slices.ContainsFunc(w.clusters, func(c *cluster) bool { return c.assigned() != nil && c.assigned().Revision != w.record.revision })
	w.edit(func(m *manifest) { m.version = v })
	if !atRest {
		return
	}
	before, broken := w.last.Plan.Shares, map[string]bool{}
	for _, c := range w.clusters {
		b := c.bundle()
		broken[c.Name] = c.live() && b != nil && !b.Spec.Replaced && b.Status.ObservedGeneration == b.Generation && b.Status.ReadyReplicas == 0 &&
			len(b.Status.Problems) > 0 && c.canRun(v) && !v.big && !w.manifest.roll().Paused && w.last.Plan.Shares[c.Name].Target > 0
	}
	// Replicas that were to leave a cluster may stay for a revision that the cluster allows.
	forbidden := slices.ContainsFunc(w.clusters, func(c *cluster) bool { return c.share() > 0 && !c.canRun(w.record.accepted.version) })
	w.reconcile(noCrash)
	for _, c := range w.clusters {
		was, is := before[c.Name], w.last.Plan.Shares[c.Name]
		if len(before) > 0 && !forbidden && was.Target != is.Target {
			w.fail(checkNoCause, "a revision that runs nowhere changes the target of %s from %d to %d", c.Name, was.Target, is.Target)
		}
		if broken[c.Name] && is.Revision != w.record.revision {
			w.fail(checkRestores, "%s has no ready pod, and doesn't get the new revision", c.Name)
		}
	}
}

// longWait is enough for a failover, a few spills, a soak and a deadline.
const longWait = 25 * time.Minute

// passLong lets every timer run out, and checks what the hub should have achieved by then.
func (w *world) passLong() {
	w.settle()
	before := new(w.last.Plan.Rollout)
	w.pass(longWait)
	if w.violated != nil || w.last.Desired == nil {
		return
	}
	w.checkCapacityRestored()
	after, r := &w.last.Plan.Rollout, &w.record
	undecided := func(s *v1alpha1.RolloutStatus) bool {
		return (s.Phase == v1alpha1.RolloutSoaking || s.Phase == v1alpha1.RolloutProgressing) && s.LastGoodRevision != r.revision && s.LastGoodRevision != ""
	}
	// While an approval is awaited, each crash takes the rollout back to the stage before.
	gated := slices.ContainsFunc(r.accepted.roll().Stages, func(s v1alpha1.Stage) bool { return s.RequireApproval && !r.approved[r.revision+"/"+s.Name] })
	if undecided(before) && undecided(after) && before.Stage == after.Stage && !gated && !w.last.Plan.RevisionAwaitsQuota && r.accepted.behaviour() == flaky && w.allHealthy() {
		w.fail(checkRollsOut, "a flaky revision has neither passed nor failed: %s", after.Message)
	}
	if works := r.accepted.behaviour() == good || r.accepted.behaviour() == slow; works && !failed(before) && failed(after) && w.allHealthy() &&
		len(w.broken) == 0 && len(w.status.Problems) == 0 && w.status.UnplacedReplicas == 0 && !r.accepted.big && !strings.Contains(after.Message, "can't go to") &&
		r.versions[r.good].behaviour() != flaky {
		w.fail(checkRollsOut, "a healthy revision fails: %s", after.Message)
	}
}

func (w *world) allHealthy() bool {
	return !slices.ContainsFunc(w.clusters, func(c *cluster) bool { return c.sickness != healthy || !c.connected() })
}

// spare reports whether a cluster could take every replica of a version.
func (w *world) spare(c *cluster, v version) bool {
	placement := w.record.accepted.place()
	limited := func(c *cluster) bool {
		return slices.ContainsFunc(placement.Preferences, func(p v1alpha1.Preference) bool { return p.MaxReplicas != nil && matches(p.ClusterMatch, c) })
	}
	// A cluster that runs all its share keeps its place among maxClusters, even if it can take no more.
	if placement.MaxClusters != nil && slices.ContainsFunc(w.clusters, func(c *cluster) bool {
		return c.share() > 0 && c.readyPods() == c.share() && (len(c.Spec.Taints) > 0 || c.Spec.ClusterDomain == longDomain || limited(c))
	}) {
		return false
	}
	return c.live() && c.sickness == healthy && len(c.Spec.Taints) == 0 && matches(placement.ClusterMatch, c) && !limited(c) && c.canRun(v) && (!v.big || c.nodeCPU == largeNode)
}

// checkCapacityRestored expects every replica to be ready, if a cluster could run them all and nothing holds them where they are.
func (w *world) checkCapacityRestored() {
	r := &w.record
	base := r.good
	if base == "" || w.last.Plan.State.FromZero {
		base = r.revision
	}
	v := r.versions[base]
	if r.accepted.place().Strategy == v1alpha1.StrategyDuplicated || w.silence.Braked || v.behaviour() != good || w.broken[v.image] || w.lost(base) ||
		!slices.ContainsFunc(w.clusters, func(c *cluster) bool { return w.spare(c, v) }) {
		return
	}
	for _, c := range w.clusters {
		// Failed pulls stay put, and so does an unproven revision. Spills go on until each cluster that can't run a pod has been found.
		if spec := c.assigned(); spec != nil && (spec.Revision != base || c.sickness == noPulls || c.bundle() == nil || c.bundle().Status.Held != nil) {
			return
		}
	}
	// The retry of a cluster that has spilled may use up maxUnavailable.
	var retries int32
	for _, state := range w.last.Plan.State.Clusters {
		if spill := state.Spill; (spill.Count > 0 && spill.RetryAt == 0 || spill.UnschedulableSince != 0) && r.accepted.place().MaxUnavailable != nil {
			retries++
		}
	}
	if (w.quota == nil || w.quotaIsUniform()) && w.readyPods() < w.withinQuota(r.accepted.count)-retries {
		w.fail(checkRestores, "%s, for a count of %d: %s", w, r.accepted.count, w.last.Plan.Message)
	}
}

// checkEnd repairs every fault, as a user would, and expects the rollout to complete.
func (w *world) checkEnd() {
	w.checkOtherTenant()
	w.quota = nil
	for _, c := range w.clusters {
		w.heal(c)
		c.sickness = healthy
	}
	w.edit(func(m *manifest) {
		m.image, m.mistake = "good-fix", noMistake
		if m.rollout = m.rollout.DeepCopy(); m.rollout != nil {
			m.rollout.Paused = false
		}
	})
	for range 4 {
		if w.pass(longWait); w.violated != nil || w.status.Rollout.Phase != v1alpha1.RolloutAwaitingApproval {
			break
		}
		w.edit(func(m *manifest) { m.approve = w.status.Revision + "/" + w.status.Rollout.Stage })
	}
	if !meta.IsStatusConditionTrue(w.status.Conditions, v1alpha1.ConditionReady) && w.status.UnplacedReplicas > 0 {
		// A cluster that has spilled often is retried only after an hour.
		w.pass(time.Hour)
	}
	if w.violated != nil {
		return
	}
	// Only a strategy that reads capacity keeps big pods from small nodes.
	strategy := w.manifest.place().Strategy
	fits := strategy == v1alpha1.StrategyCapacity || strategy == v1alpha1.StrategyPacked || !w.manifest.big
	keptCopy := strategy == v1alpha1.StrategyDuplicated && slices.ContainsFunc(w.clusters, func(c *cluster) bool { return c.share() > 0 && !c.canRun(w.manifest.version) })
	if fits && !keptCopy && slices.ContainsFunc(w.clusters, func(c *cluster) bool { return w.spare(c, w.manifest.version) }) && w.manifest.count > 0 &&
		!meta.IsStatusConditionTrue(w.status.Conditions, v1alpha1.ConditionReady) {
		w.fail(checkRollsOut, "%s: %s", w, w.says())
	}
	w.checkIdle()
}

// checkIdle expects no write from a hub that has restarted, and that explains its plan.
func (w *world) checkIdle() {
	if !w.last.Plan.RequeueAt.IsZero() {
		return
	}
	w.restart()
	w.wait(24 * time.Hour)
	snapshot, decision, _ := w.decide(w.request(), hubReader{w}, true)
	if writes := w.writesFor(snapshot, &decision); len(writes) > 0 {
		w.fail(checkNoCause, "a restart changes %s to %v, with the state %s", w, decision.Plan.Shares, asJSON[plan.State]{decision.Plan.State})
	}
	for name, reason := range decision.Plan.Reasons {
		c, pod := w.cluster(name), int64(smallPod)
		if w.record.versions[w.record.good].big || w.manifest.big {
			pod = bigPod
		}
		if free := c.freeCPU(); strings.HasPrefix(reason, "no node has capacity") && slices.Max(free[:]) >= pod {
			w.fail(checkSaysWhy, "%s has %v CPUs free, and the hub says that %s", name, free, reason)
		}
	}
}

// otherTenant reads for a new workload.
type otherTenant struct{ hubReader }

func (otherTenant) History(context.Context, v1alpha1.Workload) (engine.History, error) {
	return nil, nil
}

// checkOtherTenant expects that another tenant can have all the capacity that no pod uses.
func (w *world) checkOtherTenant() {
	if !slices.ContainsFunc(w.clusters, func(c *cluster) bool { return c.count((*pod).scheduled) < c.share() }) {
		return
	}
	if w.pass(problemDelay); w.violated != nil || slices.ContainsFunc(w.clusters, func(c *cluster) bool { return !c.connected() || c.reportChangesAt.After(w.now) }) {
		return
	}
	other := manifest{version: version{image: "good-0"}, count: 1000, placement: &v1alpha1.Placement{Strategy: v1alpha1.StrategyCapacity}}
	kind, workload := other.object(metav1.ObjectMeta{Namespace: "other", Name: "web"}, false)
	_, decision, _ := w.decide(engine.Request{Kind: kind, Workload: workload}, otherTenant{hubReader{w}}, false)
	for _, c := range w.clusters {
		var free int32
		for _, cpu := range c.freeCPU() {
			free += int32(cpu)
		}
		if got := decision.Desired[c.Name].Replicas; got < free && len(c.Spec.Taints) == 0 && c.bundle() != nil && c.bundle().Status.Held == nil {
			w.fail(checkTenants, "%s has room for %d pods, and another tenant gets %d: %s", c.Name, free, got, w)
		}
	}
}

// says returns what the workload's status tells its user.
func (w *world) says() string {
	var parts []string
	for _, c := range w.status.Conditions {
		if c.Type == v1alpha1.ConditionReady || c.Type == v1alpha1.ConditionPlaced {
			parts = append(parts, c.Reason+": "+c.Message)
		}
	}
	if r := w.status.Rollout; r != nil {
		parts = append(parts, string(r.Phase)+": "+r.Message)
	}
	return strings.Join(parts, " | ")
}
