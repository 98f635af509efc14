package plan

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// maxRequest is how much of a rebalance request's text is stored.
const maxRequest = 128

// State is what one plan passes to the next. It is stored as JSON, in one write before the Bundles are written.
// Losing it resets the timers, but stops no ready pod and speeds up no rollout.
type State struct {
	// Count is the count that the shares were last planned for. A lower Input.Count is a scale-down,
	// which lowers shares without waiting for replacements.
	Count int32 `json:"count,omitempty"`
	// Admitted is how many replicas the workload has within its quotas, surplus aside. It is 0 without a quota.
	Admitted int32 `json:"admitted,omitempty"`
	// Rebalance is the last rebalance request that was acted on.
	Rebalance string `json:"rebalance,omitempty"`
	// LastGoodRevision is the last revision that reached the whole fleet.
	LastGoodRevision string `json:"good,omitempty"`
	// StandIn is true if LastGoodRevision is only a revision that has had ready pods.
	StandIn bool `json:"standIn,omitempty"`
	// Accepted is the last Input.Accepted.
	Accepted json.RawMessage `json:"accepted,omitempty"`

	Progress
	// Approved lists the stages of Revision that have been approved. The annotation names only the latest.
	Approved []string `json:"approved,omitempty"`

	// Clusters is keyed by cluster name. It has entries only for clusters that have something to store.
	Clusters map[string]ClusterState `json:"notes,omitempty"`
}

// Progress is how far the rollout of a revision has come.
type Progress struct {
	Revision string `json:"revision,omitempty"`
	// InstallStarted is when the workload's first rollout started or last made progress, and InstallProgress is how
	// far it had come then. They are cleared when that rollout is complete.
	InstallStarted  Timestamp `json:"installed,omitempty"`
	InstallProgress int64     `json:"installProgress,omitempty"`
	// InstallWaitingSince is as RolloutTimers.WaitingSince.
	InstallWaitingSince Timestamp `json:"installWaiting,omitempty"`
	// FromZero is true while new shares may start on Revision, because there were no pods for it to replace.
	FromZero bool `json:"fromZero,omitempty"`
	// Stage is the furthest stage in which a cluster has started updating. StageIndex is its index in the list of stages.
	Stage      string `json:"stage,omitempty"`
	StageIndex int    `json:"position,omitempty"`
	Failure
	// Paused is stored so that the next plan can detect a resume.
	Paused bool `json:"paused,omitempty"`
}

// Failure is why a rollout has failed. It is zero if the rollout hasn't.
type Failure struct {
	Kind FailureKind `json:"failure,omitempty"`
	// Cluster is where it failed, and Cause is the problem that the cluster had.
	Cluster string `json:"failed,omitempty"`
	Cause   string `json:"cause,omitempty"`
}

// FailureKind is how a rollout failed. It is empty for a missed progress deadline.
type FailureKind string

const (
	// FailureRelapsed means that a cluster kept turning ready and failing again.
	FailureRelapsed FailureKind = "relapsed"
	// FailureLeft means that a cluster was failing when it lost its share.
	FailureLeft FailureKind = "left"
	// FailureForgotten means that the details were lost with the State.
	FailureForgotten FailureKind = "forgotten"
)

func (p *Progress) failed() bool { return p.Failure != Failure{} }

// ClusterState is what is stored about one cluster.
type ClusterState struct {
	// Leaving marks a share that stays above Target until its replacements are ready.
	Leaving bool  `json:"leaving,omitempty"`
	Target  int32 `json:"target,omitempty"`
	// KeepsPlace marks a cluster that a scale-down has emptied. It keeps its place among the maxClusters that are chosen.
	// It also marks a cluster that is about to get a copy, if copies are rebalanced manually.
	KeepsPlace bool `json:"kept,omitempty"`
	// PinnedReplicas is the highest target that a Pinned workload has had on the cluster.
	// The cluster still has the data of that many replicas.
	PinnedReplicas int32 `json:"pinned,omitempty"`

	// Trial marks a share of one replica beyond the count, which is there only to prove a revision.
	Trial bool `json:"trial,omitempty"`

	// LargerRevision is a revision whose pods may still run on the cluster, and cost more against a quota than the assigned ones.
	LargerRevision string `json:"larger,omitempty"`
	// DespiteDrain marks a share that grew or was edited while its cluster was drained. A quota doesn't exempt its move.
	DespiteDrain bool `json:"despiteDrain,omitempty"`

	// NoNodesSince is when a cluster on which the workload has been ready lost its last matching node.
	NoNodesSince Timestamp `json:"noNodes,omitempty"`

	ScaleDown ScaleDownLimit `json:"scaleDown,omitzero"`
	Spill     Spill          `json:"spill,omitzero"`
	Rollout   RolloutTimers  `json:"turn,omitzero"`
}

