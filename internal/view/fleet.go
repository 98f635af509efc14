package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// Fleet is the spokes, the most urgent first.
type Fleet struct {
	Clusters []Cluster `json:"clusters"`
	// Namespace is the namespace whose workloads are counted. Empty means all namespaces.
	Namespace string `json:"namespace,omitempty"`
	// Limited is true for a user who may not list RemoteClusters. Clusters then has only the
	// clusters that appear in the status of the user's workloads.
	Limited  bool     `json:"limited,omitempty"`
	Warnings Warnings `json:"warnings,omitempty"`

	// Selector is the label selector that chose the clusters.
	Selector string `json:"-"`
	// WorkloadsHidden is true if the user may not list workloads, so that no replicas are counted.
	WorkloadsHidden bool `json:"-"`
}

// Cluster is one spoke.
type Cluster struct {
	Name                   string `json:"name"`
	Health                 `json:",inline"`
	v1alpha1.ClusterReport `json:",inline"`

	// Mode is "agent", or "push" if the hub connects to the cluster.
	Mode                string                       `json:"mode,omitempty"`
	Taints              []clusterv1.Taint            `json:"taints,omitempty"`
	Allocatable         v1alpha1.Resources           `json:"allocatable,omitzero"`
	Free                v1alpha1.Resources           `json:"free,omitzero"`
	Labels              map[string]string            `json:"labels,omitempty"`
	Created             metav1.Time                  `json:"created,omitzero"`
	LastSeen            metav1.Time                  `json:"lastSeen,omitzero"`
	PendingRemovals     []v1alpha1.WorkloadReference `json:"pendingRemovals,omitempty"`
	PendingRemovalCount int32                        `json:"pendingRemovalCount,omitempty"`
	Workloads           int                          `json:"workloads"`
	Replicas            int64                        `json:"replicas"`
	ReadyReplicas       int64                        `json:"readyReplicas"`
}

// FleetScope selects clusters, and the workloads to count on them.
type FleetScope struct {
	Names     []string
	Labels    string
	Workloads Scope
}

// RemoteClusterObject is a RemoteCluster, with only the spec fields that the model needs.
type RemoteClusterObject struct {
	Object[v1alpha1.RemoteClusterStatus] `json:",inline"`

	Spec struct {
		Taints              []clusterv1.Taint `json:"taints"`
		KubeconfigSecretRef *struct{}         `json:"kubeconfigSecretRef"`
	} `json:"spec"`
}

// FleetInput is what the user was allowed to read about the fleet.
type FleetInput struct {
	RemoteClusters []RemoteClusterObject
	// Limited is true if the user may not list RemoteClusters.
	Limited bool
	// Workloads is nil if the user may not list workloads.
	Workloads *Overview
	// Leases are the agents' heartbeats.
	Leases []coordinationv1.Lease
}

// NewFleet builds the model of the clusters. It fails if the scope names an unknown cluster.
func NewFleet(scope FleetScope, in FleetInput) (*Fleet, error) {
	f := &Fleet{Clusters: lists.Map(in.RemoteClusters, newCluster), Limited: in.Limited, Selector: scope.Labels, WorkloadsHidden: in.Workloads == nil}
	if in.Workloads != nil {
		f.countWorkloads(in.Workloads)
	}
	if err := f.keepOnly(scope.Names); err != nil {
		return nil, err
	}
	lastSeen := map[string]metav1.Time{}
	for i := range in.Leases {
		lastSeen[in.Leases[i].Namespace] = lastHeartbeat(&in.Leases[i])
	}
	for i := range f.Clusters {
		f.Clusters[i].LastSeen = lastSeen[names.ClusterNamespace(f.Clusters[i].Name)]
	}
	slices.SortFunc(f.Clusters, func(a, b Cluster) int { return cmp.Or(CompareStates(a.State, b.State), cmp.Compare(a.Name, b.Name)) })
	return f, nil
}

