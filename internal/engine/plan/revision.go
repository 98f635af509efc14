package plan

import (
	"slices"
	"strings"
)

// trackRevision updates the state for a new revision, a finished first install, a resume and an approval.
func (p *planner) trackRevision() {
	state := &p.newState
	if state.LastGoodRevision != p.Revision && !slices.Contains(p.History, state.LastGoodRevision) {
		state.LastGoodRevision = ""
	}
	switch p.revisionChanged = state.Revision != p.Revision; {
	case p.revisionChanged:
		if state.LastGoodRevision == "" {
			state.LastGoodRevision = p.earlierProvenRevision()
		}
		state.Progress, state.Approved = Progress{Revision: p.Revision}, nil
		p.stopTimers()
	case state.LastGoodRevision == "" && p.installComplete():
		state.LastGoodRevision, state.InstallStarted = p.Revision, 0
	}

	// A resume gives a failed rollout a fresh start.
	if state.Paused && !p.Policy.paused {
		state.FailedCluster, state.FailureCause, state.InstallStarted = "", "", 0
		p.stopTimers()
	}
	state.Paused = p.Policy.paused

	name, approved := strings.CutPrefix(p.Approve, p.Revision+"/")
	if approved && state.LastGoodRevision != p.Revision && !slices.Contains(state.Approved, name) &&
		slices.ContainsFunc(p.Policy.stages, func(s stage) bool { return s.name == name }) {
		state.Approved = append(slices.Clone(state.Approved), name)
	}
}

func (p *planner) stopTimers() {
	for _, c := range p.candidates {
		c.state.Rollout.UpdatingSince = 0
		if p.revisionChanged {
			c.state.Rollout = RolloutTimers{}
		}
	}
}

// earlierProvenRevision finds an earlier revision that was ready on some cluster.
// It stands in for the last good revision when no revision has been ready on all clusters.
func (p *planner) earlierProvenRevision() string {
	for _, c := range p.candidates {
		if proven := c.observed.ProvenRevision; proven != p.Revision && slices.Contains(p.History, proven) {
			return proven
		}
	}
	return ""
}

// installComplete reports whether every share has the current revision, and has been ready with it on every live cluster.
func (p *planner) installComplete() bool {
	var proven bool
	for _, c := range p.candidates {
		switch {
		case c.share == 0, c.Disallowed != "":
		case c.revision != p.Revision, c.Live && c.observed.ProvenRevision != p.Revision:
			return false
		case c.Live:
			proven = true
		}
	}
	return proven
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
	case p.newState.LastGoodRevision != "":
		return p.newState.LastGoodRevision
	default:
		return p.Revision
	}
}

// failingOnUnprovenRevision reports whether a cluster isn't ready on an unproven revision,
// and either reports a problem or is part of a rollout that has failed.
func (p *planner) failingOnUnprovenRevision(c *candidate) bool {
	return p.onUnprovenRevision(c) && !c.done() && (c.observed.Problem != "" || p.newState.FailedCluster != "")
}
