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

// checkRecord is the checks' own record of the past. They trust the planner's State only for the last good revision.
type checkRecord struct {
	// counted is the highest count that the assignments may still be for.
	counted int32
	// duplicated is true if the last stored plan was under that strategy.
	duplicated bool

	revision string
	// updated has the clusters that were given the revision, and stages has the stages that have started.
	updated, stages, approved map[string]bool
	readySince                map[string]time.Time
}

// addPlan records a plan whose State has been stored.
func (record *checkRecord) addPlan(sim *simulation, res *Result) {
	record.counted = max(record.counted, sim.count)
	if record.revision != sim.revision {
		*record = checkRecord{
			counted: record.counted, revision: sim.revision,
			updated: map[string]bool{}, stages: map[string]bool{}, approved: map[string]bool{}, readySince: map[string]time.Time{},
		}
	}
	record.approved[sim.approve], record.duplicated = true, sim.policy.duplicated()
	for _, s := range sim.spokes {
		share := res.Shares[s.Name]
		if record.updated[s.Name] = share.Revision == sim.revision; record.updated[s.Name] {
			record.stages[share.Stage] = true
		}
		if c := s.observed(); c.Acknowledged && c.Done && c.Revision == sim.revision && record.readySince[s.Name].IsZero() {
			record.readySince[s.Name] = sim.now
		}
	}
}

func (sim *simulation) scalingDown() bool { return sim.count < sim.record.counted }

func (sim *simulation) serving() (n int32) {
	for _, s := range sim.spokes {
		n += s.serving(sim.statefulSet)
	}
	return n
}

// mustLeave reports whether the user has told the workload to leave a cluster.
func (sim *simulation) mustLeave(s *spoke) bool {
	return s.Disallowed != "" || !sim.policy.Selects(s.Cluster) ||
		slices.ContainsFunc(s.Taints, func(t clusterv1.Taint) bool { return t.Effect == clusterv1.TaintEffectNoSelect })
}

// checkWrite makes one write, and checks it against the pods that really run.
func (sim *simulation) checkWrite(s *spoke, assignment Assignment) {
	was, before := s.assigned.Replicas, sim.serving()
	s.assign(assignment)
	if assignment.Replicas >= was || sim.scalingDown() {
		return
	}
	count := min(int64(sim.count), cmp.Or(sim.last.Desired, int64(sim.count)))
	floor := int32(count - scaledValue(sim.policy.maxUnavailable, count, false))
	if after := sim.serving(); after < min(before, floor) {
		sim.fail(checkBudget, "lowering %s from %d to %d takes the ready pods from %d to %d, and %d are due", s.Name, was, assignment.Replicas, before, after, floor)
	}
	if !s.Live && !sim.mustLeave(s) {
		sim.fail(checkSilence, "silent %s goes from %d to %d", s.Name, was, assignment.Replicas)
	}
}

func (sim *simulation) checkPlan(in Input, res *Result) {
	// Skip a change from or to Duplicated. The count then decides which copies stay, which isn't scaling.
	// A scale-up may also move replicas to a larger cluster under maxClusters, or try a cluster again whose replicas were failing.
	retries := slices.ContainsFunc(sim.spokes, func(s *spoke) bool { return in.State.Clusters[s.Name].ScaleDown.Revision != "" })
	if !sim.scalingDown() && sim.record.duplicated == sim.policy.duplicated() && !retries && !sim.maySwap(in) {
		in.Count += 1 + sim.count%3
		more := sim.plan(in)
		for name, share := range res.Shares {
			if more.Shares[name].Target < share.Target {
				sim.fail(checkMonotone, "%s gets %d of %d, and %d of %d", name, share.Target, sim.count, more.Shares[name].Target, in.Count)
			}
		}
	}
	if good := res.State.LastGoodRevision; good != "" && !works(good) {
		sim.fail(checkInFlight, "%s passes for good", good)
	}
	if good := res.State.LastGoodRevision; good != "" && good != sim.revision {
		sim.checkNewUpdates(res)
	}
}

// maySwap reports whether maxClusters may have chosen a cluster that can't take any number of replicas.
func (sim *simulation) maySwap(in Input) bool {
	return sim.policy.maxClusters < len(sim.spokes) && slices.ContainsFunc(sim.spokes, func(s *spoke) bool {
		pref := sim.policy.preferenceOf(&s.Cluster)
		return pref.maxReplicas < unlimited || pref.weight == 0 || sim.policy.NeedsFit() || in.State.Clusters[s.Name].Spill != Spill{}
	})
}

// checkNewUpdates checks the clusters that are newly given an unproven revision.
func (sim *simulation) checkNewUpdates(res *Result) {
	record := sim.record
	if record.revision != sim.revision {
		record = checkRecord{}
	}
	var members, inFlight int64
	var admitted []*spoke
	for _, s := range sim.spokes {
		share, has := res.Shares[s.Name]
		if !has || s.Disallowed != "" {
			continue
		}
		if members++; share.Revision != sim.revision {
			continue
		}
		if s.report.ProvenRevision != sim.revision {
			inFlight++
		}
		// These clusters have no pod to protect.
		down, fromZero := s.assigned.Replicas > 0 && s.report.Ready == 0, s.assigned.Replicas == 0 && res.State.FromZero
		if s.assigned.Revision != sim.revision && !record.updated[s.Name] && !down && !fromZero {
			admitted = append(admitted, s)
		}
	}
	for _, s := range admitted {
		if allowed := scaledValue(sim.policy.maxConcurrent, members, true); inFlight > allowed || sim.policy.paused {
			sim.fail(checkInFlight, "%s makes %d in flight, and %d may be (paused: %t)", s.Name, inFlight, allowed, sim.policy.paused)
		}
		sim.checkStage(s, res, record)
	}
}

