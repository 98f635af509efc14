package view

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// States of a share on a draining cluster, besides Pending, Moving and Removing.
const (
	// StateBlocked means that replicas can't move until someone acts.
	StateBlocked = "Blocked"
	// StateStaying means that the share is allowed to stay.
	StateStaying = "Staying"
)

// Drain is what is left on the clusters that are being drained.
type Drain struct {
	Clusters []string `json:"clusters"`
	// Shares come from the Bundles, because a Bundle can outlive its workload and its row in the status.
	Shares []RemainingShare `json:"shares"`
	// Orphans counts the workloads that run on the clusters without a Bundle. A drain doesn't move them.
	Orphans  int32    `json:"orphans,omitempty"`
	Warnings Warnings `json:"warnings,omitempty"`

	// Uncordoned lists the clusters whose drain taint someone has removed.
	Uncordoned []string `json:"-"`
	// taintUnobserved is true until the hub has observed every taint. Until then it may still place replicas there.
	taintUnobserved bool
}

// RemainingShare is one workload's share on a draining cluster.
type RemainingShare struct {
	v1alpha1.WorkloadReference `json:",inline"`

	Cluster  string `json:"cluster"`
	Replicas int32  `json:"replicas"`
	State    string `json:"state"`
	Message  string `json:"message"`
	// Settled is true if waiting won't remove the share: either the workload tolerates the drain,
	// or the removal waits for a Silent cluster to return.
	Settled bool `json:"settled"`
}

// DrainingCluster is a cluster that the user asked to drain, with the specs of its Bundles.
type DrainingCluster struct {
	RemoteCluster *v1alpha1.RemoteCluster
	Bundles       []*v1alpha1.BundleSpec
}

// HasDrainTaint reports whether a cluster is still marked for draining.
func HasDrainTaint(rc *v1alpha1.RemoteCluster) bool {
	return slices.ContainsFunc(rc.Spec.Taints, isDrainTaint)
}

func isDrainTaint(t clusterv1.Taint) bool { return t.Key == v1alpha1.TaintDrain }

// NewDrain lists the shares that remain on the clusters, and says why each is still there.
// workloads has the workloads that the user may see.
func NewDrain(clusters []DrainingCluster, workloads *Overview, now time.Time) *Drain {
	d := &Drain{Shares: []RemainingShare{}, Warnings: workloads.Warnings}
	index := workloads.byReference()
	for _, c := range clusters {
		rc := c.RemoteCluster
		d.Clusters = append(d.Clusters, rc.Name)
		if !HasDrainTaint(rc) {
			d.Uncordoned = append(d.Uncordoned, rc.Name)
			continue
		}
		d.taintUnobserved = d.taintUnobserved || rc.Status.ObservedGeneration < rc.Generation
		d.Orphans += rc.Status.OrphanCount
		d.Shares = append(d.Shares, c.remainingShares(index, now)...)
	}
	slices.SortStableFunc(d.Shares, func(a, b RemainingShare) int {
		return cmp.Or(CompareStates(a.State, b.State), cmp.Compare(a.String(), b.String()))
	})
	return d
}

func (c DrainingCluster) remainingShares(workloads map[v1alpha1.WorkloadReference]*Workload, now time.Time) []RemainingShare {
	cluster := plan.ClusterOf(c.RemoteCluster)
	cluster.Taints = slices.DeleteFunc(slices.Clone(cluster.Taints), func(t clusterv1.Taint) bool { return !isDrainTaint(t) })
	bundles := slices.DeleteFunc(slices.Clone(c.Bundles), func(b *v1alpha1.BundleSpec) bool { return b.Workload.Kind == BundleStateKind.Name })

	shares, stayingIn := make([]RemainingShare, len(bundles)), map[string]string{}
	for i, bundle := range bundles {
		shares[i] = remainingShare(bundle, cluster, workloads[bundle.Workload], now)
		if shares[i].Settled && shares[i].State == StateStaying {
			stayingIn[bundle.Workload.Namespace] = bundle.Workload.String()
		}
	}
	// A Bundle with removeLast waits for the pods of the other workloads in its namespace.
	for i, bundle := range bundles {
		switch r, neighbour := &shares[i], stayingIn[bundle.Workload.Namespace]; {
		case !bundle.RemoveLast || !cluster.Live:
		case neighbour != "":
			r.State, r.Message, r.Settled = StateStaying, "It stays while "+neighbour+" has pods here, which may use its objects.", true
		default:
			r.Message = "It leaves after the pods of its namespace's other workloads."
		}
	}
	return shares
}

