package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// Fleet is the spokes.
type Fleet struct {
	Clusters []Cluster `json:"clusters"`
	// Namespace is the one whose workloads are counted. It is empty if all are.
	Namespace string `json:"namespace,omitempty"`
	// Limited is true for a user who may not list RemoteClusters, and so sees only the clusters
	// that the statuses of its workloads name.
	Limited  bool     `json:"limited,omitempty"`
	Warnings Warnings `json:"warnings,omitempty"`

	labels string
	// uncounted is true for a user who may list no workloads.
	uncounted bool
}

// Cluster is one spoke.
type Cluster struct {
	Name                   string `json:"name"`
	Health                 `json:",inline"`
	v1alpha1.ClusterReport `json:",inline"`

	// Mode is agent, or push where the hub dials the cluster.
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

// FleetScope picks clusters, and the workloads to count on them.
type FleetScope struct {
	Names     []string
	Labels    string
	Workloads Scope
}

// Clusters reports on as much of the fleet as the user may see.
func Clusters(ctx context.Context, hub *read.Hub, scope FleetScope) (*Fleet, error) {
	q := read.RemoteClusters
	q.Labels = scope.Labels
	registered, err := read.List[storedCluster](ctx, hub, q)
	f := &Fleet{Clusters: collect(registered, clusterOf), Limited: apierrors.IsForbidden(err), labels: scope.Labels}
	switch {
	case apierrors.IsNotFound(err):
		return nil, read.ErrNotInstalled
	case f.Limited && scope.Labels != "":
		return nil, errors.New("you may not read the clusters' labels: leave out -l, or ask for the ClusterRole flotilla-view-clusters")
	case err != nil && !f.Limited:
		return nil, err
	}

	// A ResourceBundleState would count pods a second time.
	scope.Workloads.Kinds = WorkloadKinds()
	found, err := Find(ctx, hub, scope.Workloads)
	switch {
	case errors.Is(err, errNoRights) && !f.Limited:
		f.uncounted = true
	case err != nil:
		return nil, err
	default:
		f.count(found)
	}
	if err := f.keep(scope.Names); err != nil {
		return nil, err
	}
	f.addLastSeen(ctx, hub)
	f.Warnings = append(f.Warnings, hubWarnings(ctx, hub)...)
	slices.SortFunc(f.Clusters, func(a, b Cluster) int {
		return cmp.Or(severity(a.State)-severity(b.State), cmp.Compare(a.Name, b.Name))
	})
	return f, nil
}

type storedCluster struct {
	read.Object[v1alpha1.RemoteClusterStatus] `json:",inline"`

	Spec struct {
		Taints              []clusterv1.Taint `json:"taints"`
		KubeconfigSecretRef *struct{}         `json:"kubeconfigSecretRef"`
	} `json:"spec"`
}

func clusterOf(rc storedCluster) Cluster {
	s, mode := rc.Status, "agent"
	if rc.Spec.KubeconfigSecretRef != nil {
		mode = "push"
	}
	return Cluster{
		// An edit of its spec doesn't put a cluster's heartbeat in doubt.
		Name: rc.Name, Health: healthOf(rc.Object, rc.Generation, s.Conditions), ClusterReport: s.ClusterReport,
		Mode: mode, Taints: rc.Spec.Taints, Allocatable: s.Allocatable, Free: s.Free,
		Labels: rc.Labels, Created: rc.CreationTimestamp, PendingRemovals: s.PendingRemovals, PendingRemovalCount: s.PendingRemovalCount,
	}
}

func (f *Fleet) count(found *Overview) {
	if f.Warnings = found.Warnings; !found.scope.All {
		f.Namespace = found.scope.Namespace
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
				f.Clusters = append(f.Clusters, Cluster{Name: share.Name, Health: Health{Ready: true, State: stateReady}})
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

func (f *Fleet) keep(wanted []string) error {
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

// NoSuchCluster is the error for names that the hub doesn't know.
func NoSuchCluster(names ...string) error {
	return fmt.Errorf(`found no cluster named %s: "kubectl flotilla clusters" lists those that you can see`, text.List(names))
}

// addLastSeen does nothing for a user who may not list Leases.
func (f *Fleet) addLastSeen(ctx context.Context, hub *read.Hub) {
	q := read.Query{Resource: coordinationv1.SchemeGroupVersion.WithResource("leases"), Name: names.Agent, Quiet: true}
	leases, _ := read.List[coordinationv1.Lease](ctx, hub, q)
	seen := map[string]metav1.Time{}
	for i := range leases {
		seen[leases[i].Namespace] = lastBeat(&leases[i])
	}
	for i := range f.Clusters {
		f.Clusters[i].LastSeen = seen[names.ClusterNamespace(f.Clusters[i].Name)]
	}
}

// lastBeat is when the hub's API server took the last write. The time in the Lease is by the
// agent's clock, which may be wrong.
func lastBeat(lease *coordinationv1.Lease) (last metav1.Time) {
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

// Check implements Checked.
func (f *Fleet) Check() error {
	return f.Warnings.check("cluster", len(f.Clusters), collect(f.unready(), Cluster.name))
}

func (f *Fleet) unready() []Cluster {
	return slices.DeleteFunc(slices.Clone(f.Clusters), func(c Cluster) bool { return c.Ready })
}

func (c Cluster) name() string { return c.Name }
