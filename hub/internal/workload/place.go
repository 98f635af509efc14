package workload

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/aggregate"
	"github.com/flotilla-fleet/flotilla/hub/internal/bundles"
	"github.com/flotilla-fleet/flotilla/internal/names"
	"github.com/flotilla-fleet/flotilla/internal/plan"
	"github.com/flotilla-fleet/flotilla/internal/render"
	"github.com/flotilla-fleet/flotilla/internal/revision"
)

// place plans the workload and writes its Bundles, and notes in sum how far it got. It writes
// nothing unless every input is sound.
func (r *reconciler) place(ctx context.Context, w v1alpha1.Workload, sum *aggregate.Workload) error {
	view := sum.View
	if err := names.CheckNamespace(w.GetNamespace()); err != nil {
		return &revision.InvalidError{Err: err}
	}
	past, err := r.history.Read(ctx, w)
	if err != nil {
		return err
	}
	previous, err := r.history.Latest(past)
	if err != nil {
		return err
	}
	rev, err := revision.Build(r.kind, w, r.inputs.In(ctx, w.GetNamespace()), previous)
	if err != nil {
		return err
	}
	sum.Revision = rev.ID
	policy, err := plan.Compile(w.FleetSpec().Placement)
	if err != nil {
		return &revision.InvalidError{Err: err}
	}

	sum.Plan = plan.Plan(planInput(w, r.kind.Ordered, policy, view))
	want, err := orders(w, &rev.Content, view, sum.Plan)
	if err != nil {
		return err
	}

	if err := r.history.Record(ctx, w, past, &rev.Content); err != nil {
		return err
	}
	if err := r.bundles.SendSecrets(ctx, view.Ref, want, rev.Secrets); err != nil {
		return err
	}
	if err := r.bundles.Write(ctx, view, bundles.Diff(view.Ref, view.Bundles, want, sum.Now)); err != nil {
		return err
	}
	return r.bundles.PruneSecrets(ctx, view)
}

func planInput(w v1alpha1.Workload, ordered bool, policy plan.Policy, view *bundles.View) plan.Input {
	in := plan.Input{
		Namespace: w.GetNamespace(), Name: w.GetName(), Count: w.Count(), Ordered: ordered, Policy: policy,
		Current: map[string]plan.Current{},
	}
	for _, rc := range view.Fleet {
		in.Clusters = append(in.Clusters, plan.ClusterOf(rc))
	}
	for cluster, b := range view.Bundles {
		current := plan.Current{Share: plan.Share{Replicas: bundles.Running(b)}, Reported: bundles.Answered(b), Ready: b.Status.ReadyReplicas}
		// A memo that doesn't decode is forgotten, and the next write replaces it.
		_ = json.Unmarshal([]byte(bundles.Memo(b)), &current.Memo)
		in.Current[cluster] = current
	}
	return in
}

// orders turns shares into what each cluster should run.
func orders(w v1alpha1.Workload, content *revision.Content, view *bundles.View, result plan.Result) (map[string]bundles.Order, error) {
	want := map[string]bundles.Order{}
	made := map[string]v1alpha1.Rendered{}
	for _, cluster := range slices.Sorted(maps.Keys(result.Shares)) {
		share, b := result.Shares[cluster], view.Bundles[cluster]
		order := bundles.Order{Replicas: share.Replicas, Adopt: w.GetAnnotations()[v1alpha1.AnnotationAdopt] == "true"}
		if share.Memo != (plan.Memo{}) {
			memo, err := json.Marshal(share.Memo)
			if err != nil {
				return nil, err
			}
			order.Memo = string(memo)
		}

		target := targetOf(view.Fleet[cluster], b)
		inputs := content.ClusterInputs(target)
		var ok bool
		if b != nil && !b.Spec.Remove && b.Spec.Revision == content.ID() && b.Spec.ClusterInputs == inputs {
			// Not rendering again is why an upgrade of Flotilla restarts no pod.
			order.Rendered = b.Spec.Rendered
		} else if order.Rendered, ok = made[inputs]; !ok {
			var err error
			if order.Rendered, err = content.Render(target); err != nil {
				return nil, fmt.Errorf("for cluster %s: %w", cluster, err)
			}
			made[inputs] = order.Rendered
		}
		want[cluster] = order
	}
	return want, nil
}

// targetOf describes a cluster for rendering. A WorkerPool keeps the form that it first took there.
func targetOf(rc *v1alpha1.RemoteCluster, b *v1alpha1.Bundle) revision.Target {
	cluster := render.Cluster{Name: rc.Name, Domain: rc.Spec.ClusterDomain, NativeWorkerPools: rc.Status.NativeWorkerPools}
	if b != nil {
		form := b.Spec.Form
		if held := bundles.Held(b); held != nil {
			form = held.Form
		}
		if form != "" {
			cluster.NativeWorkerPools = form == v1alpha1.FormNative
		}
	}
	return revision.Target{Cluster: cluster, Labels: rc.Labels}
}
