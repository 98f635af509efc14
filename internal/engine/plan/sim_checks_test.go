package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// The promises that the simulator checks.
const (
	checkBudget    = "moves keep the budget"
	checkSilence   = "silence alone lowers no share"
	checkMonotone  = "scaling is monotone"
	checkConverges = "the plan converges"
	checkAddsUp    = "the shares add up"
	checkIdle      = "planning again changes nothing"
	checkInFlight  = "an unproven revision is in flight on no more clusters than allowed"
	checkStages    = "no stage starts early"
	checkFinishes  = "a good revision finishes"
)

// witness is what the checks remember. They trust the planner's memory only for the last good revision.
type witness struct {
	// counted is the highest count that the orders may still be for.
	counted int32
	// duplicated is true if the last stored plan was under that strategy.
	duplicated bool

	revision string
	// turns holds the clusters that were given the revision, and stages the stages that have started.
	turns, stages, approved map[string]bool
	readySince              map[string]time.Time
}

// decided notes a plan that has reached the store.
func (v *witness) decided(w *world, res *Result) {
	v.counted = max(v.counted, w.count)
	if v.revision != w.revision {
		*v = witness{
			counted: v.counted, revision: w.revision,
			turns: map[string]bool{}, stages: map[string]bool{}, approved: map[string]bool{}, readySince: map[string]time.Time{},
		}
	}
	v.approved[w.approve], v.duplicated = true, w.policy.duplicated()
	for _, s := range w.spokes {
		share := res.Shares[s.Name]
		if v.turns[s.Name] = share.Revision == w.revision; v.turns[s.Name] {
			v.stages[share.Stage] = true
		}
		if c := s.current(); c.Acknowledged && c.Done && c.Revision == w.revision && v.readySince[s.Name].IsZero() {
			v.readySince[s.Name] = w.now
		}
	}
}

func (w *world) scalingDown() bool { return w.count < w.witness.counted }

func (w *world) serving() (n int32) {
	for _, s := range w.spokes {
		n += s.serving(w.ordered)
	}
	return n
}

// shunned reports whether the user has told the workload to leave a cluster.
func (w *world) shunned(s *spoke) bool {
	return s.Barred != "" || !w.policy.Selects(s.Cluster) ||
		slices.ContainsFunc(s.Taints, func(t clusterv1.Taint) bool { return t.Effect == clusterv1.TaintEffectNoSelect })
}

// checkWrite makes one write, and judges it by the pods that really run.
func (w *world) checkWrite(s *spoke, order Assignment) {
	was, before := s.ordered.Replicas, w.serving()
	s.order(order)
	if order.Replicas >= was || w.scalingDown() {
		return
	}
	count := min(int64(w.count), cmp.Or(w.last.Desired, int64(w.count)))
	floor := int32(count - portion(w.policy.maxUnavailable, count, false))
	if after := w.serving(); after < min(before, floor) {
		w.fail(checkBudget, "lowering %s from %d to %d takes the ready pods from %d to %d, and %d are due", s.Name, was, order.Replicas, before, after, floor)
	}
	if !s.Live && !w.shunned(s) {
		w.fail(checkSilence, "silent %s goes from %d to %d", s.Name, was, order.Replicas)
	}
}

func (w *world) checkPlan(in Input, res *Result) {
	// On leaving Duplicated, the count decides which copies stay, and that is no scaling.
	if !w.scalingDown() && w.witness.duplicated == w.policy.duplicated() {
		in.Count += 1 + w.count%3
		more := w.plan(in)
		for name, share := range res.Shares {
			if more.Shares[name].Target < share.Target {
				w.fail(checkMonotone, "%s gets %d of %d, and %d of %d", name, share.Target, w.count, more.Shares[name].Target, in.Count)
			}
		}
	}
	if good := res.State.LastGoodRevision; good != "" && !sound(good) {
		w.fail(checkInFlight, "%s passes for good", good)
	}
	if good := res.State.LastGoodRevision; good != "" && good != w.revision {
		w.checkTurns(res)
	}
}

// checkTurns judges the clusters that are newly given an unproven revision.
func (w *world) checkTurns(res *Result) {
	v := w.witness
	if v.revision != w.revision {
		v = witness{}
	}
	var members, inFlight int64
	var admitted []*spoke
	for _, s := range w.spokes {
		share, has := res.Shares[s.Name]
		if !has || s.Barred != "" {
			continue
		}
		if members++; share.Revision != w.revision {
			continue
		}
		if s.report.Proven != w.revision {
			inFlight++
		}
		needsFix := s.ordered.Replicas > 0 && s.report.Proven != s.ordered.Revision && (s.ordered.Revision != res.State.LastGoodRevision || v.revision == "" && s.report.Problem != "")
		if s.ordered.Revision != w.revision && !v.turns[s.Name] && !needsFix {
			admitted = append(admitted, s)
		}
	}
	for _, s := range admitted {
		if allowed := portion(w.policy.maxConcurrent, members, true); inFlight > allowed || w.policy.paused {
			w.fail(checkInFlight, "%s makes %d in flight, and %d may be (paused: %t)", s.Name, inFlight, allowed, w.policy.paused)
		}
		w.checkStage(s, res, v)
	}
}

