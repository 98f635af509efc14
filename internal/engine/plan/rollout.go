package plan

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// reportGrace is how long agents have to report after an outage of the hub, before a deadline or a soak can end.
const reportGrace = 30 * time.Second

// rollout decides which revision each share runs.
type rollout struct {
	*planner
	// members are the clusters that have a share and may take a revision.
	members []*candidate
	status  v1alpha1.RolloutStatus
}

// setRevisions sets the revision of every share, and returns the rollout's status.
func (p *planner) setRevisions() v1alpha1.RolloutStatus {
	r := &rollout{planner: p}
	for _, c := range p.candidates {
		if c.nextShare > 0 {
			c.revision, c.stage = p.revisionFor(c), p.Policy.stageOf(&c.Cluster)
		}
		if c.nextShare > 0 && c.Disallowed == "" {
			r.members = append(r.members, c)
		} else {
			c.state.Rollout = RolloutTimers{}
		}
	}

	switch {
	case p.newState.LastGoodRevision == p.Revision:
		r.catchUp()
	case p.newState.LastGoodRevision == "" && !slices.ContainsFunc(r.members, r.outdated):
		r.trackInstall()
	default:
		r.advance()
	}
	r.status.LastGoodRevision = p.newState.LastGoodRevision
	r.listStages()
	return r.status
}

func (r *rollout) outdated(c *candidate) bool { return c.revision != r.Revision }

// ready reports whether the current revision is ready on a cluster now.
func (r *rollout) ready(c *candidate) bool {
	return c.done() && c.observed.Revision == r.Revision && !r.outdated(c)
}

// updating reports whether a cluster counts towards maxConcurrent: it is assigned the current revision and isn't ready on it.
// A Silent cluster counts unless its last report was ready.
func (r *rollout) updating(c *candidate) bool {
	return !r.outdated(c) && !r.ready(c) && (c.Live || c.observed.ProvenRevision != r.Revision || !c.observed.Done)
}

// catchUp gives the last good revision to every live cluster at once. That updates a cluster that was Silent
// during the rollout, or all clusters after an undo.
func (r *rollout) catchUp() {
	r.newState.Progress, r.newState.Approved = Progress{Revision: r.Revision, Paused: r.Policy.paused}, nil
	for _, c := range r.members {
		c.state.Rollout = RolloutTimers{}
		if c.Live && !r.Policy.paused {
			c.revision = r.Revision
		}
	}
	switch waiting := filter(r.members, func(c *candidate) bool { return c.Live && !r.ready(c) }); {
	case slices.ContainsFunc(waiting, r.outdated):
		r.setPaused()
	case len(waiting) > 0:
		r.setStatus(v1alpha1.RolloutProgressing, "Waiting for %s to be ready.", nameList(waiting))
	default:
		r.setStatus(v1alpha1.RolloutComplete, "Revision %s is rolled out.", r.Revision)
	}
}

// trackInstall reports on the workload's first revision. It goes to all clusters at once, because no earlier revision needs protecting.
func (r *rollout) trackInstall() {
	r.newState.FailedCluster, r.newState.FailureCause = "", ""
	for _, c := range r.members {
		c.state.Rollout = RolloutTimers{}
	}
	if len(r.members) == 0 {
		r.newState.InstallStarted = 0
		r.setStatus(v1alpha1.RolloutComplete, "No cluster has a share.")
		return
	}
	r.newState.InstallStarted.start(r.Now)
	waiting := filter(r.members, func(c *candidate) bool { return c.observed.ProvenRevision != r.Revision || !c.Live })
	if len(waiting) == 0 {
		r.catchUp()
		return
	}
	r.setStatus(v1alpha1.RolloutProgressing, "Waiting for %s to be ready.", nameList(waiting))
	for _, c := range waiting {
		if c.Live && !r.Policy.paused && r.overdue(latest(r.newState.InstallStarted.add(0), c.Since)) {
			r.setStatus(v1alpha1.RolloutHalted, "%s There is no earlier revision to return to.", r.failureMessage(c.Name, c.observed.Problem))
			return
		}
	}
}

// advance takes an unproven revision through the stages, or halts or rolls back if a cluster has missed the deadline.
func (r *rollout) advance() {
	r.newState.InstallStarted = 0
	if r.newState.FailedCluster == "" && !r.Policy.paused {
		for _, c := range r.members {
			if c.Live && r.outdated(c) && r.skipsQueue(c) {
				c.revision = r.Revision
			}
		}
	}
	r.runTimers()
	r.checkDeadline()

	switch {
	case r.newState.FailedCluster != "" && r.Policy.rollback && r.newState.LastGoodRevision != "":
		for _, c := range r.members {
			c.revision, c.state.Rollout = r.newState.LastGoodRevision, RolloutTimers{}
		}
		r.setStatus(v1alpha1.RolloutRolledBack, "%s The clusters are back on revision %s. Apply a fix, or run kubectl flotilla rollout undo.",
			r.failureMessage(r.newState.FailedCluster, r.newState.FailureCause), r.newState.LastGoodRevision)
	case r.newState.FailedCluster != "":
		r.setStatus(v1alpha1.RolloutHalted, "%s No other cluster is updated. Apply a fix, or run kubectl flotilla rollout undo.",
			r.failureMessage(r.newState.FailedCluster, r.newState.FailureCause))
	case r.Policy.paused:
		r.setPaused()
	default:
		r.walkStages()
	}
}

