package plan

import (
	"maps"
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// maxRequest is how much of a rebalance request's text is stored.
const maxRequest = 128

// State is what one plan passes to the next. It is stored as JSON, in one write before the Bundles are written.
// Losing it resets the timers and forgets the last good revision, but stops no ready pod.
type State struct {
	// Count is the count that the shares were last planned for. A lower Input.Count is a scale-down,
	// which lowers shares without waiting for replacements.
	Count int32 `json:"count,omitempty"`
	// Rebalance is the last rebalance request that was acted on.
	Rebalance string `json:"rebalance,omitempty"`
	// LastGoodRevision is the last revision that reached the whole fleet.
	LastGoodRevision string `json:"good,omitempty"`

	Progress
	// Approved lists the stages of Revision that have been approved. The annotation names only the latest.
	Approved []string `json:"approved,omitempty"`

	// Clusters is keyed by cluster name. It has entries only for clusters that have something to store.
	Clusters map[string]ClusterState `json:"notes,omitempty"`
}

// Progress is how far the rollout of a revision has come.
type Progress struct {
	Revision string `json:"revision,omitempty"`
	// InstallStarted is when the workload's first rollout started. It is cleared when that rollout is complete.
	InstallStarted Timestamp `json:"installed,omitempty"`
	// Stage is the furthest stage in which a cluster has started updating. StageIndex is its index in the list of stages.
	Stage      string `json:"stage,omitempty"`
	StageIndex int    `json:"position,omitempty"`
	// FailedCluster is the cluster that missed the progress deadline. FailureCause is the problem that it had then.
	FailedCluster string `json:"failed,omitempty"`
	FailureCause  string `json:"cause,omitempty"`
	// Paused is stored so that the next plan can detect a resume.
	Paused bool `json:"paused,omitempty"`
}

// ClusterState is what is stored about one cluster.
type ClusterState struct {
	// Leaving marks a share that stays above Target until its replacements are ready.
	Leaving bool  `json:"leaving,omitempty"`
	Target  int32 `json:"target,omitempty"`
	// KeepsPlace marks a cluster that a scale-down has emptied. It keeps its place among the maxClusters that are chosen.
	KeepsPlace bool `json:"kept,omitempty"`
	// PinnedReplicas is the highest target that a Pinned workload has had on the cluster.
	// The cluster still has the data of that many replicas.
	PinnedReplicas int32 `json:"pinned,omitempty"`

	Spill   Spill         `json:"spill,omitzero"`
	Rollout RolloutTimers `json:"turn,omitzero"`
}

// Spill tracks a cluster that couldn't schedule its whole share. To spill is to move the unschedulable replicas to other clusters.
type Spill struct {
	// UnschedulableSince is when the cluster began to report unschedulable replicas.
	UnschedulableSince Timestamp `json:"stuck,omitempty"`
	// Count is how often replicas have spilled. After the first spill, the cluster's target is at most Limit.
	Count int32 `json:"tries,omitempty"`
	Limit int32 `json:"room,omitempty"`
	// RetryAt is when the cluster is next offered one replica above Limit. It is zero during that retry.
	RetryAt Timestamp `json:"retry,omitempty"`
}

func (s Spill) retrying() bool { return s.Count > 0 && s.RetryAt == 0 }

// RolloutTimers tracks a cluster's part in a rollout.
type RolloutTimers struct {
	// UpdatingSince is when the cluster was given the new revision, or last stopped being ready on it. It is zero while the cluster is ready.
	UpdatingSince Timestamp `json:"updating,omitempty"`
	// SoakingSince is when the cluster became ready on the new revision. Ready is its share when it was last ready.
	SoakingSince Timestamp `json:"soaking,omitempty"`
	Ready        int32     `json:"ready,omitempty"`
}

// Timestamp is a time in Unix milliseconds, or zero for none. Unlike a time.Time, it is short in JSON
// and equal after a round trip.
type Timestamp int64

func timestampOf(t time.Time) Timestamp { return Timestamp(t.UnixMilli()) }

func (t Timestamp) add(d time.Duration) time.Time { return time.UnixMilli(int64(t)).Add(d) }

// start sets t to now, unless t is set already.
func (t *Timestamp) start(now time.Time) {
	if *t == 0 {
		*t = timestampOf(now)
	}
}

// Equal reports whether two States are the same.
func (s State) Equal(o State) bool {
	return s.Count == o.Count && s.Rebalance == o.Rebalance && s.LastGoodRevision == o.LastGoodRevision && s.Progress == o.Progress &&
		slices.Equal(s.Approved, o.Approved) && maps.Equal(s.Clusters, o.Clusters)
}

// acceptRebalanceRequest starts a rebalance if the workload's annotation has a new value.
func (p *planner) acceptRebalanceRequest() {
	if request := text.Line(p.Rebalance, maxRequest); request != "" && request != p.newState.Rebalance {
		// With no stored state, as in a rebuilt hub, the annotation is left over from an old request.
		p.rebalancing = p.newState.Revision != ""
		p.newState.Rebalance = request
	}
}

// finishState returns the state for the next plan, and whether it differs from the stored state.
func (p *planner) finishState() (State, bool) {
	state := p.newState
	state.Clusters = nil
	var scalingDown bool
	for _, c := range p.candidates {
		scalingDown = scalingDown || c.share < int64(c.observed.Replicas)
		c.state.Leaving, c.state.Target = false, 0
		if c.share > c.target {
			c.state.Leaving, c.state.Target = true, toInt32(c.target)
		}
		if c.state.PinnedReplicas = max(c.state.PinnedReplicas, toInt32(c.target)); !p.Policy.pinned || c.limitReason == whyNotSelected {
			c.state.PinnedReplicas = 0
		}
		if c.state != (ClusterState{}) {
			if state.Clusters == nil {
				state.Clusters = map[string]ClusterState{}
			}
			state.Clusters[c.Name] = c.state
		}
	}
	// Store a lower count only once the Bundles show the lower shares. After a crash in between,
	// the next plan must still see a scale-down.
	if !scalingDown || p.Count > state.Count {
		state.Count = p.Count
	}
	return state, !state.Equal(p.State)
}
