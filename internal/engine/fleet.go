package engine

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
)

// Fleet is a snapshot of the clusters, with the data that every workload's plan needs computed once.
// It never changes, so goroutines may share it.
type Fleet struct {
	// RemoteClusters has the clusters that aren't being deleted, by name.
	RemoteClusters map[string]*v1alpha1.RemoteCluster

	// clusters and members are both sorted by name.
	clusters []plan.Cluster
	members  []member
	// alike has the indexes of the members, grouped by class and nodeClass. Most fleets have few groups.
	alike [][]int
	// orphans has, for each workload, the indexes of the clusters that list it as an orphan.
	orphans map[v1alpha1.WorkloadReference][]int
}

// member is a cluster of the fleet.
type member struct {
	*v1alpha1.RemoteCluster
	class clusterClass
	// nodeClass is equal for clusters with the same NodeLabelsOf.
	nodeClass int
}

// clusterClass makes it cheap to find the clusters that are alike.
type clusterClass struct {
	// selectors is equal for clusters with the same namespaceSelector and privilegedNamespaces.
	selectors int
	// support is equal for clusters with the same protocol, features, substrate and domain.
	support int
}

// classes numbers the different descriptions that it is given.
type classes map[string]int

func (c classes) of(description string) int {
	if _, known := c[description]; !known {
		c[description] = len(c)
	}
	return c[description]
}

// NewFleet keeps remoteClusters, which must not be changed afterwards.
func NewFleet(remoteClusters map[string]*v1alpha1.RemoteCluster) *Fleet {
	f := &Fleet{RemoteClusters: remoteClusters, orphans: map[v1alpha1.WorkloadReference][]int{}}
	selectorClasses, supportClasses, nodeClasses := classes{}, classes{}, classes{}
	groups := map[member]int{}
	for i, name := range slices.Sorted(maps.Keys(remoteClusters)) {
		rc := remoteClusters[name]
		// Compare JSON, because a selector's String is the same for the value "a b" as for "a" and "b". Encoding can't fail.
		selectors, _ := json.Marshal([]*metav1.LabelSelector{rc.Spec.NamespaceSelector, rc.Spec.PrivilegedNamespaces})
		nodes, _ := json.Marshal(NodeLabelsOf(rc))
		support := fmt.Sprintf("%d %q %t %q %q", rc.Status.Protocol, rc.Status.Features, rc.Status.NativeWorkerPools, rc.Status.WorkerPoolAPI, rc.Spec.ClusterDomain)
		class := clusterClass{selectorClasses.of(string(selectors)), supportClasses.of(support)}
		f.clusters, f.members = append(f.clusters, plan.ClusterOf(rc)), append(f.members, member{rc, class, nodeClasses.of(string(nodes))})
		key := member{class: class, nodeClass: f.members[i].nodeClass}
		if _, known := groups[key]; !known {
			groups[key], f.alike = len(f.alike), append(f.alike, nil)
		}
		f.alike[groups[key]] = append(f.alike[groups[key]], i)
		for _, ref := range rc.Status.Orphans {
			f.orphans[ref] = append(f.orphans[ref], i)
		}
	}
	return f
}

// member returns the cluster of the fleet with that name.
func (f *Fleet) member(name string) member {
	i, _ := slices.BinarySearchFunc(f.members, name, func(m member, name string) int { return strings.Compare(m.Name, name) })
	return f.members[i]
}

// Live reports whether heartbeats arrive from a cluster of the fleet.
func (f *Fleet) Live(cluster string) bool { return plan.ClusterOf(f.RemoteClusters[cluster]).Live }

// Drained reports whether a cluster of the fleet has the drain taint.
func (f *Fleet) Drained(cluster string) bool {
	return (&plan.Cluster{Taints: f.RemoteClusters[cluster].Spec.Taints}).Drained()
}
