package simulator

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
)

// The eight promises, and two things that they take for granted.
const (
	checkSilence   = "silence deletes nothing"
	checkStatus    = "status admits what it doesn't know"
	checkSaysWhy   = "the hub says why"
	checkMakeFirst = "make before break"
	checkNoCause   = "nothing moves without a cause"
	checkStops     = "a bad change stops early"
	checkFinishes  = "running work finishes"
	checkTenants   = "tenants don't harm each other"

	checkRestores = "lost capacity is restored"
	checkRollsOut = "a rollout ends, and a good one succeeds"
)

type violation struct{ check, detail string }

func (w *world) fail(check, format string, args ...any) {
	if w.violated == nil {
		w.violated = &violation{check, fmt.Sprintf(format, args...)}
	}
}

// record is the checks' own memory. It takes the planner's word only for the last good revision, and checks that word.
type record struct {
	// accepted is the manifest that the hub last planned, and revision is its revision.
	accepted manifest
	revision string
	good     string
	// versions has the version of each revision.
	versions map[string]version
	// counted is the highest count that the Bundles may still be for.
	counted int32
	attempt
}

// attempt is about one try to roll out a revision.
type attempt struct {
	// failing has the clusters where the hub has seen the revision's pods crash, and hasn't seen them ready since.
	failing  map[string]bool
	approved map[string]bool
	// started has the clusters that this plan gives the revision, and wasStarted those of the plan before, whose writes may have been cut short.
	started, wasStarted map[string]bool
	// fromZero is true if the hub has seen the fleet without a share.
	fromZero bool
}

func (m *manifest) place() v1alpha1.Placement { return ptr.Deref(m.placement, v1alpha1.Placement{}) }
func (m *manifest) roll() v1alpha1.Rollout    { return ptr.Deref(m.rollout, v1alpha1.Rollout{}) }

func matches(m v1alpha1.ClusterMatch, c *cluster) bool {
	return (m.ClusterNames == nil || slices.Contains(m.ClusterNames, c.Name)) &&
		(m.ClusterSelector == nil || m.ClusterSelector.MatchLabels["region"] == c.Labels["region"])
}

// canRun reports whether a cluster allows a version, and can render it.
func (c *cluster) canRun(v version) bool {
	// An exec node on the host's network has no address in the cluster's domain.
	hostNetwork := v.privilegedInUS && c.Labels["region"] == "us"
	return (!v.privileged && !hostNetwork || c.Spec.PrivilegedNamespaces != nil) && (!c.world.statefulSet || hostNetwork || c.Spec.ClusterDomain != longDomain)
}

func (c *cluster) drained() bool {
	return slices.ContainsFunc(c.Spec.Taints, func(t clusterv1.Taint) bool { return t.Effect == clusterv1.TaintEffectNoSelect })
}

// assigned is the spec that a cluster runs once it has synced, or nil.
func (c *cluster) assigned() *v1alpha1.BundleSpec {
	var spec *v1alpha1.BundleSpec
	if b := c.bundle(); b != nil && protocol.Compare(b, c.applied) != protocol.Diverged {
		spec = &b.Spec
	} else if c.applied != nil {
		spec = &c.applied.Spec.BundleSpec
	}
	if spec == nil || spec.Remove {
		return nil
	}
	return spec
}

func (c *cluster) share() int32 {
	if spec := c.assigned(); spec != nil {
		return spec.Replicas
	}
	return 0
}

// serving counts the pods that the hub has been told are ready, and that remain once the live clusters have synced.
func (w *world) serving() (total int32) {
	for _, c := range w.clusters {
		var n int32
		for i := range c.pods {
			if c.live() && c.pods[i].reportedReady && (!w.statefulSet || i < int(c.share())) {
				n++
			}
		}
		total += min(n, c.share())
	}
	return total
}

func (w *world) readyPods() (total int32) {
	for _, c := range w.clusters {
		if c.live() {
			total += c.readyPods()
		}
	}
	return total
}

// checkPlan updates the record for a plan that is about to be stored, and checks its last good revision.
func (w *world) checkPlan(snapshot *engine.Snapshot) {
	r, m := &w.record, w.manifest
	if m.mistake != noMistake {
		// Of a rejected edit's rollout, only a pause counts.
		rollout := r.accepted.roll()
		rollout.Paused = rollout.Paused || m.roll().Paused
		m.version, m.rollout = r.versions[snapshot.Current.ID], &rollout
	}
	if m.mistake == badPlacement {
		m.placement = r.accepted.placement
	}
	if r.revision != snapshot.Current.ID {
		r.attempt = attempt{failing: map[string]bool{}, approved: map[string]bool{}, started: map[string]bool{}}
	} else if r.accepted.roll().Paused && !m.roll().Paused {
		clear(r.failing)
	}
	if r.versions == nil {
		r.versions = map[string]version{}
	}
	r.accepted, r.revision, r.versions[snapshot.Current.ID], r.counted = m, snapshot.Current.ID, m.version, max(r.counted, m.count)
	r.approved[m.approve] = true
	r.fromZero = r.fromZero || !slices.ContainsFunc(w.clusters, func(c *cluster) bool { return c.bundle() != nil && c.share() > 0 })
	w.recordEvidence()

	if good := w.last.Plan.State.LastGoodRevision; good != r.good && good != "" {
		if good == r.revision && r.good != "" {
			w.checkPromotion()
		}
		r.good = good
	}
	if r.good == "" || r.good == r.revision {
		clear(r.failing)
	}
	r.wasStarted, r.started = r.started, map[string]bool{}
	for name, share := range w.last.Plan.Shares {
		r.started[name] = share.Revision == r.revision && !slices.Contains(w.last.Untouched, name) && r.good != ""
	}
}

