package plan

import (
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// walkStages gives clusters their turn in the first stage that isn't over. With none left, the revision is good.
func (r *rollout) walkStages() {
	slots := portion(r.Policy.maxConcurrent, int64(len(r.members)), true) - int64(len(where(r.members, r.updating)))
	reached := r.reached()
	for i, stage := range r.Policy.stages {
		members := where(r.members, func(s *slot) bool { return s.stage == i })
		approved := slices.Contains(r.memory.Approved, stage.name)
		r.status.Stage = stage.name
		queue := where(members, func(s *slot) bool { return s.Live && r.behind(s) })
		if stage.requireApproval && !approved && (i > reached || len(queue) > 0) {
			r.askApproval("Stage " + stage.name + " needs approval")
			return
		}

		if r.admit(queue, slots) && i > reached {
			r.memory.Stage, r.memory.Position = stage.name, i
		}
		switch updating := where(r.members, r.updating); {
		case len(queue) > 0 && len(updating) == 0:
			r.say(v1alpha1.RolloutProgressing, "Waiting for the replicas that %s can't schedule to spill.", list(queue))
		case len(queue) > 0 || slices.ContainsFunc(members, r.updating):
			r.say(v1alpha1.RolloutProgressing, "Waiting for revision %s to be ready on %s.", r.Revision, list(updating))
		case i < reached || len(members) == 0:
			// Once a later stage has started, this one's soak is behind it.
			continue
		case !slices.ContainsFunc(members, r.ready) && !approved:
			r.askApproval("Stage " + stage.name + " can prove nothing while " + list(members) + " is silent")
		case !slices.ContainsFunc(members, r.ready) && stage.requireApproval && i == reached:
			// That approval was to start it, not to do without its proof.
			r.say(v1alpha1.RolloutProgressing, "Stage %s can prove nothing until %s returns or is drained.", stage.name, list(members))
		case !r.soaked(i):
			r.say(v1alpha1.RolloutSoaking, "Stage %s is ready, and must stay so for %s.", stage.name, stage.soak)
		default:
			continue
		}
		return
	}

	r.status.Stage = ""
	if !slices.ContainsFunc(r.members, r.ready) {
		r.say(v1alpha1.RolloutComplete, "No live cluster has a share, so revision %s is untried.", r.Revision)
		return
	}
	r.memory.LastGoodRevision = r.Revision
	r.catchUp()
}

// reached is the furthest stage that has started, or -1. An edit that moves it starts the walk afresh.
func (r *rollout) reached() int {
	if i := slices.IndexFunc(r.Policy.stages, func(s stage) bool { return s.name == r.memory.Stage }); i == r.memory.Position {
		return i
	}
	return -1
}

// admit gives up to that many clusters their turn, and reports whether it gave any.
func (r *rollout) admit(queue []*slot, slots int64) bool {
	// Replicas that are about to spill would be blamed on the revision.
	queue = where(queue, func(s *slot) bool { return s.note.Spill.Stuck == 0 && !s.note.Spill.offered() })
	// A cluster that is getting its first replicas may be replacing others, so it is tried last.
	queue = append(where(queue, func(s *slot) bool { return s.share > 0 }), where(queue, func(s *slot) bool { return s.share == 0 })...)
	queue = queue[:max(0, min(slots, int64(len(queue))))]
	for _, s := range queue {
		s.revision, s.note.Rollout = r.Revision, RolloutTimers{Updating: momentOf(r.Now)}
		r.overdue(s.note.Rollout.Updating.plus(0))
	}
	return len(queue) > 0
}

// soaked allows agents time to report after an outage of the hub, during which a stage may have failed.
func (r *rollout) soaked(stage int) bool {
	end := r.soakEnd(stage)
	return end.IsZero() || r.passed(latest(end, r.Silence.From.Add(min(r.Policy.stages[stage].soak, reportGrace))))
}

// soakEnd is when a stage's ready clusters will all have soaked, or zero if they needn't.
func (r *rollout) soakEnd(stage int) time.Time {
	var end time.Time
	for _, s := range r.members {
		if since := s.note.Rollout.Soaking; s.stage == stage && since != 0 {
			end = latest(end, since.plus(r.Policy.stages[stage].soak))
		}
	}
	return end
}

func (r *rollout) askApproval(why string) {
	r.say(v1alpha1.RolloutAwaitingApproval, "%s. To go on with revision %s: kubectl flotilla rollout approve", why, r.Revision)
}

// listStages fills in the status of each stage.
func (r *rollout) listStages() {
	rows := make([]v1alpha1.StageStatus, len(r.Policy.stages))
	for _, s := range r.members {
		row := &rows[s.stage]
		row.Clusters++
		switch {
		case r.ready(s):
			row.Done++
		case r.updating(s):
			row.Updating++
		case !s.Live:
			row.Skipped++
		}
	}

	at := slices.IndexFunc(r.Policy.stages, func(s stage) bool { return s.name == r.status.Stage })
	if at < 0 && r.memory.LastGoodRevision != r.Revision && (r.memory.Failed != "" || r.status.Phase == v1alpha1.RolloutPaused) {
		at = max(0, r.reached())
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
