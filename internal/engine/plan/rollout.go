package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/quota"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// downGrace is how long a cluster that goes down during a rollout keeps its place in the queue.
// So one crash of a share's only pod doesn't take the cluster past an approval.
const downGrace = 30 * time.Second

// rollout decides which revision each share runs.
type rollout struct {
	*planner
	// members are the clusters that have a share and may take the current revision.
	members []*candidate
	// deferred are the clusters that have a share and can't take the current revision. Their replicas stay until other clusters have proven it.
	deferred []*candidate
	// soaks has the soak time of each stage.
	soaks []time.Duration
	// quotaLimit, unless nil, is the limit that updating the live members would pass.
	quotaLimit *quota.Limit
	status     v1alpha1.RolloutStatus
}

// setRevisions sets the revision of every share, and returns the rollout's status.
func (p *planner) setRevisions() (status v1alpha1.RolloutStatus, err error) {
	r := &rollout{planner: p}
	for _, c := range p.candidates {
		if c.nextShare == 0 {
			// A trial that has lost its replica doesn't start again by itself.
			c.state.Trial = false
			continue
		}
		if c.stage = p.Policy.stageOf(&c.Cluster); c.Disallowed != "" {
			continue
		}
		switch c.deferredFor, err = p.whyDeferred(c); {
		case err != nil:
			return status, err
		case c.deferredFor != "":
			r.deferred = append(r.deferred, c)
		case !p.refusal(c, p.Revision).Forbids:
			c.member, r.members = true, append(r.members, c)
		}
	}
	if p.Quota != nil {
		r.quotaLimit = p.limitOfUpdate(filter(r.members, func(c *candidate) bool { return c.Live }), p.Revision)
	}

	switch {
	case p.newState.LastGoodRevision == p.Revision:
		r.catchUp()
	case p.newState.LastGoodRevision == "" && !slices.ContainsFunc(r.members, r.outdated) && len(r.deferred) == 0:
		r.trackInstall()
	default:
		err = r.advance()
	}
	for _, c := range p.candidates {
		if !c.member {
			c.state.Rollout = RolloutTimers{}
		}
	}
	r.status.LastGoodRevision = p.newState.LastGoodRevision
	// The message may end with a command, so this goes first.
	r.status.Message = strings.TrimSpace(r.explainDeferred() + " " + r.status.Message)
	r.listStages()
	return r.status, err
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
		if c.Live && !r.Policy.paused && (r.quotaLimit == nil || !r.costsMore(c, r.Revision)) {
			c.revision = r.Revision
		}
	}
	waiting := filter(r.members, func(c *candidate) bool { return c.Live && !r.ready(c) })
	switch leaving := filter(r.deferred, func(c *candidate) bool { return c.Live }); {
	case r.quotaLimit != nil && !r.Policy.paused:
		r.awaitQuota(r.quotaLimit)
	case slices.ContainsFunc(waiting, r.outdated), len(leaving) > 0 && r.Policy.paused:
		r.setPaused()
	case len(waiting) > 0:
		r.setStatus(v1alpha1.RolloutProgressing, "Waiting for %s to be ready.", nameList(waiting))
	case slices.ContainsFunc(leaving, func(c *candidate) bool { return c.nextShare > c.target }):
		r.setStatus(v1alpha1.RolloutProgressing, "Waiting for replicas to leave %s.", nameList(leaving))
	case len(leaving) > 0 && r.Policy.pinned:
		r.setStatus(v1alpha1.RolloutHalted, "Those replicas keep their revision, since spec.volumes is Pinned.")
	case len(leaving) > 0:
		r.setStatus(v1alpha1.RolloutHalted, "Those replicas keep their revision, since no others can replace them. To stop them, take their clusters out of spec.placement.")
	default:
		r.setStatus(v1alpha1.RolloutComplete, "Revision %s is rolled out.", r.Revision)
	}
}

// trackInstall reports on the workload's first revision. It goes to all clusters at once, because no earlier revision needs protecting.
func (r *rollout) trackInstall() {
	state := &r.newState
	state.Failure = Failure{}
	var progress int64
	for _, c := range r.members {
		c.state.Rollout = RolloutTimers{}
		progress += r.progressOf(c)
	}
	if len(r.members) == 0 {
		state.InstallStarted, state.InstallProgress, state.InstallWaitingSince = 0, 0, 0
		r.setStatus(v1alpha1.RolloutComplete, "No cluster has a share.")
		return
	}
	waiting := filter(r.members, func(c *candidate) bool { return c.observed.ProvenRevision != r.Revision || !c.Live })
	if len(waiting) == 0 {
		r.catchUp()
		return
	}
	r.restartOnProgress(&state.InstallStarted, &state.InstallProgress, progress)
	if slices.ContainsFunc(r.candidates, func(c *candidate) bool { return c.Live && c.shrinksHealthily() }) {
		state.InstallProgress = 0
	}
	// A cluster that waits for nothing keeps the shared deadline running.
	r.standStillWhile(!slices.ContainsFunc(waiting, func(c *candidate) bool { return c.Live && !c.awaitsStopping() }) &&
		slices.ContainsFunc(waiting, (*candidate).awaitsStopping), &state.InstallStarted, &state.InstallWaitingSince)
	r.setStatus(v1alpha1.RolloutProgressing, "Waiting for %s to be ready.", nameList(waiting))
	for _, c := range waiting {
		if c.Live && !c.awaitsStopping() && !r.Policy.paused && r.overdue(latest(state.InstallStarted.add(0), c.Since)) {
			r.setStatus(v1alpha1.RolloutHalted, "%s There is no earlier revision to return to.", r.describeFailure(Failure{Cluster: c.Name, Cause: c.observed.cause()}))
			return
		}
	}
}

