package plan

import (
	"cmp"
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// setTargets gives each slot the share that it should end with, and returns the desired total.
func (p *planner) setTargets() (int64, error) {
	p.shrink()
	for _, s := range p.slots {
		s.limitByShare()
		p.pin(s)
	}
	if p.Policy.duplicated() {
		return p.duplicate(), nil
	}

	settled := p.staysPut()
	kept := func(s *slot) int64 {
		if s.tier < tierFailed && (settled || s.away) {
			return min(s.before, s.most)
		}
		return 0
	}
	inUse := sum(p.slots, func(s *slot) int64 { return min(1, kept(s)) })
	if p.Policy.NeedsFit() && (sum(p.slots, kept) < p.count || inUse > int64(p.Policy.maxClusters)) {
		if err := p.limitByFit(); err != nil {
			return 0, err
		}
	}
	p.choose(p.Policy.maxClusters, whyMaxClusters)

	extra := p.count
	for _, s := range p.slots {
		s.target = kept(s)
		extra -= s.target
	}
	d := divider{planner: p, tier: func(s *slot) tier { return s.tier }, weight: func(s *slot) int64 { return s.weight }}
	extra = p.returnToData(d, extra)
	// More replicas on a revision that is failing would be lost, and would hold up their move.
	d.most = func(s *slot) int64 {
		if s.tier == tierFailed {
			return 0
		}
		if p.failing(s) {
			return min(s.most, s.before)
		}
		return s.most
	}
	extra = d.add(p.slots, extra)
	p.wantsRoom = extra > 0 && p.Policy.NeedsFit()
	d.most = func(s *slot) int64 { return s.most }
	d.add(p.slots, extra)

	for _, s := range p.slots {
		s.note.Kept = p.crowded() && !p.Policy.manual && s.used && s.target == 0 && (s.most > 0 || s.frozen())
	}
	return p.count, nil
}

// staysPut reports whether replicas stay on any cluster that may keep them.
func (p *planner) staysPut() bool {
	if p.rebalancing && !p.Policy.pinned {
		return false
	}
	// What a scale-down takes from a frozen cluster mustn't pass for an uneven spread, or for a free
	// place among maxClusters: other shares would rise.
	return p.Policy.manual || p.Policy.pinned || slices.ContainsFunc(p.slots, func(s *slot) bool {
		return s.frozen() && (p.Policy.spreadBy != "" && s.away || p.crowded() && s.used && s.most == 0)
	})
}

// crowded reports whether maxClusters may leave a cluster out.
func (p *planner) crowded() bool { return p.Policy.maxClusters < len(p.Clusters) }

// shrink lowers the last targets until they add up to no more than the count. After a scale-down the
// shares follow at once. Any other excess, as when memory was lost during a move, leaves like a move.
func (p *planner) shrink() {
	scaled := p.Count < p.State.Count
	lower := func(s *slot, to int64) {
		if scaled {
			s.share -= s.before - to
		}
		s.share, s.before = min(s.share, p.count), to
	}
	if p.Policy.duplicated() || sum(p.slots, func(s *slot) int64 { return s.before }) <= p.count {
		for _, s := range p.slots {
			lower(s, min(s.before, p.count))
		}
		return
	}

	d := divider{planner: p, most: func(s *slot) int64 { return s.before }, weight: func(s *slot) int64 { return s.weight }}
	if p.Policy.strategy == v1alpha1.StrategyCapacity {
		d.weight = d.most
	}
	d.tier = func(s *slot) tier {
		if !s.Live {
			return tierSilent
		}
		return s.tier
	}
	d.add(p.slots, p.count)
	for _, s := range p.slots {
		lower(s, s.target)
		s.target = 0
	}
}

func (p *planner) limitByFit() error {
	for _, s := range p.slots {
		if s.most == 0 || s.away {
			continue
		}
		more, err := p.Capacity.Fit(s.Name, p.revisionFor(s))
		if err != nil {
			return err
		}
		fit := s.share + more
		if !s.Autoscaled {
			s.limit(fit, whyFull)
		}
		if p.Policy.strategy == v1alpha1.StrategyCapacity {
			s.weight = fit
		}
	}
	return nil
}

func (p *planner) duplicate() int64 {
	limit, why := p.Policy.maxClusters, whyMaxClusters
	if used := len(where(p.slots, func(s *slot) bool { return s.used })); p.Policy.manual && !p.rebalancing && 0 < used && used < limit {
		limit, why = used, whyManual
	}
	p.choose(limit, why)

	var desired int64
	for _, s := range p.slots {
		s.target, s.note.Kept = min(p.count, s.most), false
		if s.why == whySilent && !s.cordoned && (s.target > 0 || limit == unlimited) {
			// It is owed its copy.
			desired += min(p.count, s.maxReplicas)
		} else {
			desired += s.target
		}
	}
	return cmp.Or(desired, p.count)
}
