package plan

import (
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// walkStages starts updates in the first stage that isn't finished. When all stages are finished, the revision becomes the last good revision.
func (r *rollout) walkStages() error {
	budget := scaledValue(r.Policy.maxConcurrent, int64(len(r.members)), true) - int64(len(filter(r.members, r.updating)))
	reached := r.furthestStage()
	for i, stage := range r.Policy.stages {
		members := filter(r.members, func(c *candidate) bool { return c.stage == i })
		approved := slices.Contains(r.newState.Approved, stage.name)
		r.status.Stage = stage.name
		queue := filter(members, func(c *candidate) bool { return c.Live && r.outdated(c) })
		if stage.requireApproval && !approved && (i > reached || len(queue) > 0) {
			r.askApproval("Stage " + stage.name + " needs approval")
			return nil
		}

		recovering := filter(members, r.recovering)
		if len(recovering) > 0 {
			budget = 0
		}
		if r.startUpdates(queue, budget) && i > reached {
			r.newState.Stage, r.newState.StageIndex = stage.name, i
		}
		switch updating := filter(r.members, r.updating); {
		case len(recovering) > 0 && (len(queue) > 0 || i < reached || r.soaks[i] == 0):
			r.setStatus(v1alpha1.RolloutProgressing, "Waiting for %s to stay ready.", nameList(recovering))
		case len(queue) > 0 && len(updating) == 0:
			r.setStatus(v1alpha1.RolloutProgressing, "Waiting for the replicas that %s can't schedule to spill.", nameList(queue))
		case len(queue) > 0 || slices.ContainsFunc(members, r.updating):
			r.setStatus(v1alpha1.RolloutProgressing, "Waiting for revision %s to be ready on %s.", r.Revision, nameList(updating))
		case i < reached || len(members) == 0:
			// Skip an empty stage, and don't soak a stage again once a later stage has started.
			continue
		case r.holdSilentStage(i, members):
		case !r.soaked(i):
			r.setStatus(v1alpha1.RolloutSoaking, "Stage %s is ready, and must stay so for %s.", stage.name, r.soaks[i])
		default:
			continue
		}
		return nil
	}
	return r.finishStages()
}

// holdSilentStage reports whether stage i must wait because all its clusters are silent, and then sets the status.
func (r *rollout) holdSilentStage(i int, members []*candidate) bool {
	switch stage := r.Policy.stages[i]; {
	case slices.ContainsFunc(members, r.ready):
		return false
	case !slices.Contains(r.newState.Approved, stage.name):
		r.askApproval("Stage " + stage.name + " can prove nothing while " + nameList(members) + " is silent")
	case stage.requireApproval && i == r.furthestStage():
		// The approval allowed the stage to start. It doesn't allow skipping a stage in which no cluster is ready.
		r.setStatus(v1alpha1.RolloutProgressing, "Stage %s can prove nothing until %s returns or is drained.", stage.name, nameList(members))
	default:
		return false
	}
	return true
}

func (r *rollout) finishStages() error {
	r.status.Stage = ""
	if !slices.ContainsFunc(r.members, r.ready) {
		return r.tryElsewhere()
	}
	r.newState.LastGoodRevision, r.newState.StandIn, r.replan = r.Revision, false, true
	r.catchUp()
	return nil
}

// setSoaks sets each stage's soak time. If no cluster of a stage can run the revision, the first stage that can takes over its soak.
func (r *rollout) setSoaks() {
	r.soaks = make([]time.Duration, len(r.Policy.stages))
	for i, stage := range r.Policy.stages {
		r.soaks[i] = stage.soak
	}
	if len(r.members) == 0 {
		return
	}
	first := slices.MinFunc(r.members, func(a, b *candidate) int { return a.stage - b.stage }).stage
	for _, c := range r.deferred {
		if c.stage < first || len(r.members) == 1 && r.members[0].onTrial {
			r.soaks[first] = max(r.soaks[first], r.Policy.stages[c.stage].soak)
		}
	}
}

// furthestStage returns the index of the furthest stage that has started, or -1.
// It also returns -1 if an edit has moved that stage in the list, so that the stages are walked again.
func (r *rollout) furthestStage() int {
	if i := slices.IndexFunc(r.Policy.stages, func(s stage) bool { return s.name == r.newState.Stage }); i == r.newState.StageIndex {
		return i
	}
	return -1
}

// startUpdates gives the current revision to at most budget clusters of the queue, and reports whether it started any.
func (r *rollout) startUpdates(queue []*candidate, budget int64) bool {
	// Skip a cluster that is about to spill or is in a retry. Its pending pods would be blamed on the revision.
	queue = filter(queue, func(c *candidate) bool {
		spill := c.state.Spill
		return spill.UnschedulableSince == 0 && (!spill.retrying() || c.nextShare <= int64(spill.Limit))
	})
	// Update first a cluster that is left on an unproven revision, which may have failed. Update last a cluster
	// that is getting its first replicas, because those may be replacing replicas elsewhere.
	turn := func(c *candidate) int {
		switch {
		case r.onUnprovenRevision(c):
			return 0
		case c.share > 0:
			return 1
		default:
			return 2
		}
	}
	slices.SortStableFunc(queue, func(a, b *candidate) int { return turn(a) - turn(b) })
	queue = queue[:max(0, min(budget, int64(len(queue))))]
	for _, c := range queue {
		r.update(c)
		r.overdue(c.state.Rollout.UpdatingSince.add(0))
	}
	return len(queue) > 0
}

// soaked reports whether a stage's soak is over. After an outage of the hub it waits for reports, because the stage may have failed meanwhile.
func (r *rollout) soaked(stage int) bool {
	end := r.soakEnd(stage)
	return end.IsZero() || r.hasPassed(latest(end, r.Silence.From.Add(min(r.soaks[stage], reportGrace))))
}

// soakEnd returns when the last of a stage's ready clusters finishes soaking, or zero if none is soaking.
func (r *rollout) soakEnd(stage int) time.Time {
	var end time.Time
	for _, c := range r.members {
		if since := c.state.Rollout.SoakingSince; c.stage == stage && since != 0 && r.soaks[stage] > 0 {
			end = latest(end, since.add(r.soaks[stage]))
		}
	}
	return end
}

func (r *rollout) askApproval(why string) {
	r.setStatus(v1alpha1.RolloutAwaitingApproval, "%s. To go on with revision %s: kubectl flotilla rollout approve", why, r.Revision)
}

// listStages fills in the status of each stage.
func (r *rollout) listStages() {
	rows := make([]v1alpha1.StageStatus, len(r.Policy.stages))
	for _, c := range r.members {
		row := &rows[c.stage]
		row.Clusters++
		switch {
		case r.ready(c):
			row.Done++
		case r.updating(c):
			row.Updating++
		case !c.Live:
			row.Skipped++
		}
	}

	at := slices.IndexFunc(r.Policy.stages, func(s stage) bool { return s.name == r.status.Stage })
	if at < 0 && r.newState.LastGoodRevision != r.Revision && (r.newState.failed() || r.status.Phase == v1alpha1.RolloutPaused) {
		at = max(0, r.furthestStage())
		r.status.Stage = r.Policy.stages[at].name
	}
	for i := range rows {
		row := &rows[i]
		row.Name, row.Phase = r.Policy.stages[i].name, r.status.Phase
		switch {
		case i == at && row.Phase == v1alpha1.RolloutSoaking:
			row.SoakEnds = statusTime(r.soakEnd(i))
		case i == at:
		case at >= 0 && i > at:
			row.Phase = v1alpha1.RolloutPending
		case row.Done+row.Skipped == row.Clusters:
			row.Phase = v1alpha1.RolloutComplete
		}
	}
	if last := len(rows) - 1; rows[last].Clusters == 0 {
		rows = rows[:last]
	}
	if len(rows) > 0 {
		r.status.Stages = rows
	}
}