// remainingShare explains one Bundle. w is nil if the workload is gone, or the user may not see it.
func remainingShare(bundle *v1alpha1.BundleSpec, cluster plan.Cluster, w *Workload, now time.Time) RemainingShare {
	r := RemainingShare{WorkloadReference: bundle.Workload, Cluster: cluster.Name, Replicas: bundle.Replicas}
	withState := func(state, message string) RemainingShare {
		r.State, r.Message = state, message
		return r
	}
	switch {
	case bundle.Remove && cluster.Live:
		return withState(v1alpha1.ReasonRemoving, "The last pods are stopping.")
	case bundle.Remove:
		r.Settled = true
		return withState(v1alpha1.ReasonRemoving, "The cluster is silent. It removes these pods when it returns.")
	case w == nil:
		return withState(StatePending, "Waiting for the hub to move it.")
	}
	switch tolerated, until := w.tolerates(cluster.Taints, now); {
	case tolerated && until.IsZero():
		r.Settled = true
		return withState(StateStaying, "Its spec.placement.tolerations let it stay.")
	case tolerated:
		return withState(StateStaying, "Its spec.placement.tolerations let it stay until "+until.In(now.Location()).Format(time.DateTime)+".")
	case w.frozen():
		return withState(StateBlocked, "Nothing moves until this is fixed: "+w.Message)
	case w.pinned && w.State != StatePending && w.State != v1alpha1.ReasonRemoving:
		return withState(StateBlocked, "Its spec.volumes is Pinned, and a move carries no data. To move it without its data, set spec.volumes to Disposable.")
	case w.Placement.Reason == v1alpha1.ReasonUnplaced:
		return withState(StateBlocked, w.Placement.Message+" Widen spec.placement, open another cluster, or scale down.")
	case w.Placement.Placed || w.State == StatePending:
		return withState(StatePending, "Waiting for the hub to move it.")
	}
	for _, share := range w.Clusters {
		if share.Name != cluster.Name && share.State == v1alpha1.ShareFailing && len(share.Problems) > 0 {
			p := share.Problems[0]
			return withState(StateBlocked, fmt.Sprintf("Its replicas on %s aren't ready. %s: %s", share.Name, p.Reason, p.Message))
		}
	}
	return withState(v1alpha1.ReasonMoving, w.Placement.Message)
}

// tolerates asks the planner whether the workload may use a cluster with these taints, and until
// when. A zero time means no limit.
func (w *Workload) tolerates(taints []clusterv1.Taint, now time.Time) (tolerated bool, until time.Time) {
	// Pause the rollout, so that RequeueAt can only be the end of a toleration.
	policy, err := plan.Compile(&v1alpha1.FleetSpec{Placement: &v1alpha1.Placement{Tolerations: w.tolerations}, Rollout: &v1alpha1.Rollout{Paused: true}})
	if err != nil || len(w.tolerations) == 0 {
		return false, until
	}
	result, err := plan.Plan(plan.Input{
		Count: 1, Policy: policy, Revision: w.Revision, Now: now,
		Clusters: []plan.Cluster{{Taints: taints, Joined: true, Live: true}},
	})
	return err == nil && result.Unplaced == 0, result.RequeueAt
}

// Awaited lists the shares that the drain still waits for.
func (d *Drain) Awaited() []RemainingShare {
	return slices.DeleteFunc(slices.Clone(d.Shares), func(r RemainingShare) bool { return r.Settled })
}

// Outcome reports whether the drain has ended. The error says why it failed or, if it hasn't
// ended, what it waits for.
func (d *Drain) Outcome() (over bool, err error) {
	switch awaited := d.Awaited(); {
	case len(d.Uncordoned) > 0:
		return true, fmt.Errorf("the drain was called off: someone uncordoned %s", text.List(d.Uncordoned))
	case len(awaited) > 0:
		return false, fmt.Errorf("%s yet to leave. The drain goes on until \"kubectl flotilla uncordon\"\n%s", text.Count(CountWorkloads(awaited), "workload"), d.Describe(awaited[0]))
	case d.taintUnobserved:
		return false, errors.New("the hub hasn't acted on the drain yet")
	default:
		return true, nil
	}
}

// Label names a share's workload, with the cluster if several clusters are being drained.
func (d *Drain) Label(r RemainingShare) string {
	if len(d.Clusters) > 1 {
		return QualifiedName(r.WorkloadReference) + " on " + r.Cluster
	}
	return QualifiedName(r.WorkloadReference)
}

// Describe gives a share's label, state and message as one line.
func (d *Drain) Describe(r RemainingShare) string {
	return d.Label(r) + ": " + r.State + ". " + r.Message
}

// CountWorkloads counts the distinct workloads that the shares belong to.
func CountWorkloads(shares []RemainingShare) int {
	return len(lists.GroupBy(shares, RemainingShare.String))
}
