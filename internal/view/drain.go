package view

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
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
	Orphans int32 `json:"orphans,omitempty"`
	// OtherPods run in the workloads' namespaces, and belong to no workload. A drain doesn't move those either.
	OtherPods []OtherPods `json:"otherPods,omitempty"`
	Warnings  Warnings    `json:"warnings,omitempty"`

	// Uncordoned lists the clusters whose drain taint someone has removed.
	Uncordoned []string `json:"-"`
	// taintUnobserved is true until the hub has observed every taint. Until then it may still place replicas there.
	taintUnobserved bool
	// unreported lists the clusters whose agents have yet to list their other pods.
	unreported []string
}

// OtherPods are pods in one namespace of a draining cluster.
type OtherPods struct {
	Cluster                string `json:"cluster"`
	v1alpha1.NamespacePods `json:",inline"`
}

// RemainingShare is one workload's share on a draining cluster.
type RemainingShare struct {
	v1alpha1.WorkloadReference `json:",inline"`

	Cluster  string `json:"cluster"`
	Replicas int32  `json:"replicas"`
	// StoppingReplicas are finishing their work, until StoppingUntil at the latest.
	StoppingReplicas int32       `json:"stoppingReplicas,omitempty"`
	StoppingUntil    metav1.Time `json:"stoppingUntil,omitzero"`
	State            string      `json:"state"`
	Message          string      `json:"message"`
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
		d.addOtherPods(rc, workloads)
	}
	slices.SortStableFunc(d.Shares, func(a, b RemainingShare) int {
		return cmp.Or(CompareStates(a.State, b.State), cmp.Compare(a.String(), b.String()))
	})
	return d
}

// addOtherPods leaves out the namespaces that have no workload, unless the user may not see all workloads.
func (d *Drain) addOtherPods(rc *v1alpha1.RemoteCluster, workloads *Overview) {
	if rc.Status.Drain == nil {
		if plan.ClusterOf(rc).Live && rc.Status.Protocol >= protocol.DrainReports {
			d.unreported = append(d.unreported, rc.Name)
		}
		return
	}
	for _, pods := range rc.Status.Drain.OtherPods {
		if len(workloads.Warnings) > 0 || slices.ContainsFunc(workloads.Workloads, func(w Workload) bool { return w.Namespace == pods.Namespace }) {
			d.OtherPods = append(d.OtherPods, OtherPods{rc.Name, pods})
		}
	}
}

// ClaimWarnings names the workloads that a drain of the clusters would move away from their volume claims.
func ClaimWarnings(clusters []DrainingCluster, workloads *Overview, now time.Time) (warnings []string) {
	index := workloads.byReference()
	drain := []clusterv1.Taint{{Key: v1alpha1.TaintDrain, Effect: clusterv1.TaintEffectNoSelect}}
	for _, c := range clusters {
		for _, b := range c.Bundles {
			if w := index[b.Workload]; w != nil {
				if tolerated, until := w.tolerates(drain, now); w.pinned || tolerated && until.IsZero() {
					continue
				}
			}
			if !b.Remove && revision.HasVolumeClaim(b.Rendered, true) {
				warnings = append(warnings, QualifiedName(b.Workload)+": "+LeavesClaims(c.RemoteCluster.Name))
			}
		}
	}
	slices.Sort(warnings)
	return warnings
}

// LeavesClaims is the warning for pods with volume claims that move off some clusters.
func LeavesClaims(clusters string) string {
	return "The pods that leave " + clusters + " have volume claims, and a move carries no data."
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
		case !bundle.RemoveLast || !cluster.Live || r.StoppingReplicas > 0 || r.State == StateBlocked:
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
	var here Share
	if w != nil {
		here = ptr.Deref(w.ShareOn(cluster.Name), here)
	}
	r.StoppingReplicas, r.StoppingUntil = here.StoppingReplicas, here.StoppingUntil
	switch {
	case bundle.Remove && cluster.Live:
		return withState(describeRemoval(here, now))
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
	case w.Placement.Placed || w.placing || w.State == StatePending:
		return withState(StatePending, "Waiting for the hub to move it.")
	}
	return withState(describeMove(w.Clusters, cluster.Name, w.Placement.Message))
}

// describeMove explains a move from a cluster, with the problem that holds it up, if there is one.
func describeMove(shares []Share, from, placement string) (state, message string) {
	var waiting string
	for _, share := range shares {
		if share.Name == from || len(share.Problems) == 0 {
			continue
		}
		p := share.Problems[0]
		why := fmt.Sprintf("Its replicas on %s aren't ready. %s: %s", share.Name, p.Reason, p.Message)
		if share.State == v1alpha1.ShareFailing {
			return StateBlocked, why
		}
		if share.State == v1alpha1.ShareProgressing && waiting == "" {
			waiting = " " + why
		}
	}
	return v1alpha1.ReasonMoving, placement + waiting
}

// describeRemoval explains a share that a live cluster has been told to remove.
func describeRemoval(share Share, now time.Time) (state, message string) {
	if i := slices.IndexFunc(share.Problems, func(p v1alpha1.Problem) bool { return p.Reason == v1alpha1.ProblemStuckTerminating }); i >= 0 {
		return StateBlocked, v1alpha1.ProblemStuckTerminating + ": " + share.Problems[i].Message
	}
	if share.StoppingReplicas == 0 {
		return v1alpha1.ReasonRemoving, "The last pods are stopping."
	}
	return v1alpha1.ReasonRemoving, fmt.Sprintf("Waiting for %s to finish, until %s at the latest.",
		text.Count(share.StoppingReplicas, "pod"), share.StoppingUntil.In(now.Location()).Format(time.DateTime))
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
	case len(d.unreported) > 0:
		return false, fmt.Errorf("the next heartbeat of %s has yet to say which other pods are left", text.List(d.unreported))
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
