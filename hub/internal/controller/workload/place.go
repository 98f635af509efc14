package workload

import (
	"context"
	"maps"
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/status"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/bundles"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
)

// place plans the workload and writes its Bundles, and notes in sum how far it got. It writes
// nothing unless every input is sound.
func (r *reconciler) place(ctx context.Context, w v1alpha1.Workload, sum *status.Workload) (*plan.Policy, error) {
	snapshot, err := r.engine.Gather(ctx, r.inputs, engine.Request{Kind: r.kind, Workload: w, Fleet: sum.View.Fleet, Bundles: sum.View.Bundles})
	if err != nil {
		return nil, err
	}
	sum.Revision = snapshot.Current.ID
	if r.kind.Name == v1alpha1.ManifestWorkloadKind {
		sum.Selector = snapshot.Current.Selector
	}
	decision, err := snapshot.Decide(ctx, engine.DecideOptions{Now: sum.Now, FailoverClock: r.clock})
	if err != nil {
		return nil, err
	}
	sum.Plan = decision.Plan
	// A copy, since it is kept until the next plan, and a pointer would keep all of this one.
	return new(decision.Policy), r.act(ctx, w, snapshot, &decision, sum)
}

// act writes in the order that makes a crash between any two writes safe.
func (r *reconciler) act(ctx context.Context, w v1alpha1.Workload, snapshot *engine.Snapshot, decision *engine.Decision, sum *status.Workload) error {
	view, rev, want := sum.View, snapshot.Current, decision.Desired
	needed := map[string]bool{rev.ID: true, sum.Plan.State.LastGoodRevision: true}
	for _, order := range want {
		needed[order.Rendered.Revision] = true
	}
	secrets, err := snapshot.SecretCopies(slices.Sorted(maps.Keys(needed)))
	if err != nil {
		return err
	}

	if err := r.history.Record(ctx, w, snapshot.History, &rev.Content, &sum.Plan); err != nil {
		return err
	}
	if err := r.bundles.SendSecrets(ctx, view.Ref, want, rev.Secrets); err != nil {
		return err
	}
	drained := slices.DeleteFunc(slices.Collect(maps.Keys(view.Bundles)), func(cluster string) bool { return !view.Fleet.Drained(cluster) })
	if err := r.bundles.Write(ctx, view, bundles.Diff(view.Ref, view.Bundles, want, sum.Now, drained...).Except(decision.Untouched)); err != nil {
		return err
	}
	if err := r.history.Trim(ctx, snapshot.History, needed); err != nil {
		return err
	}
	return r.bundles.PruneSecrets(ctx, view, secrets...)
}
