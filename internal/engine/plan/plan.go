// Package plan decides how many of a workload's replicas each cluster runs, and of which revision.
// It is pure. It first finds the target, then the part of the way there that is safe now, and then
// the clusters that may take the current revision.
//
// The caller stores Result.Memory, then raises shares, then lowers them. It may crash between any
// two of those writes, but must never plan from a view that is older than its own last write.
package plan

import (
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// Input is everything that a plan depends on.
type Input struct {
	// Namespace and Name break ties, so that equal workloads spread over equal clusters.
	Namespace, Name string
	Count           int32
	// Ordered is true for a StatefulSet, which drops its highest ordinals, ready or not.
	Ordered bool
	Policy  Policy
	// Revision is the current one. History lists the others that can still be rendered.
	Revision string
	History  []string
	// Approve and Rebalance are the workload's annotations of those names.
	Approve, Rebalance string

	Clusters []Cluster
	Silence  Silence
	// Capacity is called only when strategy Capacity or Packed has replicas to place.
	Capacity CapacityChecker

	Observed map[string]ObservedShare
	State    State
	Now      time.Time
	// Explain asks for Result.Reasons. It makes a plan slower in a large fleet.
	Explain bool
}

// CapacityChecker tells the planner how much free capacity clusters have.
type CapacityChecker interface {
	// Fit returns how many more pods of a revision fit on a cluster, beyond all the pods that are assigned to the cluster.
	Fit(cluster, revision string) (int64, error)
}

// Assignment is what one cluster is told to run.
type Assignment struct {
	Replicas int32
	Revision string
	// Replaced marks a share that was replaced elsewhere while its cluster was silent.
	Replaced bool
}

// ObservedShare is a cluster's last order, and what the cluster last said of it.
type ObservedShare struct {
	Assignment
	// Proven is the last revision that was ready there.
	Proven string
	// Problem is the commonest reason why pods aren't ready there.
	Problem string

	// Acknowledged is true when the cluster has answered this order. Only then do the fields below count.
	Acknowledged bool
	// Done is true when the pods are exactly the share, all of its revision, and ready.
	Done                            bool
	Ready, Scheduled, Unschedulable int32
	// Unhealthy is true while another object of the workload isn't healthy there. Its ready pods then replace none elsewhere.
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
}

// Result is what to order now, and why.
type Result struct {
	// Shares has an entry for each cluster that should run replicas.
	Shares map[string]Share
	// Desired is how many replicas the fleet should run, and Unplaced how many of those have no
	// cluster to go to.
	Desired, Unplaced int64
	// Placed, Reason and Message make up the condition of that name.
	Placed          bool
	Reason, Message string
	Rollout         v1alpha1.RolloutStatus

	// State is the next plan's. It needs storing only if Remember is true.
	State        State
	StateChanged bool
	// RequeueAt is when a timer next runs out, or zero.
	RequeueAt time.Time
	// WantsCapacity is true when more room on some cluster would change the plan.
	WantsCapacity bool
	// Reasons says for each cluster why its target is no higher, as a clause such as "it is drained".
	// It is nil unless Input.Explain is set.
	Reasons map[string]string
}

// planner holds one plan in the making.
type planner struct {
	Input
	count int64
	// slots are in the order that breaks ties.
	slots []*slot
	// memory starts as Input.Memory and becomes Result.Memory. Its notes are in the slots meanwhile.
	memory State
	wake   time.Time
	// revised is true in the first plan of a revision, and rebalancing in the first after a request.
	revised, rebalancing bool
	wantsRoom            bool
	// awaitsData is true if replicas are unplaced because the cluster with their data can't take them.
	awaitsData bool
}

// Plan decides the shares. Its only errors are those of Input.Capacity.
func Plan(in Input) (Result, error) {
	if in.Explain {
		return planAll(&in)
	}
	p := plannerOf(&in)
	entered, partial := p.shortlist()
	if res, err := p.plan(entered); err != nil || res.Unplaced == 0 || !partial {
		return res, err
	}
	// Its message names the clusters that could have taken more.
	return planAll(&in)
}

// planAll gives the same result as Plan, with a slot for every cluster.
func planAll(in *Input) (Result, error) {
	p := plannerOf(in)
	return p.plan(p.everyone())
}

func plannerOf(in *Input) *planner {
	return &planner{Input: *in, count: int64(in.Count), memory: in.State}
}

func (p *planner) plan(entered []entrant) (Result, error) {
	p.slots = slotsOf(&p.Input, entered)
	p.noteRequests()
	p.noteRevision()
	for _, s := range p.slots {
		p.judge(s)
	}
	desired, err := p.setTargets()
	if err != nil {
		return Result{}, err
	}
	p.forgetIdleOffers()
	p.step(desired)
	rollout := p.roll()

	res := Result{
		Shares:        make(map[string]Share, len(p.Observed)),
		Desired:       desired,
		Unplaced:      desired - sum(p.slots, func(s *slot) int64 { return s.target }),
		Rollout:       rollout,
		RequeueAt:     p.wake,
		WantsCapacity: p.wantsRoom,
	}
	for _, s := range p.slots {
		if s.next > 0 {
			res.Shares[s.Name] = Share{Assignment: s.order(), Target: narrow(s.target), Stage: p.Policy.stageName(s.stage)}
		}
	}
	res.State, res.StateChanged = p.remember()
	res.Placed, res.Reason, res.Message = p.explain(&res)
	if p.Explain {
		res.Reasons = p.reasons()
	}
	return res, nil
}

// passed reports whether a deadline has passed, and otherwise asks for a plan when it has.
func (p *planner) passed(deadline time.Time) bool {
	if !p.Now.Before(deadline) {
		return true
	}
	if p.wake.IsZero() || deadline.Before(p.wake) {
		p.wake = deadline
	}
	return false
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
