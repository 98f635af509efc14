package plan

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// reportGrace is how long agents have to report after an outage of the hub, before a deadline counts.
const reportGrace = 30 * time.Second

// rollout decides which revision each share runs.
type rollout struct {
	*planner
	// members are the clusters that have a share and may take a revision.
	members []*slot
	status  v1alpha1.RolloutStatus
}

func (p *planner) roll() v1alpha1.RolloutStatus {
	r := &rollout{planner: p}
	for _, s := range p.slots {
		if s.next > 0 {
			s.revision, s.stage = p.revisionFor(s), p.Policy.stageOf(&s.Cluster)
		}
		if s.next > 0 && s.Barred == "" {
			r.members = append(r.members, s)
		} else {
			s.note.Rollout = RolloutTimers{}
		}
	}

	switch {
	case p.memory.LastGoodRevision == p.Revision:
		r.catchUp()
	case p.memory.LastGoodRevision == "" && !slices.ContainsFunc(r.members, r.behind):
		r.install()
	default:
		r.advance()
	}
	r.status.LastGoodRevision = p.memory.LastGoodRevision
	r.listStages()
	return r.status
}

func (r *rollout) behind(s *slot) bool { return s.revision != r.Revision }

// ready reports whether the current revision is ready on a cluster now.
func (r *rollout) ready(s *slot) bool {
	return s.done() && s.current.Revision == r.Revision && !r.behind(s)
}

// updating reports whether a cluster takes a slot. One that falls silent keeps what it had.
func (r *rollout) updating(s *slot) bool {
	return !r.behind(s) && !r.ready(s) && (s.Live || s.current.Proven != r.Revision || !s.current.Done)
}

// catchUp gives a proven revision to every cluster at once: to one that was silent, or to all after an undo.
func (r *rollout) catchUp() {
	r.memory.Progress, r.memory.Approved = Progress{Revision: r.Revision, Paused: r.Policy.paused}, nil
	for _, s := range r.members {
		s.note.Rollout = RolloutTimers{}
		if s.Live && !r.Policy.paused {
			s.revision = r.Revision
		}
	}
	switch waiting := where(r.members, func(s *slot) bool { return s.Live && !r.ready(s) }); {
	case slices.ContainsFunc(waiting, r.behind):
		r.sayPaused()
	case len(waiting) > 0:
		r.say(v1alpha1.RolloutProgressing, "Waiting for %s to be ready.", list(waiting))
	default:
		r.say(v1alpha1.RolloutComplete, "Revision %s is rolled out.", r.Revision)
	}
}

// install watches a revision that goes everywhere at once, since there is nothing to protect.
func (r *rollout) install() {
	r.memory.Failed, r.memory.Cause = "", ""
	for _, s := range r.members {
		s.note.Rollout = RolloutTimers{}
	}
	if len(r.members) == 0 {
		r.memory.Installed = 0
		r.say(v1alpha1.RolloutComplete, "No cluster has a share.")
		return
	}
	r.memory.Installed.start(r.Now)
	waiting := where(r.members, func(s *slot) bool { return s.current.Proven != r.Revision || !s.Live })
	if len(waiting) == 0 {
		r.catchUp()
		return
	}
	r.say(v1alpha1.RolloutProgressing, "Waiting for %s to be ready.", list(waiting))
	for _, s := range waiting {
		if s.Live && !r.Policy.paused && r.overdue(latest(r.memory.Installed.plus(0), s.Since)) {
			r.say(v1alpha1.RolloutHalted, "%s There is no earlier revision to return to.", r.failure(s.Name, s.current.Problem))
			return
		}
	}
}

// advance takes an unproven revision through the stages.
func (r *rollout) advance() {
	r.memory.Installed = 0
	if r.memory.Failed == "" && !r.Policy.paused {
		for _, s := range r.members {
			if s.Live && r.behind(s) && r.mayJump(s) {
				s.revision = r.Revision
			}
		}
	}
	r.runTimers()
	r.judgeDeadline()

	switch {
	case r.memory.Failed != "" && r.Policy.rollback && r.memory.LastGoodRevision != "":
		for _, s := range r.members {
			s.revision, s.note.Rollout = r.memory.LastGoodRevision, RolloutTimers{}
		}
		r.say(v1alpha1.RolloutRolledBack, "%s The clusters are back on revision %s. Apply a fix, or run kubectl flotilla rollout undo.",
			r.failure(r.memory.Failed, r.memory.Cause), r.memory.LastGoodRevision)
	case r.memory.Failed != "":
		r.say(v1alpha1.RolloutHalted, "%s No other cluster is updated. Apply a fix, or run kubectl flotilla rollout undo.",
			r.failure(r.memory.Failed, r.memory.Cause))
	case r.Policy.paused:
		r.sayPaused()
	default:
		r.walkStages()
	}
}

