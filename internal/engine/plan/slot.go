package plan

import (
	"math"
	"slices"
)

// unlimited is more than any count, and small enough to add up over any fleet.
const unlimited = math.MaxInt32

// tier orders clusters by how gladly they are given replicas.
type tier int

const (
	tierFirst tier = iota
	// tierUnlabelled lacks the label of spreadBy.
	tierUnlabelled
	// tierReluctant has a PreferNoSelect taint.
	tierReluctant
	// tierFailed has been silent for too long. It keeps only what no other cluster can take.
	tierFailed
	// tierOut may run nothing.
	tierOut
	// tierSilent is where a scale-down puts every silent cluster.
	tierSilent
)

// slot is one cluster during planning.
type slot struct {
	Cluster
	current ObservedShare
	note    ClusterState
	verdict

	// used is true if the last plan had chosen the cluster for replicas.
	used bool

	// share is the current one, and before the last plan's target, both less what a scale-down takes.
	share, before int64
	// target is the share to end with, and next the one to order now.
	target, next int64

	stage    int
	revision string
}

// verdict is how a cluster was judged.
type verdict struct {
	preference
	tier tier
	// group is its value of the spreadBy label.
	group string
	// away is true while the cluster is silent, or only just back after its share was replaced.
	away     bool
	cordoned bool
	// most bounds the target, for the reason in why.
	most int64
	why  string
	// pinnedDespite is why its replicas would leave, if they weren't pinned.
	pinnedDespite string
}

// slotsOf orders the entrants by rank, which breaks every tie.
func slotsOf(in *Input, order []entrant) []*slot {
	slices.SortFunc(order, byRank)
	// A plan passes over the slots many times, so they lie in memory in that order.
	store, slots := make([]slot, len(order)), make([]*slot, len(order))
	for i := range order {
		s := &store[i]
		s.Cluster = *order[i].Cluster
		s.current, s.note = in.Observed[s.Name], in.State.Clusters[s.Name]
		s.share = int64(s.current.Replicas)
		s.before = s.share
		if s.note.Leaving {
			s.before = min(s.share, int64(s.note.Target))
		}
		s.used = s.before > 0 || s.note.Kept || in.Policy.pinned && s.note.Pinned > 0
		s.revision = s.current.Revision
		slots[i] = s
	}
	return slots
}

// hash is FNV-1a with a last stir, without which names that differ only at the end would keep their
// order for most seeds. Changing it would move replicas.
func hash(seed uint64, s string) uint64 {
	h := seed ^ 0xcbf29ce484222325
	for i := range len(s) {
		h = (h ^ uint64(s[i])) * 0x100000001b3
	}
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	return h ^ h>>31
}

// limit lowers most. The tightest limit is the one that explains the share.
func (s *slot) limit(most int64, why string) {
	if most < s.most {
		s.most, s.why = most, why
	}
}

// frozen reports whether a cluster keeps what it has and gets no more.
func (s *slot) frozen() bool {
	return s.tier < tierFailed && (s.away || s.cordoned || s.Unsupported != "")
}

// known reports whether the cluster's report describes the present. A report from before a silence
// doesn't, so a replaced share counts only once the cluster has answered the lifting of that mark.
func (s *slot) known() bool { return s.Live && s.current.Acknowledged && !s.current.Replaced }

func (s *slot) done() bool { return s.known() && s.current.Done }

func (s *slot) order() Assignment {
	return Assignment{Replicas: narrow(s.next), Revision: s.revision, Replaced: s.away && (s.next > s.target || s.current.Replaced)}
}

func sum(slots []*slot, of func(*slot) int64) int64 {
	var total int64
	for _, s := range slots {
		total += of(s)
	}
	return total
}

func where(slots []*slot, keep func(*slot) bool) []*slot {
	var kept []*slot
	for i, s := range slots {
		if keep(s) {
			kept = append(slices.Grow(kept, len(slots)-i), s)
		}
	}
	return kept
}

// narrow converts a number of replicas or clusters.
func narrow[N int | int64](n N) int32 {
	return int32(min(int64(n), math.MaxInt32))
}