// advance takes an unproven revision through the stages, or halts or rolls back if it has failed.
func (r *rollout) advance() error {
	state := &r.newState
	state.InstallStarted, state.InstallProgress, state.InstallWaitingSince = 0, 0, 0
	wasRolledBack := r.rolledBack()
	r.setSoaks()
	r.failIfEvidenceLeaves()
	suspect := slices.ContainsFunc(r.members, func(c *candidate) bool { return c.state.Rollout.Problem != "" })
	for _, c := range r.members {
		switch {
		case state.failed() || r.Policy.paused || !c.Live || !r.outdated(c):
			c.state.Rollout.DownSince = 0
		case r.quotaLimit != nil:
			c.state.Rollout = RolloutTimers{}
		case r.skipsQueue(c, suspect):
			r.update(c)
		}
	}
	r.runTimers()
	r.checkDeadline()
	state.FromZero = state.FromZero && !state.failed()

	advice := " " + state.advice()
	r.replan = r.rolledBack() != wasRolledBack
	switch {
	case r.rolledBack():
		if stuck, why := r.rollBack(); len(stuck) > 0 {
			r.setStatus(v1alpha1.RolloutHalted, "%s %s can't return to revision %s: %s."+advice,
				r.describeFailure(state.Failure), nameList(stuck), state.LastGoodRevision, why)
		} else {
			r.setStatus(v1alpha1.RolloutRolledBack, "%s The clusters are back on revision %s."+advice, r.describeFailure(state.Failure), state.LastGoodRevision)
		}
	case state.failed():
		r.setStatus(v1alpha1.RolloutHalted, "%s No other cluster is updated."+advice, r.describeFailure(state.Failure))
	case r.Policy.paused:
		r.setPaused()
	case r.quotaLimit != nil:
		r.awaitQuota(r.quotaLimit)
	default:
		return r.walkStages()
	}
	return nil
}

// rollBack returns every share to the last good revision. It returns the clusters that can't go back, and the first one's reason.
func (r *rollout) rollBack() (stuck []*candidate, why string) {
	good, all := r.newState.LastGoodRevision, slices.Concat(r.members, r.deferred)
	limit := r.limitOfUpdate(all, good)
	for _, c := range all {
		refusal := r.refusal(c, good).Why
		if refusal == "" && limit != nil && r.costsMore(c, good) {
			refusal, r.waitsFor = limit.String()+" has no room for it", append(r.waitsFor, limit)
		}
		if c.revision != good && refusal != "" {
			stuck, why = append(stuck, c), cmp.Or(why, refusal)
		} else {
			c.revision, c.state.Rollout = good, RolloutTimers{}
		}
	}
	return stuck, why
}

func (r *rollout) awaitQuota(limit *quota.Limit) {
	r.wantsQuota, r.revisionAwaitsQuota, r.waitsFor = true, true, append(r.waitsFor, limit)
	r.setStatus(v1alpha1.RolloutProgressing, "Revision %s waits, since its pods would pass %s. Lower their requests, scale down, or ask for a higher quota.", r.Revision, limit)
}

// update gives a cluster the current revision, and starts its deadline.
func (r *rollout) update(c *candidate) {
	c.revision = r.Revision
	o := &c.observed
	c.state.Rollout = RolloutTimers{
		UpdatingSince: c.state.Rollout.UpdatingSince, StartedSick: o.Problem != "", StartedStuck: o.Down && o.Unschedulable > 0 && !c.onTrial,
	}
	c.state.Rollout.UpdatingSince.start(r.Now)
}

// skipsQueue reports whether an outdated cluster gets the current revision at once, regardless of stages and maxConcurrent.
// A cluster with no ready pod does, because it has nothing to lose, and the revision may be the fix.
// suspect is true if the current revision has a problem on some cluster.
func (r *rollout) skipsQueue(c *candidate, suspect bool) bool {
	o, timers := &c.observed, &c.state.Rollout
	down := o.Replicas > 0 && c.hasFreshReport() && o.Down
	switch {
	case timers.UpdatingSince != 0 && !o.Diverged:
		// An earlier plan started this update and stored that, but the Bundle wasn't written.
		return true
	case down && c.revision != r.newState.LastGoodRevision && o.ProvenRevision != c.revision:
		return true
	// Pods of a revision that has worked are usually only starting, so the cluster must report a problem.
	case down && o.Problem != "" && (r.revisionChanged || r.resumed):
		return true
	case down && o.Failing && !suspect:
		timers.DownSince.start(r.Now)
		return r.hasPassed(timers.DownSince.add(downGrace))
	}
	timers.DownSince = 0
	return false
}

func (r *rollout) setPaused() {
	r.setStatus(v1alpha1.RolloutPaused, "Revision %s is on %d of %s. To go on: kubectl flotilla rollout resume",
		r.Revision, len(r.members)-len(filter(r.members, r.outdated)), text.Count(len(r.members)+len(r.deferred), "cluster"))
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
