package plan

import (
	"time"

	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

const (
	// maxSettling is the longest that a cluster must be back before replaced replicas return to it.
	maxSettling = time.Minute
	// maxTolerationSeconds keeps a toleration's end within what a Duration holds.
	maxTolerationSeconds = 1 << 32
)

// Why a cluster gets no more than it does.
const (
	whyNotSelected = "spec.placement doesn't select it"
	whyNeverJoined = "it has never joined"
	whyDrained     = "it is drained"
	whyCordoned    = "it is cordoned"
	whyMaxReplicas = "it is at its maxReplicas"
	whyNoWeight    = "it has weight 0"
	whySilent      = "it is silent"
	whySettling    = "it has only just returned"
	whySpilled     = "it couldn't schedule more"
	whyFull        = "no node has room for another pod"
	whyMaxClusters = "maxClusters are chosen already"
	whyManual      = "it waits for a rebalance"
)

// Admits reports whether a cluster may be given replicas now, if it has room.
func (in *Input) Admits(c Cluster) bool {
	p, s := &planner{Input: *in}, &slot{Cluster: c}
	p.judge(s)
	s.limitByShare()
	return s.most > 0
}

// judge decides a cluster's tier, and the limits that don't depend on its share.
func (p *planner) judge(s *slot) {
	s.most = unlimited
	s.away = !s.Live
	switch {
	case !p.Policy.Selects(s.Cluster):
		s.exclude(whyNotSelected)
	case s.Barred != "":
		s.exclude(s.Barred)
	case !s.Joined && s.share == 0:
		s.exclude(whyNeverJoined)
	default:
		p.judgePreference(s)
		p.judgeTaints(s)
	}
	if s.tier == tierOut {
		s.note.Spill = Spill{}
		return
	}
	p.judgeSilence(s)
	p.judgeRoom(s)
}

func (s *slot) exclude(why string) {
	s.tier, s.most, s.why = tierOut, 0, why
}

func (p *planner) judgePreference(s *slot) {
	s.preference = p.Policy.preferenceOf(&s.Cluster)
	s.limit(s.maxReplicas, whyMaxReplicas)
	if s.weight == 0 {
		s.limit(s.minReplicas, whyNoWeight)
	}
	if p.Policy.spreadBy != "" {
		var labelled bool
		if s.group, labelled = s.Labels[p.Policy.spreadBy]; !labelled {
			s.tier = tierUnlabelled
		}
	}
}

func (p *planner) judgeTaints(s *slot) {
	for _, taint := range s.Taints {
		switch {
		case p.tolerates(taint):
		case taint.Effect == clusterv1.TaintEffectPreferNoSelect:
			s.tier = tierReluctant
		case taint.Effect == clusterv1.TaintEffectNoSelectIfNew:
			s.cordoned = true
		case taint.Key == v1alpha1.TaintDrain:
			s.exclude(whyDrained)
			return
		default:
			s.exclude("it has the taint " + taint.Key + ", which spec.placement doesn't tolerate")
			return
		}
	}
}

func (p *planner) tolerates(taint clusterv1.Taint) bool {
	for _, t := range p.Policy.tolerations {
		switch {
		case t.Effect != "" && t.Effect != taint.Effect, t.Key != "" && t.Key != taint.Key:
		case t.Operator != clusterv1beta1.TolerationOpExists && t.Value != taint.Value:
		// A taint with no time yet is new: the hub is about to stamp it.
		case t.TolerationSeconds == nil, taint.Effect == clusterv1.TaintEffectNoSelectIfNew, taint.TimeAdded.IsZero():
			return true
		case !p.passed(taint.TimeAdded.Add(time.Duration(max(0, min(*t.TolerationSeconds, maxTolerationSeconds))) * time.Second)):
			return true
		}
	}
	return false
}

func (p *planner) judgeSilence(s *slot) {
	failover := p.Policy.failover
	switch {
	case s.Live:
		// A link that flaps mustn't pull replicas back and forth.
		s.away = s.current.Replaced && !p.passed(s.Since.Add(min(failover.after, maxSettling)))
	case failover.enabled && !p.Silence.Braked && (s.used || p.Policy.spreadBy != ""):
		if p.passed(latest(s.Since, p.Silence.From).Add(failover.after)) {
			s.tier = tierFailed
		}
	}
}

// limitByShare adds the limits that hold a cluster at what it has.
func (s *slot) limitByShare() {
	if s.Unsupported != "" {
		s.limit(s.share, s.Unsupported)
	}
	switch {
	case !s.Live:
		s.limit(s.before, whySilent)
	case s.away:
		s.limit(s.before, whySettling)
	case s.cordoned:
		s.limit(s.share, whyCordoned)
	}
}
