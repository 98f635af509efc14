package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/flotilla-fleet/flotilla/internal/engine/quota"
)

// Quota is what the namespace's FleetQuotas leave for one workload.
type Quota struct {
	Limits quota.Limits
	// Allowance is the most that the workload may be charged. It is never below what the workload is charged already,
	// so that lowering a quota stops no pod.
	Allowance quota.Charge
	// Price returns the price of a revision on a cluster, which is a guess if the hub no longer has the revision.
	// KnownPrice is then the least that the price can be.
	Price, KnownPrice func(cluster, revision string) quota.Price
}

// passedBy returns the first limit that a change of the charge would take past the allowance, or nil.
func (q *Quota) passedBy(before, after quota.Charge) *quota.Limit {
	for i := range q.Limits {
		if after[i] > before[i] && after[i] > q.Allowance[i] {
			return &q.Limits[i]
		}
	}
	return nil
}

// Holding splits one cluster's share for a quota.
type Holding struct {
	Cluster, Revision string
	// Held are the replicas that make up the workload's count. Surplus are those that only wait for their replacements.
	Held, Surplus int64
	// replaced marks the surplus of a failover, which costs nothing.
	replaced bool
}

// Holdings splits the shares that a State was stored for. The result is sorted by cluster.
func Holdings(shares map[string]Assignment, state State) []Holding {
	var holdings []Holding
	for _, cluster := range slices.Sorted(maps.Keys(shares)) {
		if share := shares[cluster]; share.Replicas > 0 {
			held := int64(state.Clusters[cluster].targetFor(share.Replicas))
			holdings = append(holdings, Holding{cluster, share.Revision, held, int64(share.Replicas) - held, share.Replaced})
		}
	}
	return holdUnreplaced(holdings, state.admitted())
}

// holdUnreplaced counts surplus replicas as held, until that many are. A replica that has nowhere to go is no surplus.
func holdUnreplaced(holdings []Holding, admitted int64) []Holding {
	for _, h := range holdings {
		admitted -= h.Held
	}
	for i := range holdings {
		h := &holdings[i]
		staying := max(0, min(admitted, h.Surplus))
		h.Held, h.Surplus, admitted = h.Held+staying, h.Surplus-staying, admitted-staying
		if h.replaced {
			h.Surplus = 0
		}
	}
	return holdings
}

// admitted is the most replicas that the workload had within its quotas. Before it had a quota, that was its count.
func (s *State) admitted() int64 { return int64(cmp.Or(s.Admitted, s.Count)) }

// countAdmitted returns how many replicas the workload has already, surplus aside. No quota takes those away.
func (p *planner) countAdmitted() int64 {
	shares := sum(p.candidates, func(c *candidate) int64 { return c.share })
	admitted := min(shares, max(p.State.admitted(), sum(p.candidates, func(c *candidate) int64 { return c.previousTarget })))
	if p.Policy.duplicated() {
		return admitted
	}
	return min(admitted, p.count)
}

func (p *planner) placed() int64 {
	return sum(p.candidates, func(c *candidate) int64 { return c.target })
}

// holdings splits the shares that rise to the targets and haven't yet fallen. Every replica without a target counts as surplus.
func (p *planner) holdings() (holdings []Holding) {
	for _, c := range p.candidates {
		if share := max(c.share, c.target, c.nextShare); share > 0 {
			holdings = append(holdings, Holding{c.Name, c.revision, c.target, share - c.target, c.silentOrSettling})
		}
	}
	slices.SortFunc(holdings, func(a, b Holding) int { return cmp.Compare(a.Cluster, b.Cluster) })
	return holdings
}

func (p *planner) bill(holdings []Holding, priceOf func(cluster, revision string) quota.Price) quota.Bill {
	bill := p.Quota.Limits.NewBill()
	for _, h := range holdUnreplaced(holdings, p.admitted) {
		bill.Add(priceOf(h.Cluster, h.Revision), h.Held, h.Surplus)
	}
	return bill
}

// passedLimit returns a limit that the targets would pass, or nil.
func (p *planner) passedLimit() *quota.Limit {
	price := p.Quota.Price
	charge := p.bill(p.holdings(), price).Held
	if p.placed() < p.admitted && !p.Policy.duplicated() {
		// Some surplus replicas will stay, and they may be the most expensive ones.
		for i := range charge {
			holdings := p.holdings()
			slices.SortStableFunc(holdings, func(a, b Holding) int {
				return cmp.Compare(price(b.Cluster, b.Revision).PerReplica[i], price(a.Cluster, a.Revision).PerReplica[i])
			})
			charge[i] = p.bill(holdings, price).Held[i]
		}
	}
	return p.Quota.passedBy(p.Quota.Allowance, charge)
}
