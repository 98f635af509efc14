package plan

import (
	"cmp"
	"slices"
	"strings"
)

// trackRevision updates the state for a new revision, a resume and an approval.
func (p *planner) trackRevision() {
	state := &p.newState
	if p.revisionChanged = state.Revision != p.Revision; p.revisionChanged {
		state.Progress, state.Approved = Progress{Revision: p.Revision}, nil
	}
	// A stand-in may have reached only a canary, so applying it again is no return to a good revision.
	if state.LastGoodRevision == "" || state.StandIn && state.LastGoodRevision == p.Revision {
		earlier := p.earlierWorkingRevision()
		state.LastGoodRevision, state.StandIn = cmp.Or(earlier, state.LastGoodRevision), earlier != ""
	}

	// A resume gives a failed rollout a fresh start.
	if p.resumed = state.Paused && !p.Policy.paused; p.resumed {
		state.Failure, state.InstallStarted, state.InstallWaitingSince = Failure{}, 0, 0
	}
	state.Paused = p.Policy.paused

	name, approved := strings.CutPrefix(p.Approve, p.Revision+"/")
	if approved && state.LastGoodRevision != p.Revision && !slices.Contains(state.Approved, name) &&
		slices.ContainsFunc(p.Policy.stages, func(s stage) bool { return s.name == name }) {
		state.Approved, p.approvedStage = append(slices.Clone(state.Approved), name), name
	}
	p.trackStartFromZero()
}

// earlierWorkingRevision finds an earlier revision that has had ready pods on some cluster. It stands in for the last good revision
// when no revision has been ready on all clusters, or when the hub has lost the record of it.
// It prefers a revision that was fully ready, then the newest, and then the one on most clusters.
func (p *planner) earlierWorkingRevision() string {
	var best string
	var bestRank []int
	clusters := map[string]int{}
	for _, o := range p.Observed {
		clusters[o.Revision]++
	}
	consider := func(revision string, fullyReady int) {
		rank := []int{fullyReady, slices.Index(p.History, revision), clusters[revision]}
		if order := slices.Compare(rank, bestRank); revision != "" && revision != p.Revision && (order > 0 || order == 0 && revision < best) {
			best, bestRank = revision, rank
		}
	}
	for _, o := range p.Observed {
		// The proven revision is the spoke's word, so it must be one that the hub knows.
		if o.ProvenRevision == o.Revision || slices.Contains(p.History, o.ProvenRevision) {
			consider(o.ProvenRevision, 1)
		}
		if o.UpdatedReady > 0 && !o.Down {
			consider(o.Revision, 0)
		}
	}
	return best
}

// trackStartFromZero notes that an unproven revision has no pods to replace, as after a scale to zero. That
// lasts while the count rises in steps, and ends when a pod fails or a share runs another revision.
func (p *planner) trackStartFromZero() {
	state := &p.newState
	empty, clean := true, p.baseRevision() != p.Revision && !state.failed()
	for _, o := range p.Observed {
		if o.Replicas > 0 {
			empty, clean = false, clean && o.Revision == p.Revision && !o.Failing
		}
	}
	state.FromZero = clean && (empty || state.FromZero)
}

// resetTimers forgets what a cluster has shown of an earlier revision, or before a resume.
func (p *planner) resetTimers(c *candidate) {
	switch timers := &c.state.Rollout; {
	case p.revisionChanged:
		*timers = RolloutTimers{}
	case p.State.LastGoodRevision != p.newState.LastGoodRevision && c.observed.Replicas == 0:
		// The cluster was to start the revision as a first install, which it has turned out not to be.
		*timers = RolloutTimers{}
	case p.resumed:
		*timers = RolloutTimers{SoakingSince: timers.SoakingSince, Ready: timers.Ready, StartedSick: timers.StartedSick, StartedStuck: timers.StartedStuck}
	}
}

// trackInstallComplete makes a first revision the last good one, once every share has it and has been ready with it on every live cluster.
func (p *planner) trackInstallComplete() {
	if p.newState.LastGoodRevision != "" || p.revisionChanged {
		return
	}
	var proven bool
	for _, c := range p.candidates {
		switch {
		case c.share == 0, c.Disallowed != "", p.refusal(c, p.Revision).Forbids:
		case c.revision != p.Revision, c.observed.Diverged, c.Live && c.observed.ProvenRevision != p.Revision:
			return
		case c.Live:
			proven = true
		}
	}
	if proven {
		p.newState.LastGoodRevision = p.Revision
	}
}

// onUnprovenRevision reports whether a cluster runs a revision other than the last good revision.
func (p *planner) onUnprovenRevision(c *candidate) bool {
	return c.share > 0 && p.newState.LastGoodRevision != "" && c.revision != p.newState.LastGoodRevision
}

// revisionFor returns the revision that a cluster runs unless the rollout updates it.
// A cluster keeps the revision that it has. A new share starts on the last good revision, if there is one.
func (p *planner) revisionFor(c *candidate) string {
	switch {
	case c.observed.Replicas > 0 && c.observed.Revision != "":
		return c.observed.Revision
	case p.newState.FromZero && !p.Policy.paused && p.approvedUpTo(p.Policy.stageOf(&c.Cluster)) && p.refusal(c, p.Revision).Why == "":
		return p.Revision
	default:
		return p.baseRevision()
	}
}

// approvedUpTo reports whether a stage and all earlier stages have the approvals that they need.
func (p *planner) approvedUpTo(last int) bool {
	return !slices.ContainsFunc(p.Policy.stages[:last+1], func(s stage) bool {
		return s.requireApproval && !slices.Contains(p.newState.Approved, s.name)
	})
}

// rolledBack reports whether the rollout has failed, and the clusters return to the last good revision.
func (p *planner) rolledBack() bool {
	return p.newState.failed() && p.Policy.rollback && p.baseRevision() != p.Revision
}

// failingOnUnprovenRevision reports whether a cluster isn't ready on an unproven revision,
// and either reports a problem or is part of a rollout that has failed.
func (p *planner) failingOnUnprovenRevision(c *candidate) bool {
	return p.onUnprovenRevision(c) && !c.done() && (c.observed.Problem != "" || p.newState.failed())
}
