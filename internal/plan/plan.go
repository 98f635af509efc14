// Package plan divides a workload's replicas among clusters. It is pure: it first finds the target,
// then the part of the way there that is safe now.
package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/names"
)

// Cluster is what planning knows of a spoke.
type Cluster struct {
	Name   string
	Labels map[string]string
	// Joined is true once a heartbeat has ever arrived, and Live while they do.
	Joined, Live bool
}

// ClusterOf reads a RemoteCluster.
func ClusterOf(rc *v1alpha1.RemoteCluster) Cluster {
	c := Cluster{Name: rc.Name, Labels: rc.Labels}
	if ready := meta.FindStatusCondition(rc.Status.Conditions, v1alpha1.ConditionReady); ready != nil {
		c.Live = ready.Reason == v1alpha1.ReasonHeartbeat
		c.Joined = c.Live || ready.Reason == v1alpha1.ReasonSilent
	}
	return c
}

// Memo is what the planner must remember about a share across restarts.
type Memo struct {
	// Receiving marks a share that grew to replace replicas which are still held elsewhere.
	Receiving bool `json:"receiving,omitempty"`
}

// Share is a workload's part on one cluster.
type Share struct {
	Replicas int32
	Memo     Memo
}

// Current is a Share and what its cluster last said of it.
type Current struct {
	Share
	// Reported is true when the cluster has answered the latest order. Only then does Ready count.
	Reported bool
	Ready    int32
}

// Input is everything that a plan depends on.
type Input struct {
	// Namespace and Name break ties, so that equal workloads spread over equal clusters.
	Namespace, Name string
	Count           int32
	// Ordered is true for a StatefulSet, which drops its highest ordinals, ready or not.
	Ordered  bool
	Policy   Policy
	Clusters []Cluster
	Current  map[string]Current
}

// Result is the shares to order now.
type Result struct {
	// Shares has an entry for each cluster that should run replicas.
	Shares map[string]Share
	// Desired is how many replicas the fleet should run.
	Desired int64
	// Unplaced counts those with no cluster to go to, and Held those that stay beyond their
	// cluster's target until replacements are ready.
	Unplaced, Held int64
	// Message explains Unplaced and Held.
	Message string
}

// slot is one cluster during planning.
type slot struct {
	Cluster
	current  Current
	selected bool
	weight   int64
	// rank breaks ties.
	rank         string
	target, next int64
	receiving    bool
}

func (s *slot) share() int64 { return int64(s.current.Replicas) }

// known reports whether the cluster's ready count can be trusted.
func (s *slot) known() bool { return s.Live && s.current.Reported }

func (s *slot) ready() int64 {
	if !s.known() {
		return 0
	}
	return min(int64(s.current.Ready), s.share())
}

// Plan decides the shares.
func Plan(in Input) Result {
	slots := slotsOf(in)
	desired := setTargets(slots, in)
	res := Result{Shares: map[string]Share{}, Desired: desired}
	res.Unplaced = desired - sum(slots, func(s *slot) int64 { return s.target })

	step(slots, in, res.Unplaced)
	for _, s := range slots {
		res.Held += max(0, s.next-s.target)
		if s.next > 0 {
			res.Shares[s.Name] = Share{Replicas: int32(s.next), Memo: Memo{Receiving: s.receiving}} //nolint:gosec // At most the count, or the share.
		}
	}
	res.Message = explain(slots, res)
	return res
}

func slotsOf(in Input) []*slot {
	slots := make([]*slot, 0, len(in.Clusters))
	for _, c := range in.Clusters {
		slots = append(slots, &slot{
			Cluster:  c,
			current:  in.Current[c.Name],
			selected: in.Policy.Selects(c),
			weight:   in.Policy.weight(c),
			rank:     names.Hash(16, in.Namespace, in.Name, c.Name),
		})
	}
	slices.SortFunc(slots, func(a, b *slot) int { return cmp.Compare(a.rank, b.rank) })
	return slots
}

func sum(slots []*slot, of func(*slot) int64) int64 {
	var total int64
	for _, s := range slots {
		total += of(s)
	}
	return total
}

func where(slots []*slot, keep func(*slot) bool) []*slot {
	return slices.DeleteFunc(slices.Clone(slots), func(s *slot) bool { return !keep(s) })
}
