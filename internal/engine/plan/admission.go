package plan

import "cmp"

// Admission tells the planner which clusters can't run a revision.
type Admission interface {
	// Refusals has an entry for each such cluster, by name. The planner asks many times, and doesn't change the map.
	Refusals(revision string) map[string]Refusal
}

// Refusal is why a cluster can't run a revision. It is zero if the cluster can.
type Refusal struct {
	// Why is a clause such as "the pod goes beyond Pod Security baseline".
	Why string
	// Forbids is true if replicas that already run the revision must leave the cluster. Otherwise they stay, and no more are added.
	Forbids bool
	// ByPlacement is true if spec.placement itself rules the cluster out. Even under Duplicated, replicas of an earlier revision then leave.
	ByPlacement bool
	// Temporary is true if the cause is likely to pass. Replicas of an earlier revision then wait for their update, and aren't replaced elsewhere.
	Temporary bool
}

func (p *planner) refusals(revision string) map[string]Refusal {
	if p.Admission == nil {
		return nil
	}
	return p.Admission.Refusals(revision)
}

func (p *planner) refusal(c *candidate, revision string) Refusal { return p.refusals(revision)[c.Name] }

// applyAdmission judges a cluster by the revision that it runs, or would start. So a revision that
// the rollout hasn't brought to a cluster moves no replica, whatever that revision needs.
func (p *planner) applyAdmission(c *candidate) {
	own, current := p.refusal(c, c.revision), p.refusal(c, p.Revision)
	outdated := c.revision != p.Revision
	switch {
	case p.awaitsNodes(c, own):
		c.Unsupported = cmp.Or(c.Unsupported, own.Why)
	case outdated && c.share == 0 && own.Why != "" && current.Why == "":
		c.awaitsRollout = true
		c.Unsupported = cmp.Or(c.Unsupported, "it waits for the rollout, since it can't run the last good revision: "+own.Why)
	case outdated && current.Temporary && !own.Forbids && p.currentIsBase():
		c.Unsupported = cmp.Or(c.Unsupported, current.Why)
	case outdated && current.Why != "" && p.currentIsBase() && (!p.Policy.duplicated() || current.ByPlacement):
		// No rollout can update these replicas, so others replace them.
		c.exclude(current.Why)
	case p.rolledBack() && p.refusal(c, p.newState.LastGoodRevision).Forbids && c.Live && !p.Policy.duplicated():
		c.exclude(p.refusal(c, p.newState.LastGoodRevision).Why)
	case own.Forbids && (!outdated || current.Why != "" || p.Policy.paused || p.newState.failed()):
		c.exclude(own.Why)
	default:
		// Replicas of a forbidden revision stay only for a rollout that is under way and will replace them.
		c.Unsupported = cmp.Or(c.Unsupported, own.Why)
	}
}

// awaitsNodes reports whether a share that has been ready stays for now, although its matching nodes are gone.
// Nodes get replaced, and a label can vanish for a moment while the pods run on.
func (p *planner) awaitsNodes(c *candidate, own Refusal) bool {
	if !own.ByPlacement || c.share == 0 || c.observed.ProvenRevision == "" {
		c.state.NoNodesSince = 0
		return false
	}
	c.state.NoNodesSince.start(p.Now)
	return !p.hasPassed(c.state.NoNodesSince.add(p.Policy.spill.after))
}

// currentIsBase reports whether the placement follows the needs of the current revision. It does once
// that revision is the last good one, or if there is no last good revision, and never during a pause.
func (p *planner) currentIsBase() bool {
	return p.baseRevision() == p.Revision && !p.Policy.paused
}

// baseRevision is the revision that new shares normally start on.
func (p *planner) baseRevision() string { return cmp.Or(p.newState.LastGoodRevision, p.Revision) }

// measureRoomForUpdate finds how many pods of the current revision fit on a cluster that runs another revision.
// The pods that they replace count as free capacity.
func (p *planner) measureRoomForUpdate(c *candidate) (err error) {
	c.roomForUpdate = unlimited
	if !p.Policy.NeedsFit() || c.share == 0 || c.revision == p.Revision || c.Autoscaled || !c.Live || p.refusal(c, p.Revision).Why != "" {
		return nil
	}
	room, err := p.Capacity.FitAfterUpdate(c.Name, p.Revision)
	if err != nil {
		return err
	}
	// Where the present pods fail, some pods of the current revision are better than none.
	if room == 0 || !c.observed.Failing {
		c.roomForUpdate = room
	}
	if p.currentIsBase() {
		c.limit(c.roomForUpdate, whyNoRoomForUpdate)
	}
	return nil
}

// whyDeferred says why the rollout can't give the current revision to a cluster's next share, or returns "" if it can.
func (p *planner) whyDeferred(c *candidate) (string, error) {
	if c.revision == p.Revision {
		return "", nil
	}
	if why := p.refusal(c, p.Revision).Why; why != "" {
		return why, nil
	}
	room := c.roomForUpdate
	if c.share == 0 {
		var err error
		if room, err = p.roomForCurrent(c); err != nil {
			return "", err
		}
	}
	if c.nextShare > room {
		p.wantsCapacity = true
		return whyNoRoomForUpdate, nil
	}
	return "", nil
}

// roomForCurrent returns how many pods of the current revision the strategy lets an empty cluster take.
func (p *planner) roomForCurrent(c *candidate) (int64, error) {
	if !p.Policy.NeedsFit() || c.Autoscaled {
		return unlimited, nil
	}
	return p.Capacity.Fit(c.Name, p.Revision)
}
