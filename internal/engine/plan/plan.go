// Package plan decides how many of a workload's replicas each cluster runs, and of which revision.
// It is pure. Start reading at planner.plan, which lists the steps.
//
// Three numbers describe a cluster. Its share is how many replicas it is assigned now. Its target is the
// share that it should end with. Its next share is the step towards the target that is safe to take now.
//
// The caller must store Result.State first, then raise shares, then lower shares. It may crash between any
// two of those writes, but must never plan from a view that is older than its own last write.
package plan

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/quota"
)

// Input is everything that a plan depends on.
type Input struct {
	// Namespace and Name break ties, so that equal workloads spread over equal clusters.
	Namespace, Name string
	Count           int32
	// StatefulSet is true if the replicas belong to a StatefulSet, whose scale-down removes the highest ordinals, ready or not.
	StatefulSet bool
	Policy      Policy
	// Revision is the current revision. History lists the stored revisions, oldest first.
	Revision string
	History  []string
	// Approve and Rebalance are the workload's annotations of those names.
	Approve, Rebalance string
	// Accepted is the caller's record of what Policy was made from. The planner only stores it in the State.
	Accepted json.RawMessage

	Clusters []Cluster
	Silence  Silence
	// Admission may be nil, if every cluster can run every revision.
	Admission Admission
	// Capacity is called only when strategy Capacity or Packed has replicas to place or to update.
	Capacity CapacityChecker
	// Quota is nil if the namespace has none.
	Quota *Quota

	// Observed has the workload's existing shares, by cluster name.
	Observed map[string]ObservedShare
	// State is the Result.State of the previous plan.
	State State
	Now   time.Time
	// Explain asks for Result.Reasons. It makes a plan slower in a large fleet.
	Explain bool
}

// CapacityChecker tells the planner how much free capacity clusters have.
type CapacityChecker interface {
	// Fit returns how many more pods of a revision fit on a cluster, beyond all the pods that are assigned to the cluster.
	Fit(cluster, revision string) (int64, error)
	// FitAfterUpdate returns at most how many pods of a revision fit on a cluster, once the workload's pods there have gone.
	FitAfterUpdate(cluster, revision string) (int64, error)
}

// Assignment is the part of a Bundle's spec that the planner decides.
type Assignment struct {
	Replicas int32
	Revision string
	// Replaced marks a share whose replicas were started on other clusters while its own cluster was Silent.
	Replaced bool
}

// ObservedShare is a cluster's current assignment, and the cluster's last report on it.
type ObservedShare struct {
	Assignment
	// ProvenRevision is the last revision that was fully ready on the cluster.
	ProvenRevision string
	// Problem is the most common reason why pods aren't ready on the cluster.
	Problem string
	// Failing is true if there is a problem other than a lack of room or a transient wait.
	Failing bool
	// AwaitsStopping is true while pods are within their grace period, and waiting for those may explain every problem.
	AwaitsStopping bool
	// Incident is a problem that says nothing about the revision, such as a lost node. That is neither Problem nor Failing.
	Incident string
	// Diverged is true while the cluster runs a spec from before the hub was restored or rebuilt. Assignment is then that spec's.
	Diverged bool

	// Acknowledged is true when the report is about this assignment. The fields below are valid only then.
	Acknowledged bool
	// Done is true when the cluster has exactly the assigned number of pods, all ready and all of the assigned revision.
	Done                            bool
	Ready, Scheduled, Unschedulable int32
	// Updated and OldPods count the pods of the assigned revision and of others. At least UpdatedReady of the former are ready.
	Updated, OldPods, UpdatedReady int32
	// Down is true if no pod is ready, except between two crashes.
	Down bool
	// Unhealthy is true while an object of the workload, other than the scaled one, is unhealthy on the cluster.
	// The cluster's ready pods then don't count as replacements in a move.
	Unhealthy bool
	// ReadySpan is one more than a StatefulSet's highest ready ordinal.
	ReadySpan int32
}

// Share is a workload's part on one cluster.
type Share struct {
	Assignment
	// Target is what the share will be once every move is over.
	Target int32
	// Stage is empty unless the policy has stages.
	Stage string
	// Trial is true for one replica beyond the count, which proves a revision that no other share's cluster can run.
	Trial bool
	// DeferredFor, unless empty, is why the cluster can't take the current revision.
	DeferredFor string
}

// Result is what to assign now, and why.
type Result struct {
	// Shares has an entry for each cluster that should run replicas.
	Shares map[string]Share
	// Desired is how many replicas the fleet should run. Unplaced is how many of them no cluster can take.
	Desired, Unplaced int64
	// Placed, Reason and Message make up the workload's Placed condition.
	Placed          bool
	Reason, Message string
	Rollout         v1alpha1.RolloutStatus

	// State is the input of the next plan. It needs storing only if StateChanged is true.
	State        State
	StateChanged bool
	// ApprovedStage is the stage whose approval this plan has accepted, if any. State may lack it, because an
	// approval can complete the rollout at once.
	ApprovedStage string
	// RolledBack is true while the clusters are sent back to the last good revision, even if some can't return to it.
	RolledBack bool
	// RequeueAt is when the next timer expires, or zero if no timer runs.
	RequeueAt time.Time
	// WantsCapacity is true when more free capacity on some cluster would change the plan.
	WantsCapacity bool
	// WantsQuota is true when more room in a quota would change the plan. RevisionAwaitsQuota is true if the rollout waits for that.
	WantsQuota, RevisionAwaitsQuota bool
	// WaitsForQuotas names, in order, the quotas that hold back replicas or the revision.
	WaitsForQuotas []string
	// MovesAfterRollout is true if the targets may change once the current revision is the last good one.
	MovesAfterRollout bool
	// NoClusterForRevision is true if the rollout is halted because no cluster can try the current revision.
	NoClusterForRevision bool
	// Reasons says for each cluster why its target is no higher, as a clause such as "it is drained".
	// It is nil unless Input.Explain is set.
	Reasons map[string]string
}

