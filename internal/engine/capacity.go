package engine

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// Release drops a workload's reservations. Call it once the Reader shows the workload's last writes to its Bundles.
func (e *Engine) Release(workload v1alpha1.WorkloadReference) {
	e.reservations.Release(names.Bundle(workload))
}

// Assume makes later decisions treat this one as written, for a caller that writes no Bundles.
// It reserves capacity for every share that rises, whatever the workload's strategy.
func (s *Snapshot) Assume(decision *Decision) {
	s.assumeQuota()
	rising := reservationsFor(decision.Desired)
	maps.DeleteFunc(rising, func(cluster string, r capacity.Reservation) bool {
		return s.Bundles[cluster] != nil && s.Bundles[cluster].Spec.Replicas >= r.Replicas
	})
	s.engine.reservations.Begin(names.Bundle(s.Current.Workload)).Commit(rising)
}

// capacityChecker implements plan.CapacityChecker for one call of Decide.
type capacityChecker struct {
	ctx      context.Context
	snapshot *Snapshot
	now      time.Time
	// transaction begins when capacity is first read, so that a plan that ignores capacity waits for no other plan.
	transaction *capacity.Transaction
	bundle      string
}

func (c *capacityChecker) Fit(cluster, revisionID string) (int64, error) {
	pod, err := c.podOn(cluster, revisionID)
	if err != nil {
		return 0, err
	}
	free, err := c.freeOn(cluster)
	if free == nil {
		return 0, err
	}
	return free.Fit(pod), nil
}

func (c *capacityChecker) FitAfterUpdate(cluster, revisionID string) (int64, error) {
	pod, err := c.podOn(cluster, revisionID)
	if err != nil {
		return 0, err
	}
	b := c.snapshot.Bundles[cluster]
	if b == nil || b.Spec.Remove || b.Status.Held != nil || b.Status.ProvenRevision != b.Spec.Revision {
		// The running pods may not be those of the Bundle, so their size is unknown.
		free, err := c.freeOn(cluster)
		if free == nil {
			return 0, err
		}
		return free.FitIfEmpty(pod), nil
	}
	old, err := c.snapshot.engine.podOf(c.bundle, b.Spec.Rendered)
	nodes := NodeLabelsOf(c.snapshot.Fleet.RemoteClusters[cluster])
	if err != nil || pod.FitsInPlaceOf(old) && pod.Nodes.Covers(old.Nodes, nodes) {
		return math.MaxInt32, err
	}
	free, err := c.freeOn(cluster)
	if free == nil {
		return 0, err
	}
	return free.FitInPlaceOf(pod, old, int64(max(0, b.Spec.Replicas-b.Status.UnschedulableReplicas))), nil
}

func (c *capacityChecker) podOn(cluster, revisionID string) (capacity.Pod, error) {
	rendered, err := c.snapshot.Render(cluster, revisionID)
	if err != nil {
		return capacity.Pod{}, err
	}
	return c.snapshot.engine.podOf(c.bundle, rendered)
}

// freeOn returns a cluster's free capacity, or nil if the cluster is gone.
func (c *capacityChecker) freeOn(cluster string) (*capacity.Free, error) {
	s := c.snapshot
	if c.transaction == nil {
		c.transaction = s.engine.reservations.Begin(c.bundle)
	}
	// Read the reservations before the Bundles. If a reservation is released in between, its Bundle is visible by then.
	reserved := c.transaction.ReservedOn(cluster)
	report, bundles, err := s.reader.Capacity(c.ctx, cluster)
	if err != nil || report == nil {
		return nil, err
	}
	return c.freeCapacity(report, bundles, reserved), nil
}

// reserve ends the transaction, if one has begun.
func (c *capacityChecker) reserve(desired map[string]DesiredBundle) {
	if c.transaction != nil {
		c.transaction.Commit(reservationsFor(desired))
	}
}

func reservationsFor(desired map[string]DesiredBundle) map[string]capacity.Reservation {
	byCluster := make(map[string]capacity.Reservation, len(desired))
	for cluster, d := range desired {
		byCluster[cluster] = capacity.Reservation{Replicas: d.Replicas, Rendered: d.Rendered}
	}
	return byCluster
}

// freeCapacity is a cluster's reported capacity, less the pods that are assigned to the cluster and that the
// report doesn't include yet. reserved is by Bundle name.
func (c *capacityChecker) freeCapacity(report *v1alpha1.Capacity, bundles []v1alpha1.Bundle, reserved map[string]capacity.Reservation) *capacity.Free {
	assigned, written := map[string]capacity.Reservation{}, map[string]*v1alpha1.Bundle{}
	maps.Copy(assigned, reserved)
	for i := range bundles {
		b := &bundles[i]
		if b.Spec.Replicas > assigned[b.Name].Replicas {
			assigned[b.Name] = capacity.Reservation{Replicas: b.Spec.Replicas, Rendered: b.Spec.Rendered}
		}
		written[b.Name] = b
	}

	free, counted := capacity.FreeOf(report), capacity.CountedOf(report)
	for _, bundle := range slices.Sorted(maps.Keys(assigned)) {
		share, b := assigned[bundle], cmp.Or(written[bundle], &v1alpha1.Bundle{})
		// All of the workload's own replicas count, or a share that starts no pod would grow with each plan.
		if bundle != c.bundle {
			share.Replicas = capacity.Expected(b, share.Replicas, c.now)
		}
		if pending := counted.Pending(bundle, share.Replicas, &b.Status); pending > 0 {
			// Skip a Bundle whose pod can't be read: another workload's error must not stall this workload.
			if pod, err := c.snapshot.engine.podOf(bundle, share.Rendered); err == nil {
				free.Reserve(pod, pending)
			}
		}
	}
	return free
}

// podKey identifies the pod of a rendered revision.
type podKey struct{ bundle, revision, clusterInputs string }

func (e *Engine) podOf(bundle string, rendered v1alpha1.Rendered) (capacity.Pod, error) {
	key := podKey{bundle, rendered.Revision, rendered.ClusterInputs}
	if pod, ok := e.pods.Get(key); ok {
		return pod, nil
	}
	template, err := revision.Pod(rendered)
	if err != nil {
		return capacity.Pod{}, err
	}
	pod := capacity.PodOf(&template.Spec)
	e.pods.Add(key, pod, 2*sizeOf(&pod))
	return pod, nil
}
