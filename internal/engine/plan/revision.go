package plan

import (
	"slices"
	"strings"
)

// noteRevision brings the memory up to date with the current revision and the requests about it.
func (p *planner) noteRevision() {
	m := &p.memory
	if m.LastGoodRevision != p.Revision && !slices.Contains(p.History, m.LastGoodRevision) {
		m.LastGoodRevision = ""
	}
	switch p.revised = m.Revision != p.Revision; {
	case p.revised:
		if m.LastGoodRevision == "" {
			m.LastGoodRevision = p.provenEarlier()
		}
		m.Progress, m.Approved = Progress{Revision: p.Revision}, nil
		p.stopTimers()
	case m.LastGoodRevision == "" && p.installed():
		m.LastGoodRevision, m.Installed = p.Revision, 0
	}

	if m.Paused && !p.Policy.paused {
		m.Failed, m.Cause, m.Installed = "", "", 0
		p.stopTimers()
	}
	m.Paused = p.Policy.paused

	name, approved := strings.CutPrefix(p.Approve, p.Revision+"/")
	if approved && m.LastGoodRevision != p.Revision && !slices.Contains(m.Approved, name) &&
		slices.ContainsFunc(p.Policy.stages, func(s stage) bool { return s.name == name }) {
		m.Approved = append(slices.Clone(m.Approved), name)
	}
}

func (p *planner) stopTimers() {
	for _, s := range p.slots {
		s.note.Rollout.Updating = 0
		if p.revised {
			s.note.Rollout = RolloutTimers{}
		}
	}
}

// provenEarlier finds an earlier revision that was ready somewhere, for want of one that was ready everywhere.
func (p *planner) provenEarlier() string {
	for _, s := range p.slots {
		if proven := s.current.Proven; proven != p.Revision && slices.Contains(p.History, proven) {
			return proven
		}
	}
	return ""
}

// installed reports whether the current revision is the only one, and has been ready wherever that can be known.
func (p *planner) installed() bool {
	var proven bool
	for _, s := range p.slots {
		switch {
		case s.share == 0, s.Barred != "":
		case s.revision != p.Revision, s.Live && s.current.Proven != p.Revision:
			return false
		case s.Live:
			proven = true
		}
	}
	return proven
}

// trying reports whether a cluster runs a revision that has yet to replace the good one.
func (p *planner) trying(s *slot) bool {
	return s.share > 0 && p.memory.LastGoodRevision != "" && s.revision != p.memory.LastGoodRevision
}

// revisionFor is what a cluster runs unless the rollout gives it its turn.
func (p *planner) revisionFor(s *slot) string {
	switch {
	case s.current.Replicas > 0 && s.current.Revision != "":
		return s.current.Revision
	case p.memory.LastGoodRevision != "":
		return p.memory.LastGoodRevision
	default:
		return p.Revision
	}
}

// failing reports whether a cluster is in trouble on a revision that isn't known to be good.
func (p *planner) failing(s *slot) bool {
	return p.trying(s) && !s.done() && (s.current.Problem != "" || p.memory.Failed != "")
}
