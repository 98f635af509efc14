// Package engine goes from a workload and the hub's objects to what each cluster should run. It
// calls no API server, so the hub acts on the same answer that "kubectl flotilla plan" shows.
package engine

import (
	"cmp"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// Engine holds caches that all workloads share. Losing an entry changes no decision.
type Engine struct {
	decoded    *lru.Cache[types.UID, *revision.Content]
	rendered   *lru.Cache[renderKey, v1alpha1.Rendered]
	privileges *lru.Cache[renderKey, string]
	pods       *lru.Cache[podKey, capacity.Pod]
}

// New returns a Decider, which goroutines may share.
func New() *Engine {
	return &Engine{
		decoded:    newCache[types.UID, *revision.Content](1024),
		rendered:   newCache[renderKey, v1alpha1.Rendered](1024),
		privileges: newCache[renderKey, string](16384),
		pods:       newCache[podKey, capacity.Pod](4096),
	}
}

func newCache[K comparable, V any](size int) *lru.Cache[K, V] {
	cache, err := lru.New[K, V](size)
	utilruntime.Must(err)
	return cache
}

// Facts are what the hub holds about one workload. Nothing in them is changed.
type Facts struct {
	Kind     kinds.Kind
	Workload v1alpha1.Workload
	Inputs   revision.Source
	History  History
	// NamespaceLabels are those of its namespace at the hub.
	NamespaceLabels map[string]string
	// Decided has the clusters that its OCM Placement selects, and is nil if it names none.
	Decided sets.Set[string]
	Fleet   *Fleet
	// Bundles are the workload's on the clusters of Fleet, by cluster.
	Bundles map[string]*v1alpha1.Bundle
}

// Draft is a workload with its current revision, ready to be decided on.
type Draft struct {
	Facts
	Current *revision.Revision

	decider *Engine
}

// Draft builds the current revision. Its errors are those of revision.Build.
func (d *Engine) Draft(facts Facts) (*Draft, error) {
	if err := names.CheckNamespace(facts.Workload.GetNamespace()); err != nil {
		return nil, &revision.InvalidError{Err: err}
	}
	previous, err := d.Content(facts.History, facts.History.Latest())
	if err != nil {
		return nil, err
	}
	current, err := revision.Build(facts.Kind, facts.Workload, facts.Inputs, previous)
	if err != nil {
		return nil, err
	}
	return &Draft{Facts: facts, Current: current, decider: d}, nil
}

// Moment is what a decision depends on besides the workload's own Facts.
type Moment struct {
	Now time.Time
	// Silence judges the fleet's silent clusters. The slice may be the Fleet's own.
	Silence func([]plan.Cluster, time.Time) plan.Silence
	// Fit says how many more of the rendered pods a cluster has room for.
	Fit func(*v1alpha1.RemoteCluster, v1alpha1.Rendered) (int64, error)
}

// DesiredBundle is what one cluster should run.
type DesiredBundle struct {
	Replicas int32
	Rendered v1alpha1.Rendered
	Adopt    bool
	// Privileged is set only for a ManifestWorkload, whose agent acts on it.
	Privileged bool
	Replaced   bool
}

// Decision is a plan, with its shares turned into orders by cluster.
type Decision struct {
	Policy  plan.Policy
	Plan    plan.Result
	Desired map[string]DesiredBundle
	// Untouched lists the clusters whose Bundles stay as they are for now, whatever their orders.
	Untouched []string
}

// Decide plans and renders. With an error, the Decision is zero.
func (d *Draft) Decide(at Moment) (Decision, error) {
	w := d.Workload
	policy, err := d.policy()
	if err != nil {
		return Decision{}, &revision.InvalidError{Err: err}
	}
	in := plan.Input{
		Namespace: w.GetNamespace(), Name: w.GetName(), Count: w.Count(), Ordered: d.ordered(), Policy: policy,
		Revision: d.Current.ID, History: d.History.IDs(), State: d.History.State(),
		Approve: w.GetAnnotations()[v1alpha1.AnnotationApprove], Rebalance: w.GetAnnotations()[v1alpha1.AnnotationRebalance],
		Clusters: d.clusters(&policy), Current: make(map[string]plan.Current, len(d.Bundles)), Now: at.Now,
	}
	for cluster, b := range d.Bundles {
		in.Current[cluster] = plan.CurrentOf(b)
	}
	d.countOrphans(&in)
	in.Silence = at.Silence(in.Clusters, at.Now)

	var fitErr error
	in.Room = func(cluster, id string) int64 {
		var fit int64
		rendered, err := d.Render(cluster, id)
		if err == nil {
			fit, err = at.Fit(d.Fleet.RemoteClusters[cluster], rendered)
		}
		fitErr = cmp.Or(fitErr, err)
		return fit
	}
	result := plan.Plan(in)
	if fitErr != nil {
		return Decision{}, fitErr
	}
	orders, err := d.orders(result.Shares, w.GetAnnotations()[v1alpha1.AnnotationAdopt] == "true")
	if err != nil {
		return Decision{}, err
	}
	decision := Decision{Policy: policy, Plan: result, Desired: orders}
	d.awaitRejoins(&decision, in.Clusters, at.Now)
	return decision, nil
}
