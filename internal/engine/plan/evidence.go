package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

const (
	// reportGrace is how long agents have to report after an outage of the hub, before a deadline or a soak can end.
	reportGrace = 30 * time.Second
	// recoveryTime is how long a cluster that has relapsed must stay ready before the rollout goes on.
	recoveryTime = time.Minute
	// progressSteps is how often, within one deadline, progress is stored.
	progressSteps = 10
)

// recordProblem remembers a problem of the current revision on a cluster, until the cluster has recovered.
func (r *rollout) recordProblem(c *candidate) {
	o, timers := &c.observed, &c.state.Rollout
	switch {
	case o.Replicas == 0, o.Revision != r.Revision, o.Problem == "", o.AwaitsStopping:
	case (o.ProvenRevision == r.Revision || timers.StartedStuck) && !o.Failing:
		// Replicas don't fit, which isn't the revision's fault.
	case timers.StartedSick && o.ProvenRevision != r.Revision && o.OldPods > 0:
		// The problem may be that of the pods that are being replaced.
	default:
		timers.Problem = cmp.Or(timers.Problem, o.Problem)
	}
}

// failIfEvidenceLeaves fails the rollout if a cluster with a problem stops taking part, as by a scale-down or a drain.
// The cluster can then neither recover nor miss the deadline.
func (r *rollout) failIfEvidenceLeaves() {
	problems := map[string]string{}
	note := func(cluster, problem string) {
		if problem == "" {
			delete(problems, cluster)
		} else {
			problems[cluster] = problem
		}
	}
	if !r.revisionChanged && !r.resumed {
		// The stored state also covers a cluster that has left the fleet.
		for name, state := range r.State.Clusters {
			note(name, state.Rollout.Problem)
		}
	}
	for _, c := range r.candidates {
		r.recordProblem(c)
		note(c.Name, c.state.Rollout.Problem)
	}
	for _, c := range r.members {
		delete(problems, c.Name)
	}
	if len(problems) > 0 && !r.newState.failed() {
		name := slices.Min(slices.Collect(maps.Keys(problems)))
		r.newState.Failure = Failure{Kind: FailureLeft, Cluster: name, Cause: problems[name]}
	}
}

// runTimers starts and stops each cluster's progress deadline and soak.
func (r *rollout) runTimers() {
	for _, c := range r.members {
		timers := &c.state.Rollout
		if r.outdated(c) {
			*timers = RolloutTimers{DownSince: timers.DownSince}
			continue
		}
		if r.updating(c) && !r.Policy.paused {
			r.restartOnProgress(&timers.UpdatingSince, &timers.Progress, r.progressOf(c))
			if c.shrinksHealthily() {
				timers.Progress = 0
			}
			r.standStillWhile(c.awaitsStopping(), &timers.UpdatingSince, &timers.WaitingSince)
		} else {
			timers.UpdatingSince, timers.Progress, timers.WaitingSince = 0, 0, 0
		}
		r.runSoak(c)
	}
}

// progressOf rises as a cluster's pods of the current revision are created and turn ready. It is 0 until the first is ready.
func (r *rollout) progressOf(c *candidate) int64 {
	if o := &c.observed; c.hasFreshReport() && o.Revision == r.Revision && o.UpdatedReady > 0 {
		return int64(o.UpdatedReady) + int64(o.Updated)
	}
	return 0
}

// shrinksHealthily reports whether a share with no problem is being lowered. Its progress then starts again from 0,
// because the smaller share could never pass what the larger one had reached.
func (c *candidate) shrinksHealthily() bool {
	return c.nextShare < int64(c.observed.Replicas) && c.observed.Problem == ""
}

// restartOnProgress starts a deadline's timer, and restarts it when progress passes its highest value so far.
// A restart is a write, so restarts are at least a tenth of the deadline apart.
func (r *rollout) restartOnProgress(since *Timestamp, highest *int64, progress int64) {
	if *since == 0 || progress > *highest && r.hasPassed(since.add(r.Policy.deadline/progressSteps)) {
		*since, *highest = timestampOf(r.Now), progress
	}
}

// standStillWhile takes a wait out of a deadline's timer, by moving its start once the wait is over.
func (r *rollout) standStillWhile(waiting bool, since, waitingSince *Timestamp) {
	if waiting {
		waitingSince.start(r.Now)
	} else if *waitingSince != 0 {
		*since, *waitingSince = *since+timestampOf(r.Now)-max(*since, *waitingSince), 0
	}
}

func (c *candidate) awaitsStopping() bool { return c.Live && c.observed.AwaitsStopping }