func (w *world) recordEvidence() {
	for _, c := range w.clusters {
		b := c.bundle()
		if b == nil || b.Spec.Remove || b.Status.Held != nil || b.Spec.Revision != w.record.revision || b.Status.Revision != b.Spec.Revision {
			continue
		}
		crashes := slices.ContainsFunc(b.Status.Problems, func(p v1alpha1.Problem) bool { return p.Reason == "CrashLoopBackOff" })
		if b.Status.Ready && protocol.AgentAcknowledged(b) {
			delete(w.record.failing, c.Name)
		} else if crashes && b.Status.UpdatedReplicas == b.Status.Replicas {
			w.record.failing[c.Name] = true
		}
	}
}

func (w *world) checkPromotion() {
	r := &w.record
	if len(r.failing) > 0 || r.accepted.behaviour() == crashing || r.accepted.behaviour() == refused {
		w.fail(checkStops, "%s passes for good, and was last seen failing on %v", r.accepted.image, r.failing)
	}
}

// checkWrite makes one write of a Bundle, and checks it against the pods that really run.
func (w *world) checkWrite(c *cluster, b *v1alpha1.Bundle, write func()) {
	old, serving := c.assigned(), w.serving()
	if !b.Spec.Remove && protocol.Compare(b, c.applied) != protocol.Diverged && (old == nil || old.Revision != b.Spec.Revision) {
		w.checkNewRevision(c, b.Spec.Revision)
	}
	write()
	next := c.assigned()
	if next != nil && c.Spec.PrivilegedNamespaces == nil && templateOf(&next.Rendered).privileged &&
		(old == nil || old.Observe.TemplateHash != next.Observe.TemplateHash || old.Replicas < next.Replicas) {
		w.fail(checkTenants, "%s allows no privileges, and gets privileged pods", c.Name)
	}
	if old != nil && c.share() < old.Replicas {
		w.checkLowering(c, old, serving)
	}
}

func (w *world) checkLowering(c *cluster, old *v1alpha1.BundleSpec, servingBefore int32) {
	r := &w.record
	placement, scalingDown := r.accepted.place(), r.accepted.count < r.counted
	count := w.withinQuota(min(r.accepted.count, int32(cmp.Or(w.last.Plan.Desired, maxCount))))
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(cmp.Or(placement.MaxUnavailable, &intstr.IntOrString{}), int(count), false)
	// A StatefulSet's ready pods may have high ordinals, and Duplicated scales every copy down.
	if after := w.serving(); after < min(servingBefore, count-int32(unavailable)) && (!scalingDown || !w.statefulSet && placement.Strategy != v1alpha1.StrategyDuplicated) {
		w.fail(checkMakeFirst, "lowering %s from %d to %d takes the ready pods from %d to %d, for a count of %d", c.Name, old.Replicas, c.share(), servingBefore, after, count)
	}
	mustLeave := c.drained() || !matches(placement.ClusterMatch, c) || !c.canRun(r.versions[old.Revision]) || !c.canRun(r.versions[r.good]) ||
		!c.canRun(r.accepted.version) && r.good == "" || w.lost(r.good)
	if !c.live() && !scalingDown && !mustLeave {
		w.fail(checkSilence, "silent %s goes from %d to %d", c.Name, old.Replicas, c.share())
	}
}

// lost reports whether the hub can no longer render a revision.
func (w *world) lost(id string) bool { return id != "" && !slices.Contains(w.history.IDs(), id) }

// checkNewRevision checks that it is a cluster's turn to get a revision.
func (w *world) checkNewRevision(c *cluster, id string) {
	r, rollout := &w.record, w.record.accepted.roll()
	if id != r.revision || id == r.good {
		if id != r.revision && w.startsOldImage(c) {
			w.fail(checkNoCause, "%s starts an earlier revision, with no pod to protect and no approval to wait for", c.Name)
		}
		return
	}
	if r.good == "" && !w.anotherRevisionIsReady() || r.wasStarted[c.Name] && !rollout.Paused {
		return
	}
	down := c.share() > 0 && c.bundle().Status.ReadyReplicas == 0
	switch stage := w.unapprovedStage(c); {
	case rollout.Paused:
		w.fail(checkStops, "%s is updated during a pause", c.Name)
	case down:
	case stage != "":
		w.fail(checkStops, "%s is updated before stage %s is approved", c.Name, stage)
	case r.fromZero && c.share() == 0:
	case w.last.Plan.Shares[c.Name].Trial:
		if slices.ContainsFunc(w.clusters, func(other *cluster) bool { return other != c && w.last.Plan.Shares[other.Name].Trial }) {
			w.fail(checkStops, "%s runs a second trial", c.Name)
		}
	default:
		w.checkBatch(c)
	}
}

