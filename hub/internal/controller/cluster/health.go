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
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

const (
	// slowResponse is how long the hub's own API server may take to respond. After that, it may be the cause of
	// missing heartbeats.
	slowResponse = 2 * time.Second
	// doubtRecheck is how often the hub reads the Lease of a cluster that turned Silent while the API server was slow.
	doubtRecheck = 10 * time.Second
)

// readyCondition derives the Ready condition from the cluster's heartbeat. It also returns when to derive it again,
// if no heartbeat arrives.
func (r *reconciler) readyCondition(ctx context.Context, rc *v1alpha1.RemoteCluster) (metav1.Condition, time.Duration, error) {
	was := plan.ClusterOf(rc)
	interval := time.Duration(rc.Spec.HeartbeatSeconds) * time.Second
	observe := func() (last observedLease, remaining time.Duration) {
		now := r.clock.Now()
		last, watchingSince := r.heartbeats.get(rc.Name, now)
		return last, liveUntil(last, watchingSince, was.Live, interval).Sub(now)
	}
	if last, left := observe(); left <= 0 && (was.Live || last.inDoubt) {
		err := r.refreshLeaseUncached(ctx, rc.Name)
		// A read that keeps failing is worth one more timeout, as a slow one is.
		if err != nil && was.Live && last.excusedAt.IsZero() && -left < missedHeartbeats*interval {
			return metav1.Condition{}, 0, err
		}
	}

	ready := metav1.Condition{Type: v1alpha1.ConditionReady}
	last, left := observe()
	switch {
	case last.holder != "" && last.holder != rc.Spec.ClusterID:
		// A replacement cluster isn't ready on its predecessor's heartbeat.
		ready.Status, ready.Reason = metav1.ConditionUnknown, v1alpha1.ReasonSilent
		ready.Message = "The last heartbeat came from another cluster than the one in spec.clusterID."
	case left > 0:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, v1alpha1.ReasonHeartbeat, "The agent's heartbeat arrives."
	case last.inDoubt:
		ready.Status, ready.Reason = metav1.ConditionUnknown, v1alpha1.ReasonSilent
		ready.Message = "No heartbeat arrives, and the hub's own API server is slow. Its pods are left running, and nothing fails over until that server recovers."
		return ready, doubtRecheck, nil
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

// slowRead is a read of a Lease that took longer than slowResponse.
type slowRead struct {
	endedAt time.Time
	err     error
}

// refreshLeaseUncached reads the Lease from the API server before a cluster is marked Silent. The fault
// may be at the hub: a stalled watch, or an API server that no agent can reach either.
func (r *reconciler) refreshLeaseUncached(ctx context.Context, cluster string) error {
	if slow := r.slowRead.Load(); slow != nil && r.clock.Since(slow.endedAt) < doubtRecheck {
		// One slow read speaks for all clusters. A read for each would occupy the workers for minutes.
		r.heartbeats.setInDoubt(cluster, true)
		return slow.err
	}
	ctx, cancel := context.WithTimeout(ctx, process.CallTimeout)
	defer cancel()
	var lease coordinationv1.Lease
	start := r.clock.Now()
	err := client.IgnoreNotFound(r.uncached.Get(ctx, client.ObjectKey{Namespace: names.ClusterNamespace(cluster), Name: names.Agent}, &lease))
	if err != nil {
		err = fmt.Errorf("reading the Lease: %w", err)
	}
	slow := r.clock.Since(start) > slowResponse
	if slow {
		r.slowRead.Store(&slowRead{endedAt: r.clock.Now(), err: err})
	}
	inDoubt := err != nil || slow
	r.heartbeats.setInDoubt(cluster, inDoubt)
	if inDoubt {
		r.failoverClock.MarkAPIServerUnreachable()
		r.failoverClock.HoldUntil(r.clock.Now().Add(2*doubtRecheck + process.CallTimeout))
	}
	if err != nil {
		return err
	}
	r.markAPIServerReachable()
	r.heartbeats.observe(cluster, &lease, r.clock.Now())
	return nil
}

// markAPIServerReachable records that the hub's API server works. After an outage, it excuses every cluster.
func (r *reconciler) markAPIServerReachable() {
	if now := r.clock.Now(); r.failoverClock.MarkAPIServerReachable(now) {
		r.heartbeats.excuseAll(now)
	}
}

func renewTimeOf(lease *coordinationv1.Lease) time.Time {
	if lease.Spec.RenewTime == nil {
		return time.Time{}
	}
	return lease.Spec.RenewTime.Time
}
