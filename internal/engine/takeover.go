package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// rejoinPatience is how long after its creation a workload waits for clusters that may already run it.
const rejoinPatience = 10 * time.Minute

// awaitRejoins puts off a takeover while the clusters of a rebuilt hub join one by one. The first
// would otherwise get every replica, and lose some of its old pods when it hands the surplus on.
func (s *Snapshot) awaitRejoins(decision *Decision, clusters []plan.Cluster, now time.Time) {
	until := s.Workload.GetCreationTimestamp().Add(rejoinPatience)
	if !now.Before(until) {
		return
	}
	var holding, absent []string
	for cluster, b := range s.Bundles {
		if protocol.UnacknowledgedSpec(b) != nil {
			holding = append(holding, cluster)
		}
	}
	if len(holding) == 0 {
		return
	}
	for _, c := range clusters {
		if !c.Joined && decision.Policy.Selects(c) && !slices.Contains(holding, c.Name) {
			absent = append(absent, c.Name)
		}
	}
	if len(absent) == 0 {
		return
	}
	slices.Sort(holding)
	decision.Untouched = holding
	result := &decision.Plan
	result.Placed, result.Reason = false, v1alpha1.ReasonMoving
	result.Message = fmt.Sprintf("Pods from an earlier hub stay as they are until %s, or until these clusters have joined, since they may run some too: %s.",
		until.UTC().Format(time.RFC3339), text.List(absent))
	if result.RequeueAt.IsZero() || until.Before(result.RequeueAt) {
		result.RequeueAt = until
	}
}
