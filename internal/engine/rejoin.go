package engine

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// rejoinTimeout is how long after its creation a workload waits for clusters that may already run it.
const rejoinTimeout = 10 * time.Minute

// awaitRejoins leaves running pods alone while the clusters of a rebuilt hub join one by one. Otherwise the first
// cluster to join would get every replica, and could lose some of its old pods when the surplus moves on.
func (s *Snapshot) awaitRejoins(decision *Decision, clusters []plan.Cluster, now time.Time) {
	until := s.Workload.GetCreationTimestamp().Add(rejoinTimeout)
	if !now.Before(until) {
		return
	}
	var alreadyRunning, absent []string
	for cluster, b := range s.Bundles {
		if protocol.UnacknowledgedSpec(b) != nil {
			alreadyRunning = append(alreadyRunning, cluster)
		}
	}
	if len(alreadyRunning) == 0 {
		return
	}
	for _, c := range clusters {
		if !c.Joined && decision.Policy.Selects(c) && !slices.Contains(alreadyRunning, c.Name) {
			absent = append(absent, c.Name)
		}
	}
	if len(absent) == 0 {
		return
	}
	slices.Sort(alreadyRunning)
	decision.Untouched = append(decision.Untouched, alreadyRunning...)
	result := &decision.Plan
	result.Placed, result.Reason = false, v1alpha1.ReasonMoving
	result.Message = fmt.Sprintf("Pods from an earlier hub stay as they are until %s, or until these clusters have joined, since they may run some too: %s.",
		until.UTC().Format(time.RFC3339), text.List(absent))
	if result.RequeueAt.IsZero() || until.Before(result.RequeueAt) {
		result.RequeueAt = until
	}
}

// awaitOrphans keeps a first revision from empty clusters until the clusters that already run the workload have said
// which revision they run. If that is another revision, the current one must go through a rollout.
func (s *Snapshot) awaitOrphans(decision *Decision) {
	orphans := s.Fleet.orphans[s.Current.Workload]
	unreported := slices.ContainsFunc(orphans, func(i int) bool {
		c := &s.Fleet.clusters[i]
		_, hasShare := decision.Desired[c.Name]
		return c.Live && hasShare && (s.Bundles[c.Name] == nil || s.Bundles[c.Name].Status.ObservedGeneration == 0)
	})
	if !unreported || decision.Plan.State.LastGoodRevision != "" {
		return
	}
	for cluster := range decision.Desired {
		if s.Bundles[cluster] == nil && !slices.Contains(s.Fleet.RemoteClusters[cluster].Status.Orphans, s.Current.Workload) {
			decision.Untouched = append(decision.Untouched, cluster)
		}
	}
}

// LostRestart returns the spec.restartedAt of pods from an earlier hub or workload, if the spec should get it back.
// No manifest has that field, so without it those pods would be replaced.
func (s *Snapshot) LostRestart() (latest *metav1.Time) {
	// A spoke's report is untrusted. It counts only until the hub knows of a good revision, or of pods that run the current one.
	if !s.Workload.FleetSpec().RestartedAt.IsZero() || s.state.LastGoodRevision != "" && !s.state.StandIn {
		return nil
	}
	for _, b := range s.Bundles {
		if b.Status.Revision == s.Current.ID {
			return nil
		}
		if held := protocol.UnacknowledgedSpec(b); held != nil && !held.RestartedAt.IsZero() && (latest == nil || latest.Before(held.RestartedAt)) {
			latest = held.RestartedAt
		}
	}
	// If a stored revision has the field, the user has removed it since.
	if latest != nil && slices.ContainsFunc(s.History.IDs(), func(id string) bool {
		content, _ := s.content(id)
		return content != nil && content.RestartedAt != ""
	}) {
		return nil
	}
	return latest
}