// runSoak tracks how long a cluster has been ready on the current revision, and whether it has relapsed: been ready, and then failed.
func (r *rollout) runSoak(c *candidate) {
	o, timers, soak := &c.observed, &c.state.Rollout, r.soaks[c.stage]
	// Failing pods restart the soak. Pods that are starting after a scale-up don't.
	lostPods := c.hasFreshReport() && o.Ready < min(timers.Ready, o.Replicas)
	switch {
	case !c.Live:
		timers.SoakingSince, timers.Ready = 0, 0
	case r.ready(c):
		timers.SoakingSince.start(r.Now)
		timers.Ready, timers.StartedSick, timers.StartedStuck = o.Replicas, false, false
		// Once a later stage has started, a stage doesn't soak again.
		recovery := cmp.Or(soak, recoveryTime)
		if c.stage < r.furthestStage() {
			recovery = min(recovery, recoveryTime)
		}
		if timers.RelapsedAt == 0 || r.hasPassed(timers.SoakingSince.add(recovery)) {
			timers.RelapsedAt, timers.Problem = 0, ""
		}
	case o.Problem != "" || lostPods || o.Unhealthy && o.Incident != "":
		timers.SoakingSince, timers.Ready = 0, 0
		// A pod that is only evicted is no relapse.
		if c.relapsing = o.Failing && !o.AwaitsStopping && o.Revision == r.Revision && o.ProvenRevision == r.Revision; c.relapsing {
			timers.RelapsedAt.start(r.Now)
		}
	}
	if soak == 0 && timers.RelapsedAt == 0 {
		timers.SoakingSince, timers.Ready = 0, 0
	}
}

// recovering reports whether a cluster has relapsed, and has only just turned ready again.
func (r *rollout) recovering(c *candidate) bool {
	timers := &c.state.Rollout
	return timers.RelapsedAt != 0 && r.ready(c) && !r.hasPassed(timers.SoakingSince.add(recoveryTime))
}

// checkDeadline fails the rollout if a cluster has missed the progress deadline, or still relapses that long after it first did.
// It clears the failure if that cluster has turned ready after all.
func (r *rollout) checkDeadline() {
	failure := &r.newState.Failure
	recovered := filter(r.members, func(c *candidate) bool { return r.ready(c) && c.state.Rollout.RelapsedAt == 0 })
	// A Silent cluster showed no fault of the revision, so the others may prove it once that cluster has left.
	allRecovered := failure.Cause == whySilent && len(recovered) == len(r.members)
	if allRecovered || slices.ContainsFunc(recovered, func(c *candidate) bool { return c.Name == failure.Cluster }) {
		*failure = Failure{}
	}
	for _, c := range r.members {
		switch timers := &c.state.Rollout; {
		case r.newState.failed():
			return
		// While the brake is on, the hub is a more likely cause of silence than the revision.
		case timers.UpdatingSince != 0 && timers.WaitingSince == 0 && (c.Live || !r.Silence.Braked) && r.overdue(timers.UpdatingSince.add(0)):
			*failure = Failure{Cluster: c.Name, Cause: c.observed.cause()}
			if !c.Live {
				failure.Cause = cmp.Or(timers.Problem, whySilent)
			}
		case c.relapsing && !r.Policy.paused && r.overdue(timers.RelapsedAt.add(0)):
			*failure = Failure{Kind: FailureRelapsed, Cluster: c.Name, Cause: cmp.Or(c.observed.Problem, timers.Problem)}
		}
	}
}

// overdue reports whether a deadline that started at since has passed. It also records the earliest deadline in the status.
func (r *rollout) overdue(since time.Time) bool {
	deadline := since.Add(r.Policy.deadline)
	if r.status.Deadline == nil || deadline.Before(r.status.Deadline.Time) {
		r.status.Deadline = statusTime(deadline)
	}
	return r.hasPassed(latest(deadline, r.Silence.From.Add(min(r.Policy.deadline, reportGrace))))
}

func (r *rollout) describeFailure(f Failure) string {
	if f.Cause != "" {
		f.Cause = ": " + f.Cause
	}
	switch f.Kind {
	case FailureRelapsed:
		return fmt.Sprintf("Revision %s kept failing on %s for over %s%s.", r.Revision, f.Cluster, r.Policy.deadline, f.Cause)
	case FailureLeft:
		return fmt.Sprintf("Revision %s was failing on %s when that cluster left the rollout%s.", r.Revision, f.Cluster, f.Cause)
	case FailureForgotten:
		return fmt.Sprintf("Revision %s had failed before the workload's ControllerRevisions were deleted.", r.Revision)
	default:
		return fmt.Sprintf("Revision %s wasn't ready on %s within %s%s.", r.Revision, f.Cluster, r.Policy.deadline, f.Cause)
	}
}

// advice says how to go on after a failure. Only a failure that can't end by itself mentions a retry.
func (f Failure) advice() string {
	if f.Kind == FailureLeft || f.Kind == FailureForgotten {
		return "Apply a fix, run kubectl flotilla rollout undo, or pause and resume to try it again."
	}
	return "Apply a fix, or run kubectl flotilla rollout undo."
}