func (sim *simulation) checkStage(admitted *spoke, res *Result, record checkRecord) {
	at := sim.policy.stageOf(&admitted.Cluster)
	// from is the furthest stage that has started. The stages before it have had their soak and approval.
	from := -1
	for i, stage := range sim.policy.stages {
		if record.stages[stage.name] {
			from = i
		}
	}
	for i, stage := range sim.policy.stages[:at+1] {
		approval := sim.revision + "/" + stage.name
		if i > from && stage.requireApproval && !record.approved[approval] && sim.approve != approval {
			sim.fail(checkStages, "%s goes before stage %s is approved", admitted.Name, stage.name)
		}
	}
	for _, s := range sim.spokes {
		i := sim.policy.stageOf(&s.Cluster)
		if share, has := res.Shares[s.Name]; !has || share.DeferredFor != "" || i >= at || !s.Live || s.Disallowed != "" {
			continue
		}
		if s.assigned.Revision != sim.revision || s.report.ProvenRevision != sim.revision {
			sim.fail(checkStages, "%s goes before %s is ready", admitted.Name, s.Name)
		}
		if soak, since := sim.policy.stages[i].soak, record.readySince[s.Name]; i >= from && soak > 0 && (since.IsZero() || sim.now.Sub(since) < soak) {
			sim.fail(checkStages, "%s goes before %s has soaked", admitted.Name, s.Name)
		}
	}
}

// checkEnd repairs every fault, as a user would, and expects the fleet to settle with the rollout complete.
func (sim *simulation) checkEnd() {
	for _, s := range sim.spokes {
		sim.heal(s)
		s.slow = false
	}
	// Even a fleet that is too small must settle.
	sim.pass(10 * time.Minute)
	for _, s := range sim.spokes {
		s.podCapacity = 1000
	}
	sim.edit(func(spec *v1alpha1.FleetSpec) {
		if spec.Rollout != nil {
			spec.Rollout = spec.Rollout.DeepCopy()
			spec.Rollout.Paused = false
		}
	})
	if sim.settle(); !works(sim.revision) || sim.last.Rollout.Phase == v1alpha1.RolloutHalted || sim.last.Rollout.Phase == v1alpha1.RolloutRolledBack {
		sim.revision = "good-fix"
	}
	for range len(sim.policy.stages) + 1 {
		if sim.pass(3 * time.Hour); sim.last.Rollout.Phase != v1alpha1.RolloutAwaitingApproval {
			break
		}
		sim.approve = sim.revision + "/" + sim.last.Rollout.Stage
	}
	sim.checkSettled()
	if sim.violated == nil {
		sim.checkDisturbances()
	}
}

func (sim *simulation) checkSettled() {
	res := &sim.last
	var total, open int64
	for _, s := range sim.spokes {
		total += int64(res.Shares[s.Name].Target)
		if s.assigned.Replicas > 0 && s.Disallowed == "" && s.assigned.Revision != sim.revision || res.Rollout.Phase != v1alpha1.RolloutComplete {
			sim.fail(checkFinishes, "%s runs %s, not %s: %s", s.Name, s.assigned.Revision, sim.revision, res.Rollout.Message)
		}
		if pref := sim.policy.preferenceOf(&s.Cluster); !sim.mustLeave(s) && len(s.Taints) == 0 && pref.weight > 0 {
			open += pref.maxReplicas
		}
	}
	healthy := !slices.ContainsFunc(sim.spokes, func(s *spoke) bool { return s.assigned.Replicas > 0 && !s.report.Done })
	switch {
	case total+res.Unplaced != res.Desired || !sim.policy.duplicated() && res.Desired != int64(sim.count):
		sim.fail(checkAddsUp, "%s and %d unplaced, for a count of %d", sim, res.Unplaced, sim.count)
	case res.Unplaced > 0 && open >= int64(sim.count) && sim.policy.maxClusters == unlimited && !sim.policy.duplicated():
		sim.fail(checkAddsUp, "there is capacity for all: %s", res.Message)
	case total > 0 && res.Unplaced == 0 && healthy && !res.Placed, !res.RequeueAt.IsZero():
		sim.fail(checkConverges, "%s: %s (requeues at %s)", sim, res.Message, res.RequeueAt)
	}
}

// checkDisturbances checks a settled fleet: a restart or a Silent cluster changes no share, and a scale-down raises none.
func (sim *simulation) checkDisturbances() {
	sim.restart()
	sim.wait(24 * time.Hour)
	slices.Reverse(sim.spokes)
	in := sim.input()
	slices.Reverse(sim.spokes)
	settled := sim.plan(in)
	if settled.StateChanged || !maps.Equal(settled.Shares, sim.last.Shares) {
		sim.fail(checkIdle, "%s becomes %v, with state %+v", sim, settled.Shares, settled.State)
	}
	if !settled.Placed {
		return
	}

	for i := range in.Clusters {
		c := in.Clusters[i]
		in.Clusters[i].Live, in.Clusters[i].Since = false, sim.now
		if silent := sim.plan(in); !maps.Equal(silent.Shares, settled.Shares) {
			sim.fail(checkSilence, "%s becomes %v as soon as %s is silent", sim, silent.Shares, c.Name)
		}
		in.Clusters[i] = c
	}

	sim.count -= min(sim.count, 1+sim.count%4)
	sim.reconcile(noCrash)
	at := sim.String()
	sim.pass(time.Hour)
	for _, s := range sim.spokes {
		if s.assigned.Replicas > settled.Shares[s.Name].Replicas || at != sim.String() {
			sim.fail(checkMonotone, "scaling down takes %v to %s, then to %s", settled.Shares, at, sim)
		}
	}
}
