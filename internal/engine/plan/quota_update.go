package plan

import (
	"cmp"

	"github.com/flotilla-fleet/flotilla/internal/engine/quota"
)

// limitOfUpdate returns the limit that keeps a revision from these clusters, or nil. Old and new pods
// run side by side in an update, so each cluster is charged for the larger of the two.
func (p *planner) limitOfUpdate(candidates []*candidate, revision string) *quota.Limit {
	if p.Quota == nil {
		return nil
	}
	updated := map[string]bool{}
	for _, c := range candidates {
		if c.revision != revision {
			updated[c.Name] = true
		}
	}
	if len(updated) == 0 {
		return nil
	}
	after := p.bill(p.holdings(), func(cluster, running string) quota.Price {
		price := p.Quota.Price(cluster, running)
		if updated[cluster] {
			return price.Max(p.Quota.Price(cluster, revision))
		}
		return price
	})
	limit := p.Quota.passedBy(p.bill(p.holdings(), p.Quota.KnownPrice).Total(), after.Total())
	p.wantsQuota = p.wantsQuota || limit != nil
	return limit
}

// costsMore reports whether a revision would raise a cluster's charge.
func (p *planner) costsMore(c *candidate, revision string) bool {
	return p.Quota.Price(c.Name, revision).Exceeds(p.Quota.KnownPrice(c.Name, c.revision))
}

// trackLargerRevision remembers a revision that a smaller one replaces on a cluster, until its pods have gone.
func (p *planner) trackLargerRevision(c *candidate) {
	larger, old := &c.state.LargerRevision, c.observed.Revision
	switch {
	case p.Quota == nil || c.nextShare == 0 || c.share == 0:
		*larger = ""
	case old != c.revision:
		if p.Quota.KnownPrice(c.Name, old).Exceeds(p.Quota.Price(c.Name, cmp.Or(*larger, c.revision))) {
			*larger = old
		}
	case c.hasFreshReport() && c.observed.OldPods == 0 && c.observed.Updated > 0:
		*larger = ""
	}
}

// limitOfTrial returns the limit that a trial's replica on a cluster would pass, or nil.
func (p *planner) limitOfTrial(c *candidate) *quota.Limit {
	if p.Quota == nil {
		return nil
	}
	bill := p.bill(p.holdings(), p.Quota.Price)
	before := bill.Total()
	bill.Add(p.Quota.Price(c.Name, p.Revision), 0, 1)
	return p.Quota.passedBy(before, bill.Total())
}
