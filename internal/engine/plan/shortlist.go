package plan

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// rankedCluster is one of Input.Clusters with its rank: a hash of the workload's and the cluster's names, which breaks ties.
type rankedCluster struct {
	rank uint64
	*Cluster
}

func byRank(a, b rankedCluster) int {
	if a.rank != b.rank {
		return cmp.Compare(a.rank, b.rank)
	}
	return strings.Compare(a.Name, b.Name)
}

// allClusters ranks every cluster.
func (p *planner) allClusters() []rankedCluster {
	seed, all := p.seed(), make([]rankedCluster, len(p.Clusters))
	for i := range all {
		all[i] = rankedCluster{hash(seed, p.Clusters[i].Name), &p.Clusters[i]}
	}
	return all
}

func (p *planner) seed() uint64 { return hash(hash(0, p.Namespace), p.Name) }

// equivalenceClass is everything but the rank that can distinguish two clusters with no share and no stored state.
type equivalenceClass struct {
	preference
	tier           tier
	maxTarget      int64
	live, cordoned bool
	// unsupported is about the revision that the cluster would start on, and refusesCurrent about the current revision.
	unsupported, refusesCurrent bool
	revision, group             string
}

// topRanked collects the best-ranked clusters of one equivalence class. It may hold more than needed until the next trim.
type topRanked struct {
	clusters []rankedCluster
	// cutoff is the worst rank that can still make the shortlist.
	cutoff uint64
}

// classifier sorts clusters with no share and no stored state into their equivalence classes.
type classifier struct {
	*planner
	groups  map[equivalenceClass]*topRanked
	scratch candidate
	// uniform is true if neither the policy nor a revision tells clusters apart. All healthy
	// clusters without taints are then in the group plain, which saves classifying each.
	uniform bool
	plain   *topRanked
}

func (p *planner) newClassifier() *classifier {
	uniform := len(p.Policy.matchers) == 0 && p.Policy.spreadBy == "" && len(p.Policy.stages) == 1 &&
		len(p.refusals(p.Revision)) == 0 && len(p.refusals(p.baseRevision())) == 0
	return &classifier{planner: p, groups: map[equivalenceClass]*topRanked{}, uniform: uniform}
}

func (k *classifier) groupOf(cluster *Cluster) *topRanked {
	plain := k.uniform && cluster.Joined && cluster.Live && len(cluster.Taints) == 0 && cluster.Disallowed == "" && cluster.Unsupported == ""
	if plain && k.plain != nil {
		return k.plain
	}
	c := &k.scratch
	c.Cluster, c.classification = *cluster, classification{}
	c.revision = k.revisionFor(c)
	k.classify(c)
	class := equivalenceClass{c.preference, c.tier, c.maxTarget, c.Live, c.cordoned, c.Unsupported != "", k.refusal(c, k.Revision).Why != "", c.revision, c.group}
	group := k.groups[class]
	if group == nil {
		group = &topRanked{cutoff: math.MaxUint64}
		k.groups[class] = group
	}
	if plain {
		k.plain = group
	}
	return group
}

// shortlist returns only the clusters that can get replicas, so that a small workload is cheap to plan in a large fleet.
// For example, 3 replicas go to at most the 3 best-ranked of 1,000 equivalent clusters.
// partial is true if a cluster that the policy selects was left out.
func (p *planner) shortlist() (shortlisted []rankedCluster, partial bool) {
	// Keep one cluster more than the count, so that each class is represented even at a count of 0.
	places := int(p.Count) + 1
	if p.Policy.maxClusters < unlimited {
		places = max(places, p.Policy.maxClusters)
	}
	// No two clusters are equivalent in free capacity, and Duplicated may use every cluster.
	all := p.Policy.NeedsFit() || p.Policy.duplicated() || places >= len(p.Clusters)
	trim := func(f *topRanked) {
		if len(f.clusters) > places {
			slices.SortFunc(f.clusters, byRank)
			f.clusters, f.cutoff, partial = f.clusters[:places], f.clusters[places-1].rank, true
		}
	}
	seed, classes := p.seed(), p.newClassifier()
	shortlisted = make([]rankedCluster, 0, min(len(p.Clusters), len(p.Observed)+places))
	for i := range p.Clusters {
		cluster := &p.Clusters[i]
		selected := p.Policy.Selects(*cluster)
		listed := all && selected || p.knows(cluster.Name)
		if !listed && !selected {
			continue
		}
		e := rankedCluster{hash(seed, cluster.Name), cluster}
		if listed {
			shortlisted = append(shortlisted, e)
			continue
		}
		if group := classes.groupOf(cluster); e.rank <= group.cutoff {
			if group.clusters = append(group.clusters, e); len(group.clusters) > 2*places {
				trim(group)
			}
		}
	}
	for _, group := range classes.groups {
		trim(group)
		shortlisted = append(shortlisted, group.clusters...)
	}
	return shortlisted, partial
}

// knows reports whether the workload has a share on a cluster, or stored state about it.
func (p *planner) knows(cluster string) bool {
	if _, hasShare := p.Observed[cluster]; hasShare {
		return true
	}
	_, hasState := p.State.Clusters[cluster]
	return hasState
}
