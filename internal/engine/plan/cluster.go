package plan

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// sameOutage is the longest gap between two clusters turning Silent that still suggests one outage at the hub.
const sameOutage = 10 * time.Minute

// Cluster is what the planner knows about a spoke.
type Cluster struct {
	Name   string
	Labels map[string]string
	Taints []clusterv1.Taint
	// Joined is true once a heartbeat has ever arrived. Live is true while heartbeats arrive.
	// A cluster that has joined and isn't live is Silent.
	Joined, Live bool
	// Since is when Live last changed.
	Since time.Time
	// Autoscaled is true if the cluster adds nodes on demand, so that free capacity doesn't limit its share.
	Autoscaled bool
	// Disallowed, unless empty, says why no revision of this workload may run on the cluster, as a clause such as "it isn't
	// open to namespace team". Replicas move off the cluster, and it gets no new revision.
	Disallowed string
	// Unsupported, unless empty, says what the cluster lacks to run any revision, as a clause such as
	// "its agent is too old". The cluster keeps the share that it has, and gets no more.
	Unsupported string
}

// ClusterOf reads a RemoteCluster.
func ClusterOf(rc *v1alpha1.RemoteCluster) Cluster {
	c := Cluster{Name: rc.Name, Labels: rc.Labels, Taints: rc.Spec.Taints, Autoscaled: rc.Spec.Autoscaled}
	if ready := meta.FindStatusCondition(rc.Status.Conditions, v1alpha1.ConditionReady); ready != nil {
		c.Live = ready.Reason == v1alpha1.ReasonHeartbeat
		c.Joined = c.Live || ready.Reason == v1alpha1.ReasonSilent
		c.Since = ready.LastTransitionTime.Time
	}
	return c
}

// Drained reports whether the cluster has the taint of kubectl flotilla drain.
func (c *Cluster) Drained() bool {
	return slices.ContainsFunc(c.Taints, func(t clusterv1.Taint) bool {
		return t.Key == v1alpha1.TaintDrain && t.Effect == clusterv1.TaintEffectNoSelect
	})
}

// Silence says when Silent clusters may fail over. It is the same for every workload.
// The hub doesn't store it, because a restart of the hub resets it.
type Silence struct {
	// Braked is true while the brake holds back every failover. See the function Braked.
	Braked bool
	// From is the earliest time from which a cluster's silence counts: the last time that the hub started,
	// regained its API server, or released the brake.
	From time.Time
}

// Observe returns s, updated for the present state of the clusters.
func (s Silence) Observe(clusters []Cluster, now time.Time) Silence {
	braked := Braked(clusters)
	if s.Braked && !braked {
		s.From = now
	}
	s.Braked = braked
	return s
}

// Braked reports whether so many clusters are Silent that the hub is the more likely cause.
// That takes at least two clusters that turned Silent at about the same time, and more of them than are live.
func Braked(clusters []Cluster) bool {
	var live int
	var last time.Time
	var silent []time.Time
	for i := range clusters {
		switch c := &clusters[i]; {
		case !c.Joined || c.Drained():
		case c.Live:
			live++
		default:
			silent, last = append(silent, c.Since), latest(last, c.Since)
		}
	}
	silent = slices.DeleteFunc(silent, func(since time.Time) bool { return last.Sub(since) > sameOutage })
	return len(silent) >= 2 && len(silent) > live
}
