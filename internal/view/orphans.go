package view

import (
	"fmt"
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// Orphans is the workloads that run on spokes without a Bundle.
type Orphans struct {
	Orphans []Orphan `json:"orphans"`
	// Silent lists the Silent clusters, whose orphans come from their last report.
	Silent   []string `json:"silent,omitempty"`
	Warnings Warnings `json:"warnings,omitempty"`
}

// Orphan is one such workload on one cluster.
type Orphan struct {
	Cluster                    string `json:"cluster"`
	v1alpha1.WorkloadReference `json:",inline"`
}

// OrphanScope selects orphans. An empty field matches everything.
type OrphanScope struct {
	Clusters        []string
	Kinds           []Kind
	Namespace, Name string
}

func (s *OrphanScope) matches(ref v1alpha1.WorkloadReference) bool {
	return (s.Namespace == "" || s.Namespace == ref.Namespace) && (s.Name == "" || s.Name == ref.Name) &&
		(len(s.Kinds) == 0 || slices.ContainsFunc(s.Kinds, func(k Kind) bool { return k.Name == ref.Kind }))
}

// NewOrphans collects the orphans that the RemoteClusters report. It fails if the scope names an unknown cluster.
func NewOrphans(scope OrphanScope, registered []v1alpha1.RemoteCluster) (*Orphans, error) {
	for _, name := range scope.Clusters {
		if !slices.ContainsFunc(registered, func(rc v1alpha1.RemoteCluster) bool { return rc.Name == name }) {
			return nil, NoSuchCluster(name)
		}
	}
	o := &Orphans{Orphans: []Orphan{}}
	for i := range registered {
		if rc := &registered[i]; len(scope.Clusters) == 0 || slices.Contains(scope.Clusters, rc.Name) {
			o.add(rc, &scope)
		}
	}
	if len(o.Silent) > 0 {
		o.Warnings = append(o.Warnings, fmt.Sprintf("For %s, this is the last report before the silence. A removal waits for the cluster's return.", text.List(o.Silent)))
	}
	return o, nil
}

func (o *Orphans) add(rc *v1alpha1.RemoteCluster, scope *OrphanScope) {
	for _, ref := range rc.Status.Orphans {
		if scope.matches(ref) {
			o.Orphans = append(o.Orphans, Orphan{Cluster: rc.Name, WorkloadReference: ref})
		}
	}
	if cluster := plan.ClusterOf(rc); cluster.Joined && !cluster.Live {
		o.Silent = append(o.Silent, rc.Name)
	}
	if more := int(rc.Status.OrphanCount) - len(rc.Status.Orphans); more > 0 {
		o.Warnings = append(o.Warnings, fmt.Sprintf("%s has %d more, which it lists once there are fewer.", rc.Name, more))
	}
}

// OnLiveClusters lists the orphans whose removal can be waited for.
func (o *Orphans) OnLiveClusters() []Orphan {
	return slices.DeleteFunc(slices.Clone(o.Orphans), func(orphan Orphan) bool { return slices.Contains(o.Silent, orphan.Cluster) })
}
