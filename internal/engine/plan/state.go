package plan

import (
	"maps"
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// maxRequest is how much of a rebalance request is remembered.
const maxRequest = 128

// State is what one plan tells the next. It is stored as JSON, in one write that comes before the
// orders. A workload at rest has no notes. Losing it costs timers and the last good revision, and
// stops no ready pod.
type State struct {
	// Count is the one that the shares add up to. A lower one is a scale-down, which doesn't wait.
	Count int32 `json:"count,omitempty"`
	// Rebalance is the last request that was acted on.
	Rebalance string `json:"rebalance,omitempty"`
	// LastGoodRevision is the last revision that reached the whole fleet.
	LastGoodRevision string `json:"good,omitempty"`

	Progress
	// Approved names the stages of Revision that have been approved. The annotation holds only one.
	Approved []string `json:"approved,omitempty"`

	// Clusters are by cluster.
	Clusters map[string]ClusterState `json:"notes,omitempty"`
}

// Progress is how far a revision has come.
type Progress struct {
	Revision string `json:"revision,omitempty"`
	// Installed is when a first install started, until it is complete.
	Installed Timestamp `json:"installed,omitempty"`
	// Stage is the furthest in which a cluster has been given its turn, and Position its place in the list.
	Stage    string `json:"stage,omitempty"`
	Position int    `json:"position,omitempty"`
	// Failed is the cluster that missed the deadline, and Cause its problem then.
	Failed string `json:"failed,omitempty"`
	Cause  string `json:"cause,omitempty"`
	// Paused is remembered so that resuming can be told from running on.
	Paused bool `json:"paused,omitempty"`
}

// ClusterState is what is remembered of one cluster.
type ClusterState struct {
	// Leaving marks a share that stays above Target until its replacements are ready.
	Leaving bool  `json:"leaving,omitempty"`
	Target  int32 `json:"target,omitempty"`
	// Kept marks one of maxClusters that a scale-down has emptied.
	Kept bool `json:"kept,omitempty"`
	// Pinned is the highest share that a Pinned workload has had there. The data of that many replicas is still there.
	Pinned int32 `json:"pinned,omitempty"`

	Spill   Spill         `json:"spill,omitzero"`
	Rollout RolloutTimers `json:"turn,omitzero"`
}

// Spill tracks a cluster that has had no room.
type Spill struct {
	// Stuck is since when replicas have found no room.
	Stuck Timestamp `json:"stuck,omitempty"`
	// Tries counts the spills. From the first, the cluster is limited to Room.
	Tries int32 `json:"tries,omitempty"`
	Room  int32 `json:"room,omitempty"`
	// Retry is when it is offered one more replica. It is zero while that offer stands.
	Retry Timestamp `json:"retry,omitempty"`
}

func (s Spill) offered() bool { return s.Tries > 0 && s.Retry == 0 }

// RolloutTimers tracks a cluster's part in a rollout.
type RolloutTimers struct {
	// Updating is since when it has had its turn without being ready.
	Updating Timestamp `json:"updating,omitempty"`
	// Soaking is since when it has had Ready pods of the new revision.
	Soaking Timestamp `json:"soaking,omitempty"`
	Ready   int32     `json:"ready,omitempty"`
}

// Timestamp is a time in Unix milliseconds, or zero for none. Unlike a time.Time, it is short in JSON
// and comes back equal.
type Timestamp int64

func momentOf(t time.Time) Timestamp { return Timestamp(t.UnixMilli()) }

func (m Timestamp) plus(d time.Duration) time.Time { return time.UnixMilli(int64(m)).Add(d) }

// start sets m to now, unless it is running already.
func (m *Timestamp) start(now time.Time) {
	if *m == 0 {
		*m = momentOf(now)
	}
}

// Equal reports whether two memories say the same.
func (m State) Equal(o State) bool {
	return m.Count == o.Count && m.Rebalance == o.Rebalance && m.LastGoodRevision == o.LastGoodRevision && m.Progress == o.Progress &&
		slices.Equal(m.Approved, o.Approved) && maps.Equal(m.Clusters, o.Clusters)
}

// noteRequests takes in a request to rebalance.
func (p *planner) noteRequests() {
	if request := text.Line(p.Rebalance, maxRequest); request != "" && request != p.memory.Rebalance {
		// With no memory at all, as in a rebuilt hub, the request is an old one.
		p.rebalancing = p.memory.Revision != ""
		p.memory.Rebalance = request
	}
}

// remember finishes the memory, and says whether it must be stored.
func (p *planner) remember() (State, bool) {
	m := p.memory
	m.Clusters = nil
	var cutting bool
	for _, s := range p.slots {
		cutting = cutting || s.share < int64(s.current.Replicas)
		s.note.Leaving, s.note.Target = false, 0
		if s.share > s.target {
			s.note.Leaving, s.note.Target = true, narrow(s.target)
		}
		if s.note.Pinned = max(s.note.Pinned, narrow(s.target)); !p.Policy.pinned || s.why == whyNotSelected {
			s.note.Pinned = 0
		}
		if s.note != (ClusterState{}) {
			if m.Clusters == nil {
				m.Clusters = map[string]ClusterState{}
			}
			m.Clusters[s.Name] = s.note
		}
	}
	// A scale-down is remembered as done only once its orders are seen to be written.
	if !cutting || p.Count > m.Count {
		m.Count = p.Count
	}
	return m, !m.Equal(p.State)
}
