package plan

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// entrant is one of Input.Clusters, with the hash that breaks its ties.
type entrant struct {
	rank uint64
	*Cluster
}

func byRank(a, b entrant) int {
	if a.rank != b.rank {
		return cmp.Compare(a.rank, b.rank)
	}
	return strings.Compare(a.Name, b.Name)
}

// everyone enters all the clusters.
func (p *planner) everyone() []entrant {
	seed, all := p.seed(), make([]entrant, len(p.Clusters))
	for i := range all {
		all[i] = entrant{hash(seed, p.Clusters[i].Name), &p.Clusters[i]}
	}
	return all
}

func (p *planner) seed() uint64 { return hash(hash(0, p.Namespace), p.Name) }

// likeness is all that tells apart two clusters with no share and no note, besides their ranks.
type likeness struct {
	preference
	tier           tier
	most           int64
	live, cordoned bool
	unsupported    bool
	group          string
}

// finalists holds the first few by rank of the clusters that are alike, and some more until the next trim.
type finalists struct {
	entrants []entrant
	cutoff   uint64
}

// shortlist enters only the clusters that can matter, so that three replicas cost little to place in a
// large fleet. Of clusters that are alike, replicas go to the first by rank, so all those beyond the count
// get none. It reports whether it left out any that the policy selects.
func (p *planner) shortlist() (entered []entrant, partial bool) {
	// The extra one stands for the rest even at a count of 0.
	places := int(p.Count) + 1
	if p.Policy.maxClusters < unlimited {
		places = max(places, p.Policy.maxClusters)
	}
	// Fit tells any two clusters apart, and Duplicated may use them all.
	all := p.Policy.NeedsFit() || p.Policy.duplicated() || places >= len(p.Clusters)
	trim := func(f *finalists) {
		if len(f.entrants) > places {
			slices.SortFunc(f.entrants, byRank)
			f.entrants, f.cutoff, partial = f.entrants[:places], f.entrants[places-1].rank, true
		}
	}
	seed, s, groups := p.seed(), &slot{}, map[likeness]*finalists{}
	var last likeness
	var group *finalists
	for i := range p.Clusters {
		c := &p.Clusters[i]
		_, has := p.Observed[c.Name]
		_, noted := p.State.Clusters[c.Name]
		if !has && !noted && !p.Policy.Selects(*c) {
			continue
		}
		e := entrant{hash(seed, c.Name), c}
		if has || noted || all {
			entered = append(entered, e)
			continue
		}
		s.Cluster, s.verdict = *c, verdict{}
		p.judge(s)
		if like := (likeness{s.preference, s.tier, s.most, s.Live, s.cordoned, s.Unsupported != "", s.group}); group == nil || like != last {
			if last, group = like, groups[like]; group == nil {
				group = &finalists{cutoff: math.MaxUint64}
				groups[like] = group
			}
		}
		if e.rank <= group.cutoff {
			if group.entrants = append(group.entrants, e); len(group.entrants) > 2*places {
				trim(group)
			}
		}
	}
	for _, group := range groups {
		trim(group)
		entered = append(entered, group.entrants...)
	}
	return entered, partial
}
