package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// States of a share on a draining cluster, besides Pending, Moving and Removing.
const (
	stateBlocked = "Blocked"
	stateStaying = "Staying"
)

// Drain is what is left on clusters that are being drained.
type Drain struct {
	Clusters []string `json:"clusters"`
	// Shares come from Bundles, which outlast both a workload and its row in a status.
	Shares []Remnant `json:"shares"`
	// Orphans counts workloads that run there without a Bundle, which no drain moves.
	Orphans  int32    `json:"orphans,omitempty"`
	Warnings Warnings `json:"warnings,omitempty"`

	// unseen and undrained are the clusters whose taint the hub has yet to see, or someone has removed.
	unseen, undrained []string
}

// Remnant is one workload's share on a draining cluster.
type Remnant struct {
	v1alpha1.WorkloadReference `json:",inline"`

	Cluster  string `json:"cluster"`
	Replicas int32  `json:"replicas"`
	State    string `json:"state"`
	Message  string `json:"message"`
	// Settled is true if no wait will remove it: the workload tolerates the drain, or the order to
	// remove it awaits a silent cluster.
	Settled bool `json:"settled"`
}

// Draining reports on clusters that have the drain taint.
func Draining(ctx context.Context, hub *read.Hub, clusters []string) (*Drain, error) {
	registered, err := read.List[v1alpha1.RemoteCluster](ctx, hub, read.RemoteClusters)
	if apierrors.IsNotFound(err) {
		return nil, read.ErrNotInstalled
	} else if err != nil {
		return nil, err
	}
	found, err := Find(ctx, hub, Scope{All: true, Namespace: metav1.NamespaceDefault, Kinds: WorkloadKinds()})
	if errors.Is(err, errNoRights) {
		found = &Overview{Warnings: Warnings{"You may not list workloads, so this can't say what holds them up."}}
	} else if err != nil {
		return nil, err
	}
	workloads := map[v1alpha1.WorkloadReference]*Workload{}
	for i, w := range found.Workloads {
		workloads[w.WorkloadReference] = &found.Workloads[i]
	}

	d := &Drain{Clusters: clusters, Shares: []Remnant{}, Warnings: append(found.Warnings, hubWarnings(ctx, hub)...)}
	for _, name := range clusters {
		i := slices.IndexFunc(registered, func(rc v1alpha1.RemoteCluster) bool { return rc.Name == name })
		if i < 0 {
			return nil, NoSuchCluster(name)
		}
		if err := d.add(ctx, hub, &registered[i], workloads); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(d.Shares, func(a, b Remnant) int {
		return cmp.Or(severity(a.State)-severity(b.State), cmp.Compare(a.String(), b.String()))
	})
	return d, nil
}

func (d *Drain) add(ctx context.Context, hub *read.Hub, rc *v1alpha1.RemoteCluster, workloads map[v1alpha1.WorkloadReference]*Workload) error {
	cluster := plan.ClusterOf(rc)
	cluster.Taints = slices.DeleteFunc(cluster.Taints, func(t clusterv1.Taint) bool { return t.Key != v1alpha1.TaintDrain })
	if len(cluster.Taints) == 0 {
		d.undrained = append(d.undrained, rc.Name)
		return nil
	}
	if rc.Status.ObservedGeneration < rc.Generation {
		// Until then, it may still place replicas there.
		d.unseen = append(d.unseen, rc.Name)
	}
	d.Orphans += rc.Status.OrphanCount
	type ordered struct {
		Spec v1alpha1.BundleSpec `json:"spec"`
	}
	bundles, err := read.List[ordered](ctx, hub, read.Query{Resource: read.Bundles.Resource, Namespace: names.ClusterNamespace(rc.Name)})
	orders := make([]*v1alpha1.BundleSpec, len(bundles))
	for i := range bundles {
		orders[i] = &bundles[i].Spec
	}
	d.Shares = append(d.Shares, remnantsOf(orders, cluster, workloads)...)
	return err
}

func remnantsOf(orders []*v1alpha1.BundleSpec, cluster plan.Cluster, workloads map[v1alpha1.WorkloadReference]*Workload) []Remnant {
	orders = slices.DeleteFunc(orders, func(order *v1alpha1.BundleSpec) bool { return order.Workload.Kind == bundleStateKind.Name })
	remnants, staying := make([]Remnant, len(orders)), map[string]string{}
	for i, order := range orders {
		if remnants[i] = remnantOf(order, cluster, workloads[order.Workload]); remnants[i].Settled && remnants[i].State == stateStaying {
			staying[order.Workload.Namespace] = order.Workload.String()
		}
	}
	for i, order := range orders {
		switch r, neighbour := &remnants[i], staying[order.Workload.Namespace]; {
		case !order.RemoveLast || !cluster.Live:
		case neighbour != "":
			r.State, r.Message, r.Settled = stateStaying, "It stays while "+neighbour+" has pods here, which may use its objects.", true
		default:
			r.Message = "It leaves after the pods of its namespace's other workloads."
		}
	}
	return remnants
}

// remnantOf takes nil for a workload that the user can't see.
func remnantOf(order *v1alpha1.BundleSpec, cluster plan.Cluster, w *Workload) Remnant {
	r := Remnant{WorkloadReference: order.Workload, Cluster: cluster.Name, Replicas: order.Replicas}
	is := func(state, message string) Remnant {
		r.State, r.Message = state, message
		return r
	}
	switch {
	case order.Remove && cluster.Live:
		return is(v1alpha1.ReasonRemoving, "The last pods are stopping.")
	case order.Remove:
		r.Settled = true
		return is(v1alpha1.ReasonRemoving, "The cluster is silent. It removes these pods when it returns.")
	case w == nil:
		return is(StatePending, "Waiting for the hub to move it.")
	}
	switch tolerated, until := w.tolerates(cluster.Taints); {
	case tolerated && until.IsZero():
		r.Settled = true
		return is(stateStaying, "Its spec.placement.tolerations let it stay.")
	case tolerated:
		return is(stateStaying, "Its spec.placement.tolerations let it stay until "+until.Local().Format(time.DateTime)+".")
	case w.Stalled && !w.RolloutFailed():
		return is(stateBlocked, "Nothing moves until this is mended: "+w.Message)
	case w.pinned && w.State != StatePending && w.State != v1alpha1.ReasonRemoving:
		return is(stateBlocked, "Its spec.volumes is Pinned, and a move carries no data. To move it without its data, set spec.volumes to Disposable.")
	case w.Placement.Reason == v1alpha1.ReasonUnplaced:
		return is(stateBlocked, w.Placement.Message+" Widen spec.placement, open another cluster, or scale down.")
	case w.Placement.Placed || w.State == StatePending:
		return is(StatePending, "Waiting for the hub to move it.")
	}
	for _, share := range w.Clusters {
		if share.Name != cluster.Name && share.State == v1alpha1.ShareFailing && len(share.Problems) > 0 {
			p := share.Problems[0]
			return is(stateBlocked, fmt.Sprintf("Its replicas on %s aren't ready. %s: %s", share.Name, p.Reason, p.Message))
		}
	}
	return is(v1alpha1.ReasonMoving, w.Placement.Message)
}

// tolerates asks the planner whether it would use a cluster with these taints, and until when.
// A zero time is for ever.
func (w *Workload) tolerates(taints []clusterv1.Taint) (tolerated bool, until time.Time) {
	// Paused, a rollout sets no timer of its own.
	policy, err := plan.Compile(&v1alpha1.FleetSpec{Placement: &v1alpha1.Placement{Tolerations: w.tolerations}, Rollout: &v1alpha1.Rollout{Paused: true}})
	if err != nil || len(w.tolerations) == 0 {
		return false, until
	}
	result, err := plan.Plan(plan.Input{
		Count: 1, Policy: policy, Revision: w.Revision, Now: time.Now(),
		Clusters: []plan.Cluster{{Taints: taints, Joined: true, Live: true}},
	})
	return err == nil && result.Unplaced == 0, result.RequeueAt
}

func (d *Drain) awaited() []Remnant {
	return slices.DeleteFunc(slices.Clone(d.Shares), func(r Remnant) bool { return r.Settled })
}

// Outcome implements Progress.
func (d *Drain) Outcome() (over bool, err error) {
	switch awaited := d.awaited(); {
	case len(d.undrained) > 0:
		return true, fmt.Errorf("the drain was called off: someone uncordoned %s", text.List(d.undrained))
	case len(awaited) > 0:
		return false, fmt.Errorf("%s yet to leave. The drain goes on until \"kubectl flotilla uncordon\"\n%s", workloadsOf(awaited), d.sentence(awaited[0]))
	case len(d.unseen) > 0:
		return false, errors.New("the hub hasn't acted on the drain yet")
	default:
		return true, nil
	}
}

func (d *Drain) label(r Remnant) string {
	if len(d.Clusters) > 1 {
		return qualified(r.WorkloadReference) + " on " + r.Cluster
	}
	return qualified(r.WorkloadReference)
}

func (d *Drain) sentence(r Remnant) string { return d.label(r) + ": " + r.State + ". " + r.Message }

func (d *Drain) headline() screen.Line {
	clusters, awaited := text.List(d.Clusters), d.awaited()
	holding := slices.DeleteFunc(slices.Clone(awaited), func(r Remnant) bool { return r.Replicas == 0 })
	var replicas int64
	for _, r := range holding {
		replicas += int64(r.Replicas)
	}
	switch over, err := d.Outcome(); {
	case over && err != nil:
		return screen.Bad.Textf("No longer draining %s.", text.List(d.undrained))
	case over && len(d.Shares) > 0:
		return screen.Good.Textf("Drained %s, except for:", clusters)
	case over:
		return screen.Good.Textf("Drained %s.", clusters)
	case len(awaited) == 0:
		return screen.Bold.Textf("Draining %s: waiting for the hub.", clusters)
	case replicas == 0:
		return screen.Bold.Textf("Draining %s: the last pods are stopping.", clusters)
	default:
		return screen.Bold.Textf("Draining %s: %s of %s left.", clusters, text.Count(replicas, "replica"), workloadsOf(holding))
	}
}

func workloadsOf(shares []Remnant) string {
	return counted(len(groups(shares, Remnant.String)), "workload")
}

// Log implements Progress.
func (d *Drain) Log() []string {
	return slices.Concat([]string{d.headline().String()}, collect(d.Shares, d.sentence), d.Warnings)
}

// Lines implements Report.
func (d *Drain) Lines(s screen.Screen, _ time.Time) []screen.Line {
	var table, orphans []screen.Line
	if len(d.Shares) > 0 {
		table = screen.Table(s, []screen.Column[Remnant]{
			{Title: "WORKLOAD", Cell: func(r Remnant) screen.Line { return screen.Plain.Text(d.label(r)) }},
			{Title: "LEFT HERE", Cell: func(r Remnant) screen.Line {
				if r.State == v1alpha1.ReasonRemoving {
					// Its share is 0, and its pods aren't gone.
					return nil
				}
				return screen.Plain.Textf("%d", r.Replicas)
			}},
			{Title: "STATUS", Cell: func(r Remnant) screen.Line { return stateText(r.State) }},
		}, d.Shares)
	}
	if d.Orphans > 0 {
		orphans = s.Paragraph(screen.Busy.Textf(`A drain doesn't move orphans, of which there are %d here: see "kubectl flotilla orphans".`, d.Orphans))
	}
	why := collect(groups(d.Shares, func(r Remnant) string { return r.Message }), func(alike []Remnant) screen.Line {
		return note(alike[0].State, text.List(collect(alike, d.label)), alike[0].Message)
	})
	return screen.Sections(s.Paragraph(d.headline()), table, notes(s, why), orphans, d.Warnings.lines(s))
}
