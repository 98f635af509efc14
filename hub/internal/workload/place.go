package workload

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/aggregate"
	"github.com/flotilla-fleet/flotilla/hub/internal/bundles"
	"github.com/flotilla-fleet/flotilla/internal/names"
	"github.com/flotilla-fleet/flotilla/internal/plan"
	"github.com/flotilla-fleet/flotilla/internal/revision"
)

// place plans the workload and writes its Bundles, and notes in sum how far it got. It writes
// nothing unless every input is sound.
func (r *reconciler) place(ctx context.Context, w v1alpha1.Workload, sum *aggregate.Workload) (*plan.Policy, error) {
	if err := names.CheckNamespace(w.GetNamespace()); err != nil {
		return nil, &revision.InvalidError{Err: err}
	}
	past, err := r.history.Read(ctx, w)
	if err != nil {
		return nil, err
	}
	previous, err := r.history.Content(past, past.Latest())
	if err != nil {
		return nil, err
	}
	rev, err := revision.Build(r.kind, w, r.inputs.In(ctx, w.GetNamespace()), previous)
	if err != nil {
		return nil, err
	}
	sum.Revision = rev.ID
	policy, err := plan.Compile(w.FleetSpec())
	if err != nil {
		return nil, &revision.InvalidError{Err: err}
	}

	maker := &renderer{shared: r.shared, view: sum.View, current: rev, past: past}
	want, err := r.decide(ctx, w, policy, maker, sum)
	if err != nil {
		return nil, err
	}
	return &policy, r.act(ctx, w, maker, want, sum)
}

// decide plans, and turns the shares into what each cluster should run.
func (r *reconciler) decide(ctx context.Context, w v1alpha1.Workload, policy plan.Policy, maker *renderer, sum *aggregate.Workload) (want map[string]bundles.Order, err error) {
	view := sum.View
	in := plan.Input{
		Namespace: w.GetNamespace(), Name: w.GetName(), Count: w.Count(), Ordered: r.kind.Ordered, Policy: policy,
		Revision: maker.current.ID, History: maker.past.IDs(), Memory: maker.past.Memory(),
		Approve: w.GetAnnotations()[v1alpha1.AnnotationApprove], Rebalance: w.GetAnnotations()[v1alpha1.AnnotationRebalance],
		Clusters: make([]plan.Cluster, 0, len(view.Fleet)), Current: make(map[string]plan.Current, len(view.Bundles)), Now: sum.Now,
	}
	for _, rc := range view.Fleet {
		in.Clusters = append(in.Clusters, plan.ClusterOf(rc))
	}
	for cluster, b := range view.Bundles {
		in.Current[cluster] = plan.CurrentOf(b)
	}
	in.Silence = r.clock.Read(in.Clusters, sum.Now)

	turn := r.ledger.Begin(view.Ref)
	defer func() { turn.End(want) }()
	var fitErr error
	in.Room = func(cluster, id string) int64 {
		var fit int64
		rendered, err := maker.render(cluster, id)
		if err == nil {
			fit, err = turn.Fit(ctx, view.Fleet[cluster], rendered)
		}
		fitErr = cmp.Or(fitErr, err)
		return fit
	}
	result := plan.Plan(in)
	if fitErr != nil {
		return nil, fitErr
	}
	if want, err = maker.orders(result.Shares, w.GetAnnotations()[v1alpha1.AnnotationAdopt] == "true"); err == nil {
		sum.Plan = result
	}
	return want, err
}

// act writes in the order that makes a crash between any two writes safe.
func (r *reconciler) act(ctx context.Context, w v1alpha1.Workload, maker *renderer, want map[string]bundles.Order, sum *aggregate.Workload) error {
	view, rev := sum.View, maker.current
	needed := map[string]bool{rev.ID: true, sum.Plan.Memory.Good: true}
	for _, order := range want {
		needed[order.Rendered.Revision] = true
	}
	secrets, err := maker.secrets(slices.Sorted(maps.Keys(needed)))
	if err != nil {
		return err
	}

	if err := r.history.Record(ctx, w, maker.past, &rev.Content, &sum.Plan); err != nil {
		return err
	}
	if err := r.bundles.SendSecrets(ctx, view.Ref, want, rev.Secrets); err != nil {
		return err
	}
	if err := r.bundles.Write(ctx, view, bundles.Diff(view.Ref, view.Bundles, want, sum.Now)); err != nil {
		return err
	}
	if err := r.history.Trim(ctx, maker.past, needed); err != nil {
		return err
	}
	return r.bundles.PruneSecrets(ctx, view, secrets...)
}
