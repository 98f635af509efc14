package engine

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
)

// Fleet is the clusters at one moment, with what every workload's plan needs of them worked out once.
// Nothing in it is changed, so goroutines may share it.
type Fleet struct {
	// RemoteClusters are the RemoteClusters that aren't being deleted, by name.
	RemoteClusters map[string]*v1alpha1.RemoteCluster

	// clusters and members are in the same order.
	clusters []plan.Cluster
	members  []member
	// orphans has the positions of the clusters that list a workload as an orphan.
	orphans map[v1alpha1.WorkloadReference][]int
}

type member struct {
	*v1alpha1.RemoteCluster
	// gate is equal for clusters that admit the same namespaces, with the same privileges.
	gate int
	// support is equal for clusters with the same protocol, features and substrate.
	support int
}

// NewFleet keeps records, which must not be changed afterwards.
func NewFleet(records map[string]*v1alpha1.RemoteCluster) *Fleet {
	f := &Fleet{RemoteClusters: records, orphans: map[v1alpha1.WorkloadReference][]int{}}
	gates, supports := map[string]int{}, map[string]int{}
	for i, name := range slices.Sorted(maps.Keys(records)) {
		rc := records[name]
		// A selector's String is the same for "a b" as for "a" and "b". Its JSON can't fail.
		encoded, _ := json.Marshal([]*metav1.LabelSelector{rc.Spec.NamespaceSelector, rc.Spec.PrivilegedNamespaces})
		selectors := string(encoded)
		if _, known := gates[selectors]; !known {
			gates[selectors] = i
		}
		support := fmt.Sprintf("%d %q %t %q", rc.Status.Protocol, rc.Status.Features, rc.Status.NativeWorkerPools, rc.Status.WorkerPoolAPI)
		if _, known := supports[support]; !known {
			supports[support] = i
		}
		f.clusters, f.members = append(f.clusters, plan.ClusterOf(rc)), append(f.members, member{rc, gates[selectors], supports[support]})
		for _, ref := range rc.Status.Orphans {
			f.orphans[ref] = append(f.orphans[ref], i)
		}
	}
	return f
}

// Live reports whether the heartbeats of one of its clusters arrive.
func (f *Fleet) Live(cluster string) bool { return plan.ClusterOf(f.RemoteClusters[cluster]).Live }

// Drained reports whether one of its clusters is being emptied.
func (f *Fleet) Drained(cluster string) bool {
	return (&plan.Cluster{Taints: f.RemoteClusters[cluster].Spec.Taints}).Drained()
}
