package workload

import (
	"context"
	"maps"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/status"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/bundles"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/inputs"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
)

// place plans the workload and writes its Bundles, and notes in sum how far it got. It writes
// nothing unless every input is sound.
func (r *reconciler) place(ctx context.Context, w v1alpha1.Workload, sum *status.Workload) (*plan.Policy, error) {
	past, err := r.history.Read(ctx, w)
	if err != nil {
		return nil, err
	}
	facts := engine.Facts{
		Kind: r.kind, Workload: w, Inputs: r.inputs.In(ctx, w.GetNamespace()), History: past, Fleet: sum.View.Fleet, Bundles: sum.View.Bundles,
	}
	if facts.NamespaceLabels, err = inputs.NamespaceLabels(ctx, r.client, w.GetNamespace()); err != nil {
		return nil, err
	}
	if placement := ocmPlacement(w); placement != "" {
		if facts.Decided, err = r.ocm.Decided(ctx, client.ObjectKey{Namespace: w.GetNamespace(), Name: placement}); err != nil {
			return nil, err
		}
	}
	draft, err := r.decider.Draft(facts)
	if err != nil {
		return nil, err
	}
	sum.Revision = draft.Current.ID
	if r.kind.Name == v1alpha1.ManifestWorkloadKind {
		sum.Selector = draft.Current.Selector
	}
	decision, err := r.decide(ctx, draft, sum.Now)
	if err != nil {
		return nil, err
	}
	sum.Plan = decision.Plan
	// A copy, since it is kept until the next plan, and a pointer would keep all of this one.
	return new(decision.Policy), r.act(ctx, w, draft, &decision, sum)
}

func ocmPlacement(w v1alpha1.Workload) string {
	if placement := w.FleetSpec().Placement; placement != nil {
		return placement.OCMPlacement
	}
	return ""
}

// decide takes its turn at the ledger of room.
func (r *reconciler) decide(ctx context.Context, draft *engine.Draft, now time.Time) (decision engine.Decision, err error) {
	turn := r.ledger.Begin(draft.Current.Workload)
	defer func() { turn.End(decision.Desired) }()
	return draft.Decide(engine.Moment{Now: now, Silence: r.clock.Observe, Fit: func(rc *v1alpha1.RemoteCluster, rendered v1alpha1.Rendered) (int64, error) {
		return turn.Fit(ctx, rc.Name, rendered)
	}})
}

// act writes in the order that makes a crash between any two writes safe.
func (r *reconciler) act(ctx context.Context, w v1alpha1.Workload, draft *engine.Draft, decision *engine.Decision, sum *status.Workload) error {
	view, rev, want := sum.View, draft.Current, decision.Desired
	needed := map[string]bool{rev.ID: true, sum.Plan.State.LastGoodRevision: true}
	for _, order := range want {
		needed[order.Rendered.Revision] = true
	}
	secrets, err := draft.Secrets(slices.Sorted(maps.Keys(needed)))
	if err != nil {
		return err
	}

	if err := r.history.Record(ctx, w, draft.History, &rev.Content, &sum.Plan); err != nil {
		return err
	}
	if err := r.bundles.SendSecrets(ctx, view.Ref, want, rev.Secrets); err != nil {
		return err
	}
	drained := slices.DeleteFunc(slices.Collect(maps.Keys(view.Bundles)), func(cluster string) bool { return !view.Fleet.Drained(cluster) })
	if err := r.bundles.Write(ctx, view, bundles.Diff(view.Ref, view.Bundles, want, sum.Now, drained...).Except(decision.Untouched)); err != nil {
		return err
	}
	if err := r.history.Trim(ctx, draft.History, needed); err != nil {
		return err
	}
	return r.bundles.PruneSecrets(ctx, view, secrets...)
}
