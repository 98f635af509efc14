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

// slowAnswer is how long the hub's own API server may take before the hub suspects it, not the spoke.
const slowAnswer = 2 * time.Second

// health judges the cluster's heartbeat, and says when to judge it again.
func (r *reconciler) health(ctx context.Context, rc *v1alpha1.RemoteCluster) (metav1.Condition, time.Duration, error) {
	was := plan.ClusterOf(rc)
	beat := time.Duration(rc.Spec.HeartbeatSeconds) * time.Second
	remaining := func() time.Duration {
		now := r.clock.Now()
		last, awake := r.pulses.read(rc.Name, now)
		return liveUntil(last.heard, awake, was.Live, beat).Sub(now)
	}
	if was.Live && remaining() <= 0 {
		if err := r.listenOnceMore(ctx, rc.Name); err != nil {
			return metav1.Condition{}, 0, err
		}
	}

	ready := metav1.Condition{Type: v1alpha1.ConditionReady}
	left := remaining()
	last, _ := r.pulses.read(rc.Name, r.clock.Now())
	switch {
	case last.holder != "" && last.holder != rc.Spec.ClusterID:
		// A successor inherits no readiness.
		ready.Status, ready.Reason = metav1.ConditionUnknown, v1alpha1.ReasonSilent
		ready.Message = "The last heartbeat came from another cluster than the one in spec.clusterID."
	case left > 0:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, v1alpha1.ReasonHeartbeat, "The agent's heartbeat arrives."
	case was.Joined || !last.stamp.IsZero():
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

// listenOnceMore reads the Lease uncached. The silence may be the hub's own: a stalled watch, or an
// API server that no agent can reach either.
func (r *reconciler) listenOnceMore(ctx context.Context, cluster string) error {
	var lease coordinationv1.Lease
	asked := r.clock.Now()
	err := client.IgnoreNotFound(r.uncached.Get(ctx, client.ObjectKey{Namespace: names.ClusterNamespace(cluster), Name: names.Agent}, &lease))
	if err != nil || r.clock.Since(asked) > slowAnswer {
		r.failoverClock.MarkAPIServerUnreachable()
	}
	if err != nil {
		return fmt.Errorf("reading the Lease: %w", err)
	}
	r.hear()
	r.pulses.observe(cluster, &lease, r.clock.Now())
	return nil
}

// hear notes that the hub's API server works. If it didn't before, every cluster's allowance starts afresh.
func (r *reconciler) hear() {
	if now := r.clock.Now(); r.failoverClock.MarkAPIServerReachable(now) {
		r.pulses.wake(now)
	}
}

func stampOf(lease *coordinationv1.Lease) time.Time {
	if lease.Spec.RenewTime == nil {
		return time.Time{}
	}
	return lease.Spec.RenewTime.Time
}
