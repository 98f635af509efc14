package workload

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/bundles"
)

// act writes in an order that makes a crash between any two writes safe.
func (r *reconciler) act(ctx context.Context, w v1alpha1.Workload, view *bundles.View, d *decision, now time.Time, progress func(unwritten int)) error {
	current, history := d.snapshot.Current, d.snapshot.History
	revisionsInUse := map[string]bool{current.ID: true, d.Plan.State.LastGoodRevision: true}
	for _, desired := range d.Desired {
		revisionsInUse[desired.Rendered.Revision] = true
	}
	secretsInUse, err := d.snapshot.SecretCopies(slices.Sorted(maps.Keys(revisionsInUse)))
	if err != nil {
		return err
	}

	// 1. Store the revision and the Secrets, before any Bundle refers to them.
	if err := r.revisions.Record(ctx, w, d.snapshot, &d.Plan, now); err != nil {
		return err
	}
	if err := r.bundles.PropagateSecrets(ctx, view.Ref, d.Desired, current.Secrets); err != nil {
		return err
	}
	// 2. Write the Bundles.
	if err := r.bundles.Write(ctx, view, bundles.Diff(view, d.Desired, now).Except(d.Untouched), progress); err != nil {
		return err
	}
	// 3. Delete the revisions and Secrets that are no longer needed.
	if err := r.revisions.Trim(ctx, history, revisionsInUse); err != nil {
		return err
	}
	return r.bundles.PruneSecrets(ctx, view, secretsInUse...)
}
