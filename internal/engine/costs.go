package engine

import (
	"crypto/sha256"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/engine/quota"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
)

// costs finds what a workload's revisions cost on clusters, for one decision.
type costs struct {
	snapshot *Snapshot
	// guess prices the pods of a revision that the hub doesn't know, such as an earlier hub's, as those of the current revision.
	// Without it they request nothing. A guess is right for a charge, but must not let a revision replace those pods for free.
	guess bool
	// byInputs is keyed by revision and cluster inputs, and prices by revision and cluster.
	byInputs map[[2]string]quota.Cost
	prices   map[[2]string]quota.Price
}

func newCosts(s *Snapshot, guess bool) *costs {
	return &costs{snapshot: s, guess: guess, byInputs: map[[2]string]quota.Cost{}, prices: map[[2]string]quota.Price{}}
}

// shares adds the costs to assignments, by cluster, that a state was stored for.
func (c *costs) shares(assignments map[string]plan.Assignment, state plan.State) (shares []quota.Share) {
	for _, h := range plan.Holdings(assignments, state) {
		shares = append(shares, quota.Share{Cluster: h.Cluster, Held: h.Held, Surplus: h.Surplus, Cost: c.on(h.Cluster, h.Revision)})
	}
	return shares
}

// price implements plan.Quota's Price.
func (c *costs) price(cluster, id string) quota.Price {
	key := [2]string{id, cluster}
	price, ok := c.prices[key]
	if !ok {
		price = c.snapshot.limits.Price(c.on(cluster, id), c.snapshot.Fleet.RemoteClusters[cluster])
		c.prices[key] = price
	}
	return price
}

// on returns the cost of assigning a revision to a cluster. Pods of earlier revisions run until this one is ready,
// which may be never. So the largest counts.
func (c *costs) on(cluster, id string) quota.Cost {
	cost, b := c.of(cluster, id), c.snapshot.Bundles[cluster]
	if b == nil || b.Spec.Remove {
		return cost
	}
	for _, earlier := range []string{b.Status.ProvenRevision, c.snapshot.state.Clusters[cluster].LargerRevision} {
		// The proven revision is the spoke's word, so it must be one that the hub knows.
		if earlier != id && slices.Contains(c.snapshot.History.IDs(), earlier) {
			cost = cost.Max(c.of(cluster, earlier))
		}
	}
	return cost
}

func (c *costs) of(cluster, id string) quota.Cost {
	s := c.snapshot
	rendered, err := s.Render(cluster, id)
	if err != nil {
		switch b := s.Bundles[cluster]; {
		case b != nil && !b.Spec.Remove && (b.Spec.Revision == id || c.guess):
			rendered = b.Spec.Rendered
		case c.guess && s.Current != nil && id != s.Current.ID:
			return c.of(cluster, s.Current.ID)
		default:
			return quota.Cost{PerReplica: capacity.Amounts{corev1.ResourcePods: 1}}
		}
	}
	key := [2]string{rendered.Revision, rendered.ClusterInputs}
	cost, ok := c.byInputs[key]
	if !ok {
		cost = s.engine.costOf(rendered)
		c.byInputs[key] = cost
	}
	return cost
}

// costOf caches revision.Cost by a full hash of its input. A tenant could make two revision IDs collide.
func (e *Engine) costOf(rendered v1alpha1.Rendered) quota.Cost {
	key := costKey{objects: digestOf(rendered)}
	if rendered.ScaleTarget != nil {
		key.scaleTarget = *rendered.ScaleTarget
	}
	cost, ok := e.costs.Get(key)
	if !ok {
		// Admission refuses a revision whose pods can't be read, so it starts none.
		cost, _ = revision.Cost(rendered)
		e.costs.Add(key, cost, 4*sizeOf(&cost))
	}
	return cost
}

type costKey struct {
	objects     [sha256.Size]byte
	scaleTarget v1alpha1.ObjectReference
}
