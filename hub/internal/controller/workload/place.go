package workload

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/status"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/bundles"
	"github.com/flotilla-fleet/flotilla/internal/engine"
)

// desiredState is a decision and the snapshot that it was made from.
type desiredState struct {
	engine.Decision
	snapshot *engine.Snapshot
}

// decide gathers the workload's inputs and plans its shares. It writes nothing. It records the revision
// in summary even if planning then fails.
func (r *reconciler) decide(ctx context.Context, w v1alpha1.Workload, summary *status.Workload) (*desiredState, error) {
	snapshot, err := r.engine.Gather(ctx, r.inputs, engine.Request{Kind: r.kind, Workload: w, Fleet: summary.Fleet, Bundles: summary.Bundles})
	if err != nil {
		return nil, err
	}
	summary.Revision = snapshot.Current.ID
	if r.kind.KeepsPodLabels {
		summary.Selector = snapshot.Current.Selector
	}
	decision, err := snapshot.Decide(ctx, engine.DecideOptions{Now: summary.Now, FailoverClock: r.failoverClock})
	if err != nil {
		return nil, err
	}
	summary.Plan = decision.Plan
	return &desiredState{decision, snapshot}, nil
}

// act writes in an order that makes a crash between any two writes safe.
func (r *reconciler) act(ctx context.Context, w v1alpha1.Workload, view *bundles.View, state *desiredState, now time.Time) error {
	current, history := state.snapshot.Current, state.snapshot.History
	revisionsInUse := map[string]bool{current.ID: true, state.Plan.State.LastGoodRevision: true}
	for _, desired := range state.Desired {
		revisionsInUse[desired.Rendered.Revision] = true
	}
	secretsInUse, err := state.snapshot.SecretCopies(slices.Sorted(maps.Keys(revisionsInUse)))
	if err != nil {
		return err
	}

	// 1. Store the revision and the Secrets, before any Bundle refers to them.
	if err := r.revisions.Record(ctx, w, history, &current.Content, &state.Plan); err != nil {
		return err
	}
	if err := r.bundles.PropagateSecrets(ctx, view.Ref, state.Desired, current.Secrets); err != nil {
		return err
	}
	// 2. Write the Bundles.
	if err := r.bundles.Write(ctx, view, bundles.Diff(view, state.Desired, now).Except(state.Untouched)); err != nil {
		return err
	}
	// 3. Delete the revisions and Secrets that are no longer needed.
	if err := r.revisions.Trim(ctx, history, revisionsInUse); err != nil {
		return err
	}
	return r.bundles.PruneSecrets(ctx, view, secretsInUse...)
}
