package preview

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

// plan fails only if the hub can't be read. An error that would stall the workload goes into the result.
func (p *preview) plan(ctx context.Context, s subject) (view.PlannedWorkload, error) {
	planned := view.PlannedWorkload{
		WorkloadReference: s.ref(), InManifests: s.document != nil, New: s.before == nil,
		Edited: s.before != nil && s.before.GetGeneration() != s.after.GetGeneration(),
	}
	workload, err := s.kind.Decode(s.after)
	planned.Undivided = err == nil && s.kind.Constraints(workload).Undivided
	req := engine.Request{
		Kind: s.kind, Workload: workload, DecodeError: err, Bundles: p.bundlesOf(planned.WorkloadReference, workload),
		// Each workload gets its own Fleet, because failoverClock changes the clusters.
		Fleet: engine.NewFleet(p.fleet),
	}
	snapshot, err := p.engine.Gather(ctx, engineReader{p, s}, req)
	if err == nil {
		planned.Stalled = s.describeStall(snapshot.Stall)
		err = p.decide(ctx, &planned, snapshot)
		return planned, err
	}
	if !engine.Stalls(err) {
		return planned, err
	}

	planned.Stalled = s.describeStall(err)
	for _, cluster := range slices.Sorted(maps.Keys(req.Bundles)) {
		share := req.Bundles[cluster].Spec.Replicas
		planned.Clusters = append(planned.Clusters, p.row(cluster, share, share))
	}
	return planned, nil
}

// describeStall points to the line of the user's file, if the workload comes from one.
func (s subject) describeStall(stall error) string {
	if stall == nil {
		return ""
	}
	if field, _, _ := strings.Cut(stall.Error(), ":"); s.document != nil {
		return s.document.Place(field) + ": " + stall.Error()
	}
	return stall.Error()
}

func (p *preview) row(cluster string, before, after int32) view.PlannedShare {
	row := view.PlannedShare{Move: view.Move{Cluster: cluster, Before: before, After: after}}
	if row.Lost = slices.Contains(p.Without, cluster); row.Lost {
		row.After = 0
	}
	return row
}

// bundlesOf returns a workload's Bundles by cluster. If the user may not list Bundles, it approximates them from the workload's status.
func (p *preview) bundlesOf(ref v1alpha1.WorkloadReference, workload v1alpha1.Workload) map[string]*v1alpha1.Bundle {
	found, name := map[string]*v1alpha1.Bundle{}, names.Bundle(ref)
	for cluster := range p.fleet {
		if i := slices.IndexFunc(p.bundles[cluster], func(b v1alpha1.Bundle) bool { return b.Name == name }); i >= 0 {
			found[cluster] = &p.bundles[cluster][i]
		}
	}
	if p.bundles != nil {
		return found
	}
	p.warnf("You may not list Bundles, so this goes by statuses, and misses capacity that other workloads are about to take.")
	for _, row := range workload.FleetStatus().Clusters {
		b := &v1alpha1.Bundle{
			Spec: v1alpha1.BundleSpec{Replicas: row.Replicas, Rendered: v1alpha1.Rendered{Revision: row.Revision, Variant: row.Variant}},
			Status: v1alpha1.BundleStatus{
				Revision: row.Revision, Ready: row.State == v1alpha1.ShareReady,
				Replicas: row.Replicas, ReadyReplicas: row.ReadyReplicas, ScheduledReplicas: row.Replicas,
			},
		}
		if b.Status.Ready {
			b.Status.ProvenRevision = row.Revision
		}
		if p.fleet[row.Name] != nil && row.Replicas > 0 {
			found[row.Name] = b
		}
	}
	return found
}

func (p *preview) decide(ctx context.Context, planned *view.PlannedWorkload, snapshot *engine.Snapshot) error {
	opts := engine.DecideOptions{Now: p.now, FailoverClock: failoverClock{lost: p.Without}, Explain: true}
	decision, err := snapshot.Decide(ctx, opts)
	if err != nil {
		return err
	}
	rollout := decision.Plan.Rollout
	planned.NoClusterForRevision, planned.RevisionAwaitsQuota = decision.Plan.NoClusterForRevision, decision.Plan.RevisionAwaitsQuota
	if decision.Plan.MovesAfterRollout && !planned.RevisionAwaitsQuota && rollout.Phase != v1alpha1.RolloutHalted && rollout.Phase != v1alpha1.RolloutRolledBack {
		// Show where the replicas end up.
		p.engine.Release(planned.WorkloadReference)
		opts.AfterRollout = true
		if decision, err = snapshot.Decide(ctx, opts); err != nil {
			return err
		}
	}
	snapshot.Assume(&decision)

	result := &decision.Plan
	planned.Desired, planned.Unplaced, planned.Rollout = result.Desired, result.Unplaced, &rollout
	planned.Placement = view.Placement{Placed: result.Placed, Reason: result.Reason, Message: result.Message}
	planned.Revision, planned.PreviousRevision, planned.OnSpoke = snapshot.Current.ID, snapshot.History.Latest(), snapshot.Current.OnSpoke
	previous, err := p.engine.Content(snapshot.History, planned.PreviousRevision)
	if err != nil {
		return err
	}
	if previous != nil {
		planned.Changes = view.Changes(previous, &snapshot.Current.Content)
	}
	return p.listShares(planned, snapshot, result)
}

func (p *preview) listShares(planned *view.PlannedWorkload, snapshot *engine.Snapshot, result *plan.Result) error {
	for _, cluster := range slices.Sorted(maps.Keys(p.fleet)) {
		var current plan.ObservedShare
		if b := snapshot.Bundles[cluster]; b != nil {
			current = plan.ObservedShareOf(b)
		}
		share := result.Shares[cluster]
		row := p.row(cluster, current.Replicas, share.Target)
		row.Reason = result.Reasons[cluster]
		if row.After > 0 {
			row.Stage, row.NotUpdatedFor = share.Stage, share.DeferredFor
		}
		if row.After > 0 && share.DeferredFor == "" {
			next, err := snapshot.Render(cluster, planned.Revision)
			if err != nil {
				planned.Clusters = append(planned.Clusters, row)
				continue
			}
			if row.Before > 0 {
				if running, err := p.running(snapshot, cluster); err != nil {
					row.Restarts = true
				} else if err := addRestarts(&row, snapshot.Kind, &running, &next); err != nil {
					return err
				}
			}
			if p.Render {
				if err := addObjects(&row, &next); err != nil {
					return err
				}
			}
		}
		planned.Clusters = append(planned.Clusters, row)
	}
	p.markClaims(planned, snapshot)
	return nil
}

// markClaims finds the clusters from which pods with volume claims would move. A scale-down is no move.
func (p *preview) markClaims(planned *view.PlannedWorkload, snapshot *engine.Snapshot) {
	if !slices.ContainsFunc(planned.Clusters, func(row view.PlannedShare) bool { return row.After > row.Before }) {
		return
	}
	for i := range planned.Clusters {
		if row := &planned.Clusters[i]; row.After < row.Before {
			running, err := p.running(snapshot, row.Cluster)
			row.LeavesClaims = err == nil && revision.HasVolumeClaim(running, row.After == 0)
		}
	}
}

// running returns the rendered objects that a cluster was last sent.
func (p *preview) running(snapshot *engine.Snapshot, cluster string) (v1alpha1.Rendered, error) {
	sent := snapshot.Bundles[cluster].Spec.Rendered
	if p.bundles == nil {
		return snapshot.Render(cluster, sent.Revision)
	}
	return sent, nil
}
