package preview

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

// plan fails only if the hub can't be read. What would stall the workload is part of the answer.
func (w *world) plan(ctx context.Context, s subject) (view.PlannedWorkload, error) {
	p := view.PlannedWorkload{
		WorkloadReference: s.ref(), InManifests: s.document != nil, New: s.before == nil,
		Edited: s.before != nil && s.before.GetGeneration() != s.after.GetGeneration(),
	}
	workload, err := s.kind.Decode(s.after)
	p.Undivided = err == nil && s.kind.Constraints(workload).Undivided
	req := engine.Request{
		Kind: s.kind, Workload: workload, Bundles: w.bundlesOf(p.WorkloadReference, workload),
		// Each workload gets its own Fleet, because failoverClock changes the clusters.
		Fleet: engine.NewFleet(w.fleet),
	}
	if err != nil {
		err = &revision.InvalidError{Err: err}
	} else {
		err = w.decide(ctx, &p, engineReader{w, s}, req)
	}
	_, invalid := errors.AsType[*revision.InvalidError](err)
	if _, missing := errors.AsType[*revision.MissingError](err); !invalid && !missing {
		return p, err
	}

	p.Stalled, p.Clusters = err.Error(), nil
	if field, _, _ := strings.Cut(p.Stalled, ":"); s.document != nil {
		p.Stalled = s.document.Place(field) + ": " + p.Stalled
	}
	for _, cluster := range slices.Sorted(maps.Keys(req.Bundles)) {
		share := req.Bundles[cluster].Spec.Replicas
		p.Clusters = append(p.Clusters, w.row(cluster, share, share))
	}
	return p, nil
}

func (w *world) row(cluster string, before, after int32) view.PlannedShare {
	row := view.PlannedShare{Move: view.Move{Cluster: cluster, Before: before, After: after}}
	if row.Lost = slices.Contains(w.Without, cluster); row.Lost {
		row.After = 0
	}
	return row
}

// bundlesOf makes do with the workload's status for a user who may not list Bundles.
func (w *world) bundlesOf(ref v1alpha1.WorkloadReference, workload v1alpha1.Workload) map[string]*v1alpha1.Bundle {
	found, name := map[string]*v1alpha1.Bundle{}, names.Bundle(ref)
	for cluster := range w.fleet {
		if i := slices.IndexFunc(w.bundles[cluster], func(b v1alpha1.Bundle) bool { return b.Name == name }); i >= 0 {
			found[cluster] = &w.bundles[cluster][i]
		}
	}
	if w.bundles != nil {
		return found
	}
	w.warnf("You may not list Bundles, so this goes by statuses, and misses room that other workloads are about to take.")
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
		if w.fleet[row.Name] != nil && row.Replicas > 0 {
			found[row.Name] = b
		}
	}
	return found
}

func (w *world) decide(ctx context.Context, p *view.PlannedWorkload, reader engine.Reader, req engine.Request) error {
	snapshot, err := w.engine.Gather(ctx, reader, req)
	if err != nil {
		return err
	}
	decision, err := snapshot.Decide(ctx, engine.DecideOptions{Now: w.now, FailoverClock: failoverClock{lost: w.Without}, Explain: true})
	if err != nil {
		return err
	}
	snapshot.Assume(&decision)

	result := &decision.Plan
	p.Desired, p.Unplaced, p.Rollout = result.Desired, result.Unplaced, &result.Rollout
	p.Placement = view.Placement{Placed: result.Placed, Reason: result.Reason, Message: result.Message}
	p.Revision, p.PreviousRevision, p.OnSpoke = snapshot.Current.ID, snapshot.History.Latest(), snapshot.Current.OnSpoke
	previous, err := w.engine.Content(snapshot.History, p.PreviousRevision)
	if err != nil {
		return err
	}
	if previous != nil {
		p.Changes = view.Changes(previous, &snapshot.Current.Content)
	}
	return w.listShares(p, snapshot, result)
}

func (w *world) listShares(p *view.PlannedWorkload, snapshot *engine.Snapshot, result *plan.Result) error {
	for _, cluster := range slices.Sorted(maps.Keys(w.fleet)) {
		var current plan.ObservedShare
		if b := snapshot.Bundles[cluster]; b != nil {
			current = plan.ObservedShareOf(b)
		}
		share := result.Shares[cluster]
		row := w.row(cluster, current.Replicas, share.Target)
		row.Reason = result.Reasons[cluster]
		if row.After > 0 {
			row.Stage = share.Stage
			next, err := snapshot.Render(cluster, p.Revision)
			if err != nil {
				return err
			}
			if row.Before > 0 {
				running, err := w.running(snapshot, cluster)
				if row.Restarts = err != nil || !reflect.DeepEqual(running.Observe, next.Observe); err == nil && snapshot.Kind.KeepsPodLabels {
					if err := addManifestRestarts(&row, &running, &next); err != nil {
						return err
					}
				}
			}
			if w.Render {
				if err := addObjects(&row, &next); err != nil {
					return err
				}
			}
		}
		p.Clusters = append(p.Clusters, row)
	}
	return nil
}

// running is what a cluster was last sent.
func (w *world) running(snapshot *engine.Snapshot, cluster string) (v1alpha1.Rendered, error) {
	sent := snapshot.Bundles[cluster].Spec.Rendered
	if w.bundles == nil {
		return snapshot.Render(cluster, sent.Revision)
	}
	return sent, nil
}