func newCluster(rc RemoteClusterObject) Cluster {
	s, mode := rc.Status, "agent"
	if rc.Spec.KubeconfigSecretRef != nil {
		mode = "push"
	}
	return Cluster{
		// Pass the generation as observed: an edit of the spec doesn't make the heartbeat stale.
		Name: rc.Name, Health: healthOf(rc.Object, rc.Generation, s.Conditions), ClusterReport: s.ClusterReport,
		Mode: mode, Taints: rc.Spec.Taints, Allocatable: s.Allocatable, Free: s.Free,
		Labels: rc.Labels, Created: rc.CreationTimestamp, PendingRemovals: s.PendingRemovals, PendingRemovalCount: s.PendingRemovalCount,
	}
}

// countWorkloads adds up the shares on each cluster. In a Limited fleet, the shares are also the
// only source of clusters and of their health.
func (f *Fleet) countWorkloads(found *Overview) {
	if f.Warnings = found.Warnings; !found.Scope.All {
		f.Namespace = found.Scope.Namespace
	}
	index := map[string]int{}
	for i, c := range f.Clusters {
		index[c.Name] = i
	}
	for _, w := range found.Workloads {
		for _, share := range w.Clusters {
			i, ok := index[share.Name]
			if !ok && !f.Limited {
				continue
			}
			if !ok {
				i, index[share.Name] = len(f.Clusters), len(f.Clusters)
				f.Clusters = append(f.Clusters, Cluster{Name: share.Name, Health: Health{Ready: true, State: StateReady}})
			}
			c := &f.Clusters[i]
			if f.Limited && share.State == v1alpha1.ShareSilent {
				c.Health = Health{State: v1alpha1.ReasonSilent, Message: "It has stopped reporting. Its pods are left running."}
			}
			c.Workloads++
			c.Replicas += int64(share.Replicas)
			c.ReadyReplicas += int64(share.ReadyReplicas)
		}
	}
}

// keepOnly drops the clusters that aren't wanted. An empty list keeps them all.
func (f *Fleet) keepOnly(wanted []string) error {
	if len(wanted) == 0 {
		return nil
	}
	f.Clusters = slices.DeleteFunc(f.Clusters, func(c Cluster) bool { return !slices.Contains(wanted, c.Name) })
	unknown := slices.DeleteFunc(slices.Clone(wanted), func(name string) bool {
		return slices.ContainsFunc(f.Clusters, func(c Cluster) bool { return c.Name == name })
	})
	if len(unknown) > 0 {
		return NoSuchCluster(unknown...)
	}
	return nil
}

// NoSuchCluster is the error for cluster names that the hub doesn't know.
func NoSuchCluster(names ...string) error {
	return fmt.Errorf(`found no cluster named %s: "kubectl flotilla clusters" lists those that you can see`, text.List(names))
}

// lastHeartbeat is when the hub's API server last stored a renewal of the Lease. spec.renewTime
// itself comes from the agent's clock, which may be wrong.
func lastHeartbeat(lease *coordinationv1.Lease) (last metav1.Time) {
	if lease.Spec.RenewTime == nil {
		return last
	}
	for _, entry := range lease.ManagedFields {
		if entry.Time != nil && entry.Time.After(last.Time) && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.String(), `"f:renewTime"`) {
			last = *entry.Time
		}
	}
	return last
}

// Check returns nil only if the model is complete, has a cluster, and every cluster is ready.
func (f *Fleet) Check() error {
	return f.Warnings.check("cluster", len(f.Clusters), lists.Map(f.Unready(), func(c Cluster) string { return c.Name }))
}

// Unready lists the clusters that aren't ready.
func (f *Fleet) Unready() []Cluster {
	return slices.DeleteFunc(slices.Clone(f.Clusters), func(c Cluster) bool { return c.Ready })
}

// TaintState names the cluster's strongest taint: Drained, Cordoned or Tainted. It is empty if there is none.
func (c Cluster) TaintState() string {
	switch {
	case c.hasTaint(v1alpha1.TaintDrain):
		return "Drained"
	case c.hasTaint(v1alpha1.TaintCordon):
		return "Cordoned"
	case len(c.Taints) > 0:
		return "Tainted"
	default:
		return ""
	}
}

func (c Cluster) hasTaint(key string) bool {
	return slices.ContainsFunc(c.Taints, func(t clusterv1.Taint) bool { return t.Key == key })
}
