package plan

import (
	"math"
	"slices"

	"github.com/flotilla-fleet/flotilla/internal/engine/quota"
)

// unlimited is more than any count, and small enough that a sum over any fleet doesn't overflow.
const unlimited = math.MaxInt32

// tier is a cluster's priority for replicas. A tier gets replicas only when all earlier tiers are full.
type tier int

const (
	tierPreferred tier = iota
	// tierUnlabelled lacks the label of spreadBy.
	tierUnlabelled
	// tierPreferNoSelect has a PreferNoSelect taint.
	tierPreferNoSelect
	// tierFailedOver has been Silent for longer than failover allows. It keeps only the replicas that no other cluster can take.
	tierFailedOver
	// tierExcluded may run nothing.
	tierExcluded
	// tierSilent is used only by a scale-down. Silent clusters come last there, so they lose their replicas first.
	tierSilent
)

// candidate is one cluster with its working data for this plan.
type candidate struct {
	// Cluster is a copy of inFleet. Its Unsupported also covers the revision that the cluster runs.
	Cluster
	inFleet  *Cluster
	observed ObservedShare
	state    ClusterState
	classification

	// inUse is true if the previous plan chose the cluster for replicas.
	inUse bool

	// share is the cluster's current share, and previousTarget is its target in the previous plan. A scale-down lowers both.
	share, previousTarget int64
	// target is the share that the cluster should end with. nextShare is the share to assign now.
	target, nextShare int64
	// quotaLimit, unless nil, is the limit that one more replica on the cluster would pass.
	quotaLimit *quota.Limit

	// stage is the index of the cluster's rollout stage, and revision is the revision to assign.
	stage    int
	revision string
	// roomForUpdate is how many pods of the current revision fit in place of the cluster's pods.
	roomForUpdate int64
	// member is true if the cluster takes part in the rollout. deferredFor is why it has a share and can't.
	member      bool
	deferredFor string
	// onTrial is true while the cluster must run a trial's one replica.
	onTrial bool
	// relapsing is true if the cluster fails now, after it has been ready on the current revision.
	relapsing bool
}

// classification is the result of planner.classify, and of the limits that later steps add.
type classification struct {
	preference
	tier tier
	// group is the cluster's value of the spreadBy label.
	group string
	// silentOrSettling is true while the cluster is Silent, and for a short time after it returns from a failover.
	silentOrSettling bool
	cordoned         bool
	// maxTarget is the upper limit of the target, and limitReason says what set it.
	maxTarget   int64
	limitReason string
	// pinnedDespite is why the cluster's replicas would move away, if they weren't pinned.
	pinnedDespite string
	// awaitsRollout is true for an empty cluster that can run the current revision, but not the last good one.
	awaitsRollout bool
}

// candidatesOf returns a candidate for each cluster, sorted by rank.
func (p *planner) candidatesOf(ranked []rankedCluster) []*candidate {
	slices.SortFunc(ranked, byRank)
	// A plan loops over the candidates many times, so keep them contiguous and in that order.
	store, candidates := make([]candidate, len(ranked)), make([]*candidate, len(ranked))
	for i := range ranked {
		c := &store[i]
		c.Cluster, c.inFleet = *ranked[i].Cluster, ranked[i].Cluster
		c.observed, c.state = p.Observed[c.Name], p.State.Clusters[c.Name]
		p.resetTimers(c)
		c.share, c.previousTarget = int64(c.observed.Replicas), int64(c.state.targetFor(c.observed.Replicas))
		c.inUse = c.previousTarget > 0 || c.state.KeepsPlace || p.Policy.pinned && c.state.PinnedReplicas > 0
		c.revision = p.revisionFor(c)
		candidates[i] = c
	}
	return candidates
}

// hash is FNV-1a with a final mixing step. Without that step, names that differ only at the end would sort
// the same way for most seeds. Any change to this function moves replicas.
func hash(seed uint64, s string) uint64 {
	h := seed ^ 0xcbf29ce484222325
	for i := range len(s) {
		h = (h ^ uint64(s[i])) * 0x100000001b3
	}
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	return h ^ h>>31
}

// limit lowers maxTarget. The tightest limit becomes the reason that users see.
func (c *candidate) limit(maxTarget int64, why string) {
	if maxTarget < c.maxTarget {
		c.maxTarget, c.limitReason = maxTarget, why
	}
}

// frozen reports whether a cluster keeps its share and can get no more: it is Silent, settling, cordoned or unsupported.
func (c *candidate) frozen() bool {
	return c.tier < tierFailedOver && (c.silentOrSettling || c.cordoned || c.Unsupported != "")
}

// hasFreshReport reports whether the cluster's report is up to date. A report from before a failover isn't, so it
// counts only after the hub has cleared Replaced and the cluster has acknowledged that.
func (c *candidate) hasFreshReport() bool {
	return c.Live && c.observed.Acknowledged && !c.observed.Replaced
}

func (c *candidate) done() bool { return c.hasFreshReport() && c.observed.Done }

func (c *candidate) assignment() Assignment {
	return Assignment{Replicas: toInt32(c.nextShare), Revision: c.revision, Replaced: c.silentOrSettling && (c.nextShare > c.target || c.observed.Replaced)}
}

func sum(candidates []*candidate, of func(*candidate) int64) int64 {
	var total int64
	for _, c := range candidates {
		total += of(c)
	}
	return total
}

func filter(candidates []*candidate, keep func(*candidate) bool) []*candidate {
	var kept []*candidate
	for i, c := range candidates {
		if keep(c) {
			kept = append(slices.Grow(kept, len(candidates)-i), c)
		}
	}
	return kept
}

// toInt32 converts a number of replicas or clusters, without overflow.
func toInt32[N int | int64](n N) int32 {
	return int32(min(int64(n), math.MaxInt32))
}