// targetFor returns the target that the last plan set for a cluster that has that share.
func (s ClusterState) targetFor(share int32) int32 {
	if s.Leaving || s.Trial {
		return min(share, s.Target)
	}
	return share
}

// ScaleDownLimit keeps a cluster from getting back the failing replicas that a scale-down took.
type ScaleDownLimit struct {
	Replicas int32 `json:"replicas,omitempty"`
	// Revision is the last good revision at that time. The limit ends with it.
	Revision string `json:"revision,omitempty"`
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
	// UpdatingSince is when the cluster was given the new revision, last made progress, or last stopped being ready.
	// Progress is how far it had come then. Both are zero while the cluster is ready.
	UpdatingSince Timestamp `json:"updating,omitempty"`
	Progress      int64     `json:"progress,omitempty"`
	// WaitingSince is when the cluster began to wait for pods that are stopping. The deadline stands still meanwhile.
	WaitingSince Timestamp `json:"waiting,omitempty"`
	// StartedSick is true if the cluster's old pods had a problem when the update started.
	StartedSick bool `json:"sick,omitempty"`
	// StartedStuck is true if the cluster then had no ready pod, and replicas that it didn't create or schedule.
	StartedStuck bool `json:"stuck,omitempty"`
	// Problem is the first problem of the new revision on the cluster. RelapsedAt is when the cluster first failed
	// after it had been ready on that revision. Both stay until the cluster has recovered.
	Problem    string    `json:"problem,omitempty"`
	RelapsedAt Timestamp `json:"relapsed,omitempty"`
	// DownSince is when a cluster that waits for its turn lost its last ready pod.
	DownSince Timestamp `json:"down,omitempty"`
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
	return s.Count == o.Count && s.Admitted == o.Admitted && s.Rebalance == o.Rebalance && s.LastGoodRevision == o.LastGoodRevision && s.StandIn == o.StandIn &&
		s.Progress == o.Progress && bytes.Equal(s.Accepted, o.Accepted) && slices.Equal(s.Approved, o.Approved) && maps.Equal(s.Clusters, o.Clusters)
}

// withRolloutOf returns s with the rollout's part of another State.
func (s State) withRolloutOf(o State) State {
	s.LastGoodRevision, s.StandIn, s.Progress, s.Approved = o.LastGoodRevision, o.StandIn, o.Progress, o.Approved
	clusters := map[string]ClusterState{}
	for _, names := range []map[string]ClusterState{s.Clusters, o.Clusters} {
		for name := range names {
			c := s.Clusters[name]
			c.Trial, c.Rollout = o.Clusters[name].Trial, o.Clusters[name].Rollout
			clusters[name] = c
		}
	}
	s.Clusters = clusters
	return s
}

// acceptRebalanceRequest starts a rebalance if the workload's annotation has a new value.
func (p *planner) acceptRebalanceRequest() {
	if request := text.Line(p.Rebalance, maxRequest); request != "" && request != p.newState.Rebalance {
		// With no stored state, as in a rebuilt hub, the annotation is left over from an old request.
		p.rebalancing = p.State.Revision != ""
		p.newState.Rebalance = request
	}
}

// finishState returns the state for the next plan.
func (p *planner) finishState() State {
	state := p.newState
	state.Accepted, state.Clusters = p.Accepted, nil
	var scalingDown bool
	for _, c := range p.candidates {
		scalingDown = scalingDown || c.share < int64(c.observed.Replicas)
		p.trackLargerRevision(c)
		p.trackDespiteDrain(c)
		if c.nextShare == 0 {
			c.state.NoNodesSince = 0
		}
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
	if state.Admitted = 0; p.Quota != nil {
		state.Admitted = toInt32(max(p.placed(), min(p.admitted, sum(p.candidates, func(c *candidate) int64 { return c.nextShare }))))
	}
	// Store a lower count only once the Bundles show the lower shares. After a crash in between,
	// the next plan must still see a scale-down.
	if !scalingDown || p.Count > state.Count {
		state.Count = p.Count
	}
	return state
}