// planner holds the working data of one plan.
type planner struct {
	Input
	count int64
	// candidates are sorted by rank, which breaks every tie.
	candidates []*candidate
	// newState starts as Input.State and becomes Result.State. Until finishState, the state of each cluster is in its candidate.
	newState  State
	requeueAt time.Time
	// Each of these is true in the first plan after such a change by the user.
	revisionChanged, resumed, rebalancing bool
	wantsCapacity, noClusterForRevision   bool
	approvedStage                         string
	// replicasStarting is true if planner.starting is true for some cluster.
	replicasStarting bool
	// replan is true if the rollout has taken a step that changes where replicas may run.
	replan bool
	// needsAllClusters is true if the result may depend on clusters that a shortlist leaves out.
	needsAllClusters bool
	// awaitsData is true if replicas are unplaced because the cluster that has their data can't take them.
	awaitsData bool
	// admitted is how many replicas the workload has within its quotas already.
	admitted int64
	// withheld is true if replicas are unplaced because of a quota.
	withheld, wantsQuota, revisionAwaitsQuota bool
	// waitsFor has the limits that hold back replicas or the revision.
	waitsFor []*quota.Limit
}

// Plan decides the shares. Its only errors are those of Input.Capacity.
func Plan(in Input) (Result, error) { return planWith(in, !in.Explain) }

// planWith gives the same result with and without a shortlist.
func planWith(in Input, shortlist bool) (Result, error) {
	stored := in.State
	res, replan, err := planOnce(&in, shortlist)
	if err == nil && replan {
		approved := res.ApprovedStage
		in.State = stored.withRolloutOf(res.State)
		res, _, err = planOnce(&in, shortlist)
		res.ApprovedStage = approved
	}
	res.StateChanged = err == nil && !res.State.Equal(stored)
	return res, err
}

func planOnce(in *Input, shortlist bool) (res Result, replan bool, err error) {
	if shortlist {
		p := plannerOf(in)
		shortlisted, partial := p.shortlist()
		// The message about unplaced replicas gives every selected cluster's reason, so it needs the clusters that were left out.
		if res, err = p.plan(shortlisted); err != nil || !partial || res.Unplaced == 0 && !p.needsAllClusters {
			return res, p.replan, err
		}
	}
	p := plannerOf(in)
	res, err = p.plan(p.allClusters())
	return res, p.replan, err
}

// plannerOf takes in what the user has changed: a rebalance request, a new revision, a resume or an approval.
func plannerOf(in *Input) *planner {
	p := &planner{Input: *in, count: int64(in.Count), newState: in.State}
	p.acceptRebalanceRequest()
	p.trackRevision()
	return p
}

// plan runs one planning cycle over the shortlisted clusters.
func (p *planner) plan(shortlisted []rankedCluster) (Result, error) {
	// 1. Join each cluster with its observed share and its stored state.
	p.candidates = p.candidatesOf(shortlisted)

	// 2. See whether a first install is complete.
	p.trackInstallComplete()

	// 3. Classify each cluster: whether it may run replicas, how many at most, and in which tier.
	p.replicasStarting = slices.ContainsFunc(p.candidates, p.starting)
	for _, c := range p.candidates {
		p.classify(c)
		p.applyTrial(c)
	}

	// 4. Divide the count into targets: the shares that the clusters should have once every move is over. Quotas limit them.
	desired, err := p.setTargets()
	if err != nil {
		return Result{}, err
	}
	p.dropUnusedRetries()

	// 5. Move each share towards its target. A share rises at once, and falls only as its replacements turn ready.
	p.setNextShares(desired)

	// 6. Choose each share's revision. A new revision goes through the stages, a few clusters at a time.
	rollout, err := p.setRevisions()
	if err != nil {
		return Result{}, err
	}

	// 7. Report the shares, the state to store for the next plan, and the Placed condition.
	return p.result(desired, rollout), nil
}

func (p *planner) result(desired int64, rollout v1alpha1.RolloutStatus) Result {
	res := Result{
		Shares:        make(map[string]Share, len(p.Observed)),
		Desired:       desired,
		Unplaced:      desired - p.placed(),
		Rollout:       rollout,
		RequeueAt:     p.requeueAt,
		WantsCapacity: p.wantsCapacity,
		ApprovedStage: p.approvedStage,
		RolledBack:    p.rolledBack(),

		NoClusterForRevision: p.noClusterForRevision,
		WantsQuota:           p.wantsQuota,
		RevisionAwaitsQuota:  p.revisionAwaitsQuota,
		WaitsForQuotas:       quotaNames(p.waitsFor),
	}
	for _, c := range p.candidates {
		if c.nextShare > 0 {
			res.Shares[c.Name] = Share{
				Assignment: c.assignment(), Target: toInt32(c.target), Stage: p.Policy.stageName(c.stage), Trial: c.onTrial, DeferredFor: c.deferredFor,
			}
		}
		res.MovesAfterRollout = res.MovesAfterRollout || c.deferredFor != "" || c.awaitsRollout
	}
	res.State = p.finishState()
	res.Placed, res.Reason, res.Message = p.explain(&res)
	if p.Explain {
		res.Reasons = p.reasons()
	}
	return res
}

// hasPassed reports whether a deadline has passed. If not, it asks for a requeue at the deadline.
func (p *planner) hasPassed(deadline time.Time) bool {
	if !p.Now.Before(deadline) {
		return true
	}
	if p.requeueAt.IsZero() || deadline.Before(p.requeueAt) {
		p.requeueAt = deadline
	}
	return false
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
