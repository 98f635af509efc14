package plan

import (
	"cmp"
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// A trial proves a revision that no cluster with a share can run, for example because it needs larger nodes.
// One extra replica starts on a cluster that can. The other replicas follow only once the revision is the last good one.

// applyTrial keeps a trial's cluster from getting any other replica, and decides whether the trial goes on.
func (p *planner) applyTrial(c *candidate) {
	if !c.state.Trial {
		return
	}
	// The cluster needn't be able to run the last good revision.
	mayStart := c.Live && !c.silentOrSettling && !c.cordoned && c.inFleet.Unsupported == "" && !p.Policy.paused && !p.newState.failed() && !p.revisionChanged
	c.onTrial = p.count > 0 && p.baseRevision() != p.Revision && !p.rolledBack() && c.maxTarget > 0 && p.refusal(c, p.Revision).Why == "" &&
		(c.share > 0 && c.revision == p.Revision || c.share == 0 && mayStart)
	if !c.onTrial && (c.share == 0 || c.revision == p.baseRevision()) {
		c.state.Trial = false
		return
	}
	c.limit(0, whyTrial)
	if c.share == 0 {
		c.revision, c.awaitsRollout = p.Revision, false
	}
}

// tryElsewhere handles a revision that has been through every stage without reaching a cluster.
func (r *rollout) tryElsewhere() error {
	if r.count > 0 && (len(r.deferred) > 0 || slices.ContainsFunc(r.candidates, func(c *candidate) bool { return c.awaitsRollout })) {
		r.needsAllClusters = true
		c, err := r.chooseTrialCluster()
		if c != nil {
			if limit := r.limitOfTrial(c); limit != nil {
				r.awaitQuota(limit)
				return nil
			}
			c.state.Trial, r.replan = true, true
			r.setStatus(v1alpha1.RolloutProgressing, "Waiting to try it on %s.", c.Name)
		}
		if err != nil || c != nil {
			return err
		}
	}
	if r.noClusterForRevision = len(r.deferred) > 0; r.noClusterForRevision {
		r.setStatus(v1alpha1.RolloutHalted, "No other cluster can try it. Apply a fix, or run kubectl flotilla rollout undo.")
	} else {
		r.setStatus(v1alpha1.RolloutComplete, "No live cluster has a share, so revision %s is untried.", r.Revision)
	}
	return nil
}

// chooseTrialCluster returns an empty cluster that could take replicas of the current revision, or nil. It prefers an early stage.
// A cluster that has spilled comes last, but counts: it was an earlier revision that didn't fit there.
func (r *rollout) chooseTrialCluster() (*candidate, error) {
	if r.Policy.pinned {
		// Pinned replicas wouldn't follow.
		return nil, nil
	}
	var open []*candidate
	for _, c := range r.candidates {
		if c.nextShare == 0 && c.observed.Replicas == 0 && r.admits(&candidate{Cluster: *c.inFleet, revision: r.Revision}) {
			c.stage = r.Policy.stageOf(&c.Cluster)
			open = append(open, c)
		}
	}
	slices.SortStableFunc(open, func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(a.state.Spill.Count, b.state.Spill.Count), a.stage-b.stage, int(a.tier-b.tier), r.comparePreferences(a, b))
	})
	for _, c := range open {
		if room, err := r.roomForCurrent(c); err != nil {
			return nil, err
		} else if room > 0 {
			return c, nil
		}
		r.wantsCapacity = true
	}
	return nil, nil
}
