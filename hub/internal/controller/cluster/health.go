package cluster

import (
	"cmp"
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// slowResponse is how long the hub's own API server may take to respond. After that, the hub blames
// missing heartbeats on its API server and not on the spokes.
const slowResponse = 2 * time.Second

// readyCondition derives the Ready condition from the cluster's heartbeat. It also returns how long the
// cluster stays live without another heartbeat.
func (r *reconciler) readyCondition(ctx context.Context, rc *v1alpha1.RemoteCluster) (metav1.Condition, time.Duration, error) {
	was := plan.ClusterOf(rc)
	interval := time.Duration(rc.Spec.HeartbeatSeconds) * time.Second
	remaining := func() time.Duration {
		now := r.clock.Now()
		last, watchingSince := r.heartbeats.get(rc.Name, now)
		return liveUntil(last.lastHeartbeat, watchingSince, was.Live, interval).Sub(now)
	}
	if was.Live && remaining() <= 0 {
		if err := r.refreshLeaseUncached(ctx, rc.Name); err != nil {
			return metav1.Condition{}, 0, err
		}
	}

	ready := metav1.Condition{Type: v1alpha1.ConditionReady}
	left := remaining()
	last, _ := r.heartbeats.get(rc.Name, r.clock.Now())
	switch {
	case last.holder != "" && last.holder != rc.Spec.ClusterID:
		// A replacement cluster isn't ready on its predecessor's heartbeat.
		ready.Status, ready.Reason = metav1.ConditionUnknown, v1alpha1.ReasonSilent
		ready.Message = "The last heartbeat came from another cluster than the one in spec.clusterID."
	case left > 0:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, v1alpha1.ReasonHeartbeat, "The agent's heartbeat arrives."
	case was.Joined || !last.renewTime.IsZero():
		ready.Status, ready.Reason = metav1.ConditionUnknown, v1alpha1.ReasonSilent
		ready.Message = "The agent's heartbeat has stopped. Its pods are left running. See the agent's log on the spoke: " +
			"kubectl logs -n flotilla-agent deploy/flotilla-agent"
	default:
		ready.Status, ready.Reason = metav1.ConditionFalse, v1alpha1.ReasonNeverJoined
		ready.Message = fmt.Sprintf("No heartbeat yet. To install the agent: kubectl flotilla join %s --spoke-context CONTEXT", rc.Name)
	}
	if rc.Spec.KubeconfigSecretRef != nil && ready.Status != metav1.ConditionTrue {
		ready.Message = cmp.Or(text.Line(rc.Status.PushError, v1alpha1.MaxMessageLength), "The hub is waiting for the spoke's API server.")
	}
	return ready, max(0, left), nil
}

// refreshLeaseUncached reads the Lease from the API server before a cluster is marked Silent. The fault
// may be at the hub: a stalled watch, or an API server that no agent can reach either.
func (r *reconciler) refreshLeaseUncached(ctx context.Context, cluster string) error {
	var lease coordinationv1.Lease
	start := r.clock.Now()
	err := client.IgnoreNotFound(r.uncached.Get(ctx, client.ObjectKey{Namespace: names.ClusterNamespace(cluster), Name: names.Agent}, &lease))
	if err != nil || r.clock.Since(start) > slowResponse {
		r.failoverClock.MarkAPIServerUnreachable()
	}
	if err != nil {
		return fmt.Errorf("reading the Lease: %w", err)
	}
	r.markAPIServerReachable()
	r.heartbeats.observe(cluster, &lease, r.clock.Now())
	return nil
}

// markAPIServerReachable records that the hub's API server works. After an outage, it restarts every cluster's timeout.
func (r *reconciler) markAPIServerReachable() {
	if now := r.clock.Now(); r.failoverClock.MarkAPIServerReachable(now) {
		r.heartbeats.restartTimeouts(now)
	}
}

func renewTimeOf(lease *coordinationv1.Lease) time.Time {
	if lease.Spec.RenewTime == nil {
		return time.Time{}
	}
	return lease.Spec.RenewTime.Time
}