// mayJump reports whether a cluster takes the revision without waiting for its turn.
func (r *rollout) mayJump(s *slot) bool {
	if s.note.Rollout.Updating != 0 {
		// It was given its turn, and the order wasn't written.
		return true
	}
	// A fix mustn't wait behind the fault. But replicas that arrive on the good revision, or return
	// to it, are merely starting.
	return s.current.Replicas > 0 && s.current.Proven != s.revision && (s.revision != r.memory.LastGoodRevision || r.revised && s.current.Problem != "")
}

func (r *rollout) runTimers() {
	for _, s := range r.members {
		turn := &s.note.Rollout
		if r.updating(s) && !r.Policy.paused {
			turn.Updating.start(r.Now)
		} else {
			turn.Updating = 0
		}
		switch {
		case r.behind(s) || !s.Live || r.Policy.stages[s.stage].soak == 0:
			turn.Soaking, turn.Ready = 0, 0
		case r.ready(s):
			turn.Soaking.start(r.Now)
			turn.Ready = s.current.Replicas
		// Pods that are starting after a scale-up don't undo the soak; pods that fail do.
		case s.current.Problem != "" || s.known() && s.current.Ready < min(turn.Ready, s.current.Replicas):
			turn.Soaking, turn.Ready = 0, 0
		}
	}
}

// judgeDeadline fails the rollout, or takes that back if the cluster, or every one that is
// left, has turned ready after all.
func (r *rollout) judgeDeadline() {
	m := &r.memory
	ready := where(r.members, r.ready)
	if len(ready) > 0 && len(ready) == len(r.members) || slices.ContainsFunc(ready, func(s *slot) bool { return s.Name == m.Failed }) {
		m.Failed, m.Cause = "", ""
	}
	for _, s := range r.members {
		// While the brake is on, silence is more likely the hub's fault than the revision's.
		if since := s.note.Rollout.Updating; m.Failed == "" && since != 0 && (s.Live || !r.Silence.Braked) && r.overdue(since.plus(0)) {
			m.Failed, m.Cause = s.Name, s.current.Problem
			if !s.Live {
				m.Cause = whySilent
			}
		}
	}
}

// overdue reports whether a cluster that has been updating since then has missed the deadline.
func (r *rollout) overdue(since time.Time) bool {
	deadline := since.Add(r.Policy.deadline)
	if r.status.Deadline == nil || deadline.Before(r.status.Deadline.Time) {
		r.status.Deadline = statusTime(deadline)
	}
	return r.passed(latest(deadline, r.Silence.From.Add(min(r.Policy.deadline, reportGrace))))
}

func (r *rollout) failure(cluster, cause string) string {
	if cause != "" {
		cause = ": " + cause
	}
	return fmt.Sprintf("Revision %s wasn't ready on %s within %s%s.", r.Revision, cluster, r.Policy.deadline, cause)
}

func (r *rollout) sayPaused() {
	r.say(v1alpha1.RolloutPaused, "Revision %s is on %d of %s. To go on: kubectl flotilla rollout resume",
		r.Revision, len(r.members)-len(where(r.members, r.behind)), text.Count(len(r.members), "cluster"))
}

func (r *rollout) say(phase v1alpha1.RolloutPhase, format string, args ...any) {
	r.status.Phase, r.status.Message = phase, fmt.Sprintf(format, args...)
	if phase != v1alpha1.RolloutProgressing {
		r.status.Deadline = nil
	}
}

// statusTime is t as it comes back from the API server, so that an unchanged status compares equal.
func statusTime(t time.Time) *metav1.Time {
	return new(metav1.NewTime(t.Truncate(time.Second)))
}
