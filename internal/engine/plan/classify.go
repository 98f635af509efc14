package plan

import (
	"time"

	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

const (
	// maxSettling is the longest that a failed-over cluster must be live again before its replicas return.
	maxSettling = time.Minute
	// maxTolerationSeconds keeps a toleration from overflowing a time.Duration.
	maxTolerationSeconds = 1 << 32
)

// Reasons why a cluster's target is no higher. Users see them in messages.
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
	whyFull        = "no node has capacity for another pod"
	whyMaxClusters = "maxClusters are chosen already"
	whyManual      = "it waits for a rebalance"
	whyTrial       = "it runs one extra replica to prove the revision"
	whyScaledDown  = "a scale-down took its failing replicas"

	whyNoRoomForUpdate = "its nodes have no capacity for all its replicas of the new revision"
)

// Admits reports whether a cluster may be given replicas now, regardless of its free capacity.
func (in *Input) Admits(cluster Cluster) bool {
	p, c := plannerOf(in), &candidate{Cluster: cluster}
	c.revision = p.revisionFor(c)
	return p.admits(c)
}

// admits is Admits for a candidate that has only its Cluster and its revision set.
func (p *planner) admits(c *candidate) bool {
	p.classify(c)
	c.limitByShare()
	return c.maxTarget > 0
}

// classify sets a cluster's tier, and applies the limits that come from the policy, taints and spills.
func (p *planner) classify(c *candidate) {
	c.maxTarget = unlimited
	c.silentOrSettling = !c.Live
	switch {
	case !p.Policy.Selects(c.Cluster):
		c.exclude(whyNotSelected)
	case c.Disallowed != "":
		c.exclude(c.Disallowed)
	case !c.Joined && c.share == 0:
		c.exclude(whyNeverJoined)
	default:
		p.applyPreference(c)
		p.applyTaints(c)
	}
	if c.tier != tierExcluded {
		p.applyAdmission(c)
	}
	p.expireScaleDownLimit(c)
	if c.tier == tierExcluded {
		c.state.Spill = Spill{}
		return
	}
	p.applySilence(c)
	p.applySpill(c)
}

func (c *candidate) exclude(why string) {
	c.tier, c.maxTarget, c.limitReason = tierExcluded, 0, why
}

func (p *planner) applyPreference(c *candidate) {
	c.preference = p.Policy.preferenceOf(&c.Cluster)
	c.limit(c.maxReplicas, whyMaxReplicas)
	if c.weight == 0 {
		c.limit(c.minReplicas, whyNoWeight)
	}
	if p.Policy.spreadBy != "" {
		var labelled bool
		if c.group, labelled = c.Labels[p.Policy.spreadBy]; !labelled {
			c.tier = tierUnlabelled
		}
	}
}

func (p *planner) applyTaints(c *candidate) {
	for _, taint := range c.Taints {
		switch {
		case p.tolerates(taint):
		case taint.Effect == clusterv1.TaintEffectPreferNoSelect:
			c.tier = tierPreferNoSelect
		case taint.Effect == clusterv1.TaintEffectNoSelectIfNew:
			c.cordoned = true
		case taint.Key == v1alpha1.TaintDrain:
			c.exclude(whyDrained)
			return
		default:
			c.exclude("it has the taint " + taint.Key + ", which spec.placement doesn't tolerate")
			return
		}
	}
}

// tolerates reports whether the placement tolerates a taint now. It asks for a requeue when the toleration expires.
func (p *planner) tolerates(taint clusterv1.Taint) bool {
	for _, t := range p.Policy.tolerations {
		switch {
		case t.Effect != "" && t.Effect != taint.Effect, t.Key != "" && t.Key != taint.Key:
		case t.Operator != clusterv1beta1.TolerationOpExists && t.Value != taint.Value:
		// A taint with no timeAdded is new, and the hub is about to set the time.
		case t.TolerationSeconds == nil, taint.Effect == clusterv1.TaintEffectNoSelectIfNew, taint.TimeAdded.IsZero():
			return true
		case !p.hasPassed(taint.TimeAdded.Add(time.Duration(max(0, min(*t.TolerationSeconds, maxTolerationSeconds))) * time.Second)):
			return true
		}
	}
	return false
}

// applySilence fails a cluster over once it has been Silent for failover.afterSeconds.
func (p *planner) applySilence(c *candidate) {
	failover := p.Policy.failover
	switch {
	case c.Live:
		// Let a cluster settle after a failover, so that a flapping connection doesn't move replicas back and forth.
		c.silentOrSettling = c.observed.Replaced && !p.hasPassed(c.Since.Add(min(failover.after, maxSettling)))
	case failover.enabled && !p.Silence.Braked && (c.inUse || p.Policy.spreadBy != ""):
		if p.hasPassed(latest(c.Since, p.Silence.From).Add(failover.after)) {
			c.tier = tierFailedOver
		}
	}
}

// limitByShare keeps the share from rising on a cluster that is unsupported, Silent, settling or cordoned.
func (c *candidate) limitByShare() {
	if c.Unsupported != "" {
		c.limit(c.share, c.Unsupported)
	}
	switch {
	case !c.Live:
		c.limit(c.previousTarget, whySilent)
	case c.silentOrSettling:
		c.limit(c.previousTarget, whySettling)
	case c.cordoned:
		c.limit(c.share, whyCordoned)
	}
}