func (w *world) checkStage(admitted *spoke, res *Result, v witness) {
	at := w.policy.stageOf(&admitted.Cluster)
	// from is the furthest stage that has started. Those before it have had their soak and approval.
	from := -1
	for i, stage := range w.policy.stages {
		if v.stages[stage.name] {
			from = i
		}
	}
	for i, stage := range w.policy.stages[:at+1] {
		approval := w.revision + "/" + stage.name
		if i > from && stage.requireApproval && !v.approved[approval] && w.approve != approval {
			w.fail(checkStages, "%s goes before stage %s is approved", admitted.Name, stage.name)
		}
	}
	for _, s := range w.spokes {
		i := w.policy.stageOf(&s.Cluster)
		if _, has := res.Shares[s.Name]; !has || i >= at || !s.Live || s.Barred != "" {
			continue
		}
		if s.ordered.Revision != w.revision || s.report.Proven != w.revision {
			w.fail(checkStages, "%s goes before %s is ready", admitted.Name, s.Name)
		}
		if soak, since := w.policy.stages[i].soak, v.readySince[s.Name]; i >= from && soak > 0 && (since.IsZero() || w.now.Sub(since) < soak) {
			w.fail(checkStages, "%s goes before %s has soaked", admitted.Name, s.Name)
		}
	}
}

// checkEnd mends every fault, as a user would, and expects the fleet to come to rest in good order.
func (w *world) checkEnd() {
	for _, s := range w.spokes {
		w.heal(s)
		s.slow = false
	}
	// Even a fleet that is too small comes to rest.
	w.pass(10 * time.Minute)
	for _, s := range w.spokes {
		s.slots = 1000
	}
	w.edit(func(spec *v1alpha1.FleetSpec) {
		if spec.Rollout != nil {
			spec.Rollout = spec.Rollout.DeepCopy()
			spec.Rollout.Paused = false
		}
	})
	if w.settle(); !sound(w.revision) || w.last.Rollout.Phase == v1alpha1.RolloutHalted || w.last.Rollout.Phase == v1alpha1.RolloutRolledBack {
		w.revision = "good-fix"
	}
	for range len(w.policy.stages) + 1 {
		if w.pass(3 * time.Hour); w.last.Rollout.Phase != v1alpha1.RolloutAwaitingApproval {
			break
		}
		w.approve = w.revision + "/" + w.last.Rollout.Stage
	}
	w.checkRest()
	if w.broken == nil {
		w.checkDisturbances()
	}
}

func (w *world) checkRest() {
	res := &w.last
	var total, open int64
	for _, s := range w.spokes {
		total += int64(res.Shares[s.Name].Target)
		if s.ordered.Replicas > 0 && s.Barred == "" && s.ordered.Revision != w.revision || res.Rollout.Phase != v1alpha1.RolloutComplete {
			w.fail(checkFinishes, "%s runs %s, not %s: %s", s.Name, s.ordered.Revision, w.revision, res.Rollout.Message)
		}
		if pref := w.policy.preferenceOf(&s.Cluster); !w.shunned(s) && len(s.Taints) == 0 && pref.weight > 0 {
			open += pref.maxReplicas
		}
	}
	healthy := !slices.ContainsFunc(w.spokes, func(s *spoke) bool { return s.ordered.Replicas > 0 && !s.report.Done })
	switch {
	case total+res.Unplaced != res.Desired || !w.policy.duplicated() && res.Desired != int64(w.count):
		w.fail(checkAddsUp, "%s and %d unplaced, for a count of %d", w, res.Unplaced, w.count)
	case res.Unplaced > 0 && open >= int64(w.count) && w.policy.maxClusters == unlimited && !w.policy.duplicated():
		w.fail(checkAddsUp, "there is room for all: %s", res.Message)
	case total > 0 && res.Unplaced == 0 && healthy && !res.Placed, !res.RequeueAt.IsZero():
		w.fail(checkConverges, "%s: %s (wakes at %s)", w, res.Message, res.RequeueAt)
	}
}

// checkDisturbances tries on a fleet at rest what must move little or nothing.
func (w *world) checkDisturbances() {
	w.restart()
	w.wait(24 * time.Hour)
	slices.Reverse(w.spokes)
	in := w.input()
	slices.Reverse(w.spokes)
	rest := w.plan(in)
	if rest.StateChanged || !maps.Equal(rest.Shares, w.last.Shares) {
		w.fail(checkIdle, "%s becomes %v, with memory %+v", w, rest.Shares, rest.State)
	}
	if !rest.Placed {
		return
	}

	for i := range in.Clusters {
		c := in.Clusters[i]
		in.Clusters[i].Live, in.Clusters[i].Since = false, w.now
		if silent := w.plan(in); !maps.Equal(silent.Shares, rest.Shares) {
			w.fail(checkSilence, "%s becomes %v as soon as %s is silent", w, silent.Shares, c.Name)
		}
		in.Clusters[i] = c
	}

	w.count -= min(w.count, 1+w.count%4)
	w.reconcile(noCrash)
	at := w.String()
	w.pass(time.Hour)
	for _, s := range w.spokes {
		if s.ordered.Replicas > rest.Shares[s.Name].Replicas || at != w.String() {
			w.fail(checkMonotone, "scaling down takes %v to %s, then to %s", rest.Shares, at, w)
		}
	}
}
