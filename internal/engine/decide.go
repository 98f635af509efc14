package engine

import (
	"context"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// FailoverClock tracks from when the silence of clusters counts, and whether failovers are braked.
type FailoverClock interface {
	// Observe updates the clock from the fleet's clusters. The slice may be the Fleet's own.
	Observe(clusters []plan.Cluster, now time.Time) plan.Silence
}

// DecideOptions are the inputs of a decision that don't come from the hub's objects.
type DecideOptions struct {
	Now           time.Time
	FailoverClock FailoverClock
	// Explain asks for Plan.Reasons. It makes planning slower in a large fleet.
	Explain bool
	// AfterRollout plans as if the current revision had been proven. Such a decision is for showing, and must not be written.
	AfterRollout bool
}

// DesiredBundle is what one cluster should run.
type DesiredBundle struct {
	Replicas int32
	Rendered v1alpha1.Rendered
	Adopt    bool
	// Privileged is set only for a ManifestWorkload, whose agent acts on it.
	Privileged bool
	Autoscaled bool
	Replaced   bool
}

// Decision is a plan, with its shares rendered.
type Decision struct {
	Policy plan.Policy
	Plan   plan.Result
	// Desired has an entry for each cluster with a share that the hub can render, by cluster name.
	Desired map[string]DesiredBundle
	// Untouched lists the clusters whose Bundles must stay as they are for now, whatever Desired says.
	Untouched []string
}

// Decide plans the shares and renders them. If the plan depends on free capacity, Decide also reserves
// that capacity until Engine.Release. With an error, the Decision is zero.
func (s *Snapshot) Decide(ctx context.Context, opts DecideOptions) (decision Decision, err error) {
	policy, err := s.settings.policy()
	if err != nil {
		return Decision{}, err
	}
	checker := &capacityChecker{ctx: ctx, snapshot: s, now: opts.Now, bundle: names.Bundle(s.Current.Workload)}
	defer func() { checker.reserve(decision.Desired) }()

	admission := newAdmission(s, &policy)
	in := s.planInput(&policy, admission, opts)
	in.Capacity = checker
	// The quota is always locked before the capacity, so that two plans can't wait for each other.
	quotas, err := s.beginQuota(ctx, &in)
	if err != nil {
		return Decision{}, err
	}
	defer quotas.end(&decision.Plan)
	result, err := plan.Plan(in)
	if err != nil {
		return Decision{}, err
	}
	decision = Decision{Policy: policy, Plan: result}
	s.renderShares(&decision, admission)
	s.awaitOrphans(&decision)
	s.awaitRejoins(&decision, in.Clusters, opts.Now)
	return decision, nil
}

func (s *Snapshot) planInput(policy *plan.Policy, admission *admission, opts DecideOptions) plan.Input {
	w := s.Workload
	in := plan.Input{
		Namespace: w.GetNamespace(), Name: w.GetName(), Count: s.count, StatefulSet: s.settings.StatefulSet, Policy: *policy,
		Revision: s.Current.ID, History: s.History.IDs(), State: s.state, Accepted: s.settings.encode(),
		Approve: w.GetAnnotations()[v1alpha1.AnnotationApprove], Rebalance: w.GetAnnotations()[v1alpha1.AnnotationRebalance],
		Clusters: s.clusters(), Admission: admission, Observed: make(map[string]plan.ObservedShare, len(s.Bundles)),
		Now: opts.Now, Explain: opts.Explain,
	}
	if opts.AfterRollout {
		in.State.LastGoodRevision = in.Revision
		in.Policy.Resume()
	}
	for cluster, b := range s.Bundles {
		in.Observed[cluster] = plan.ObservedShareOf(b)
	}
	s.countOrphans(&in)
	in.Silence = opts.FailoverClock.Observe(in.Clusters, opts.Now)
	return in
}
