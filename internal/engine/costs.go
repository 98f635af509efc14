package engine

import (
	"crypto/sha256"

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
	// byInputs is keyed by revision and cluster inputs, and prices by revision and cluster.
	byInputs map[[2]string]quota.Cost
	prices   map[[2]string]quota.Price
}

func newCosts(s *Snapshot) *costs {
	return &costs{snapshot: s, byInputs: map[[2]string]quota.Cost{}, prices: map[[2]string]quota.Price{}}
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

// on returns the cost of assigning a revision to a cluster. The pods of the revision that was last ready there
// run until this one is ready, which may be never. So the larger of the two counts.
func (c *costs) on(cluster, id string) quota.Cost {
	cost, b := c.of(cluster, id), c.snapshot.Bundles[cluster]
	if b != nil && !b.Spec.Remove && b.Status.ProvenRevision != "" && b.Status.ProvenRevision != id {
		return cost.Max(c.of(cluster, b.Status.ProvenRevision))
	}
	return cost
}

func (c *costs) of(cluster, id string) quota.Cost {
	s := c.snapshot
	if id == "" && s.Current != nil {
		// The cluster runs the workload's pods as orphans, and they are about to be taken over.
		id = s.Current.ID
	}
	rendered, err := s.Render(cluster, id)
	if err != nil {
		// Such a revision gets no new replica, so only what the Bundle has can run.
		b := s.Bundles[cluster]
		if b == nil || b.Spec.Remove {
			return quota.Cost{PerReplica: capacity.Amounts{corev1.ResourcePods: 1}}
		}
		rendered = b.Spec.Rendered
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