// skipsQueue reports whether a cluster gets the current revision at once, regardless of stages and maxConcurrent.
func (r *rollout) skipsQueue(c *candidate) bool {
	if c.state.Rollout.UpdatingSince != 0 {
		// An earlier plan started this update and stored that, but the Bundle wasn't written.
		return true
	}
	// A cluster whose revision has never been ready there gets the new revision at once, because it may be the fix.
	// On the last good revision, unready pods are usually only starting, so the cluster must have reported a problem when the revision changed.
	return c.observed.Replicas > 0 && c.observed.ProvenRevision != c.revision && (c.revision != r.newState.LastGoodRevision || r.revisionChanged && c.observed.Problem != "")
}

// runTimers starts and stops each cluster's progress deadline and soak.
func (r *rollout) runTimers() {
	for _, c := range r.members {
		timers := &c.state.Rollout
		if r.updating(c) && !r.Policy.paused {
			timers.UpdatingSince.start(r.Now)
		} else {
			timers.UpdatingSince = 0
		}
		switch {
		case r.outdated(c) || !c.Live || r.Policy.stages[c.stage].soak == 0:
			timers.SoakingSince, timers.Ready = 0, 0
		case r.ready(c):
			timers.SoakingSince.start(r.Now)
			timers.Ready = c.observed.Replicas
		// Failing pods restart the soak. Pods that are starting after a scale-up don't.
		case c.observed.Problem != "" || c.hasFreshReport() && c.observed.Ready < min(timers.Ready, c.observed.Replicas):
			timers.SoakingSince, timers.Ready = 0, 0
		}
	}
}

// checkDeadline marks the rollout as failed if a cluster has missed the progress deadline.
// It clears the mark if that cluster, or every remaining cluster, has turned ready after all.
func (r *rollout) checkDeadline() {
	state := &r.newState
	ready := filter(r.members, r.ready)
	if len(ready) > 0 && len(ready) == len(r.members) || slices.ContainsFunc(ready, func(c *candidate) bool { return c.Name == state.FailedCluster }) {
		state.FailedCluster, state.FailureCause = "", ""
	}
	for _, c := range r.members {
		// While the brake is on, the hub is a more likely cause of silence than the revision.
		if since := c.state.Rollout.UpdatingSince; state.FailedCluster == "" && since != 0 && (c.Live || !r.Silence.Braked) && r.overdue(since.add(0)) {
			state.FailedCluster, state.FailureCause = c.Name, c.observed.Problem
			if !c.Live {
				state.FailureCause = whySilent
			}
		}
	}
}

// overdue reports whether an update that started at since has missed the progress deadline.
// It also records the earliest deadline in the status.
func (r *rollout) overdue(since time.Time) bool {
	deadline := since.Add(r.Policy.deadline)
	if r.status.Deadline == nil || deadline.Before(r.status.Deadline.Time) {
		r.status.Deadline = statusTime(deadline)
	}
	return r.hasPassed(latest(deadline, r.Silence.From.Add(min(r.Policy.deadline, reportGrace))))
}

func (r *rollout) failureMessage(cluster, cause string) string {
	if cause != "" {
		cause = ": " + cause
	}
	return fmt.Sprintf("Revision %s wasn't ready on %s within %s%s.", r.Revision, cluster, r.Policy.deadline, cause)
}

func (r *rollout) setPaused() {
	r.setStatus(v1alpha1.RolloutPaused, "Revision %s is on %d of %s. To go on: kubectl flotilla rollout resume",
		r.Revision, len(r.members)-len(filter(r.members, r.outdated)), text.Count(len(r.members), "cluster"))
}

func (r *rollout) setStatus(phase v1alpha1.RolloutPhase, format string, args ...any) {
	r.status.Phase, r.status.Message = phase, fmt.Sprintf(format, args...)
	if phase != v1alpha1.RolloutProgressing {
		r.status.Deadline = nil
	}
}

// statusTime truncates t as the API server does, so that an unchanged status compares equal.
func statusTime(t time.Time) *metav1.Time {
	return new(metav1.NewTime(t.Truncate(time.Second)))
}