// checkBatch counts the clusters where the revision is unproven, or has failed.
func (w *world) checkBatch(admitted *cluster) {
	r := &w.record
	members, inFlight := 0, 1
	for _, c := range w.clusters {
		if _, has := w.last.Plan.Shares[c.Name]; has {
			members++
		}
		// A new share may have started on the revision in this very plan, if there was nothing to protect.
		spec := c.assigned()
		unproven := spec != nil && spec.Revision == r.revision && c.bundle() != nil && c.bundle().Status.ProvenRevision != r.revision && w.last.Plan.Shares[c.Name].Replicas > 0 &&
			w.last.Plan.Shares[c.Name].DeferredFor == "" && c.canRun(r.accepted.version) && c.bundle().Status.Revision == r.revision
		if c != admitted && (unproven || r.failing[c.Name] && c.live()) {
			inFlight++
		}
	}
	allowed, _ := intstr.GetScaledValueFromIntOrPercent(cmp.Or(r.accepted.roll().MaxConcurrent, new(intstr.FromString("25%"))), members, true)
	if inFlight > allowed {
		w.fail(checkStops, "%s makes %d clusters on which the revision is unproven or has failed, and %d may be", admitted.Name, inFlight, allowed)
	}
}

// anotherRevisionIsReady reports whether a cluster's last report had ready pods, all of another revision than the current one.
func (w *world) anotherRevisionIsReady() bool {
	return slices.ContainsFunc(w.clusters, func(c *cluster) bool {
		b := c.bundle()
		if b == nil || b.Status.ObservedGeneration == 0 {
			return len(c.Status.Orphans) > 0 && c.live() && c.readyPods() > 0 && c.applied.Spec.Revision != w.record.revision && w.last.Plan.Shares[c.Name].Replicas > 0
		}
		return !b.Spec.Remove && b.Status.Revision != w.record.revision && b.Status.Revision == c.assigned().Revision &&
			b.Status.ReadyReplicas > 0 && b.Status.UpdatedReplicas == b.Status.Replicas
	})
}

// unapprovedStage returns the cluster's own stage, if it lacks an approval.
func (w *world) unapprovedStage(c *cluster) string {
	stages := w.record.accepted.roll().Stages
	if i := slices.IndexFunc(stages, func(s v1alpha1.Stage) bool { return matches(s.ClusterMatch, c) }); i >= 0 &&
		stages[i].RequireApproval && !w.record.approved[w.record.revision+"/"+stages[i].Name] {
		return stages[i].Name
	}
	return ""
}

func (w *world) startsOldImage(c *cluster) bool {
	rollout := w.record.accepted.roll()
	return !slices.ContainsFunc(w.clusters, func(c *cluster) bool { return c.share() > 0 }) && c.canRun(w.record.accepted.version) && !rollout.Paused &&
		!slices.ContainsFunc(rollout.Stages, func(s v1alpha1.Stage) bool { return s.RequireApproval }) && !failed(&w.last.Plan.Rollout)
}

func failed(r *v1alpha1.RolloutStatus) bool {
	return r.Phase == v1alpha1.RolloutHalted || r.Phase == v1alpha1.RolloutRolledBack
}

// checkStatus compares the status that the hub has just written with the pods.
func (w *world) checkStatus() {
	var reported int32
	for _, c := range w.clusters {
		if b := c.bundle(); b != nil && c.live() {
			reported += b.Status.ReadyReplicas
		}
	}
	s := &w.status
	if s.Rollout != nil && s.Rollout.Phase == "" {
		w.fail(checkSaysWhy, "the rollout has no phase: %s", s.Rollout.Message)
	}
	isReady := meta.IsStatusConditionTrue(s.Conditions, v1alpha1.ConditionReady)
	if s.ReadyReplicas > reported || isReady && (min(s.ReadyReplicas, s.UpdatedReplicas) < s.DesiredReplicas || w.manifest.mistake != noMistake) {
		w.fail(checkStatus, "%d ready and %d updated of %d, Ready: %t; live clusters report %d", s.ReadyReplicas, s.UpdatedReplicas, s.DesiredReplicas, isReady, reported)
	}
}

// deadline is the progress deadline of every simulated rollout, and soak the soak time of a stage that has one.
const deadline, soak = 5 * time.Minute, 4 * time.Minute
