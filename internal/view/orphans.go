package view

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/install"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// Orphans is what the spokes run without a Bundle.
type Orphans struct {
	Orphans []install.Orphan `json:"orphans"`
	// Silent lists the clusters of which this shows only the last report.
	Silent   []string `json:"silent,omitempty"`
	Warnings Warnings `json:"warnings,omitempty"`
}

// OrphanScope picks orphans. Fields left empty pick all.
type OrphanScope struct {
	Clusters        []string
	Kinds           []Kind
	Namespace, Name string
}

func (s *OrphanScope) has(ref v1alpha1.WorkloadReference) bool {
	return (s.Namespace == "" || s.Namespace == ref.Namespace) && (s.Name == "" || s.Name == ref.Name) &&
		(len(s.Kinds) == 0 || slices.ContainsFunc(s.Kinds, func(k Kind) bool { return k.Name == ref.Kind }))
}

// FindOrphans gathers them from the RemoteClusters.
func FindOrphans(ctx context.Context, hub *read.Hub, scope OrphanScope) (*Orphans, error) {
	registered, err := read.List[v1alpha1.RemoteCluster](ctx, hub, read.RemoteClusters)
	if apierrors.IsNotFound(err) {
		return nil, read.ErrNotInstalled
	}
	if err != nil {
		return nil, err
	}
	for _, name := range scope.Clusters {
		if !slices.ContainsFunc(registered, func(rc v1alpha1.RemoteCluster) bool { return rc.Name == name }) {
			return nil, NoSuchCluster(name)
		}
	}
	o := &Orphans{Orphans: []install.Orphan{}, Warnings: hubWarnings(ctx, hub)}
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
		if scope.has(ref) {
			o.Orphans = append(o.Orphans, install.Orphan{Cluster: rc.Name, WorkloadReference: ref})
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
func (o *Orphans) OnLiveClusters() []install.Orphan {
	return slices.DeleteFunc(slices.Clone(o.Orphans), func(orphan install.Orphan) bool { return slices.Contains(o.Silent, orphan.Cluster) })
}

// Lines implements Report.
func (o *Orphans) Lines(s screen.Screen, _ time.Time) []screen.Line {
	table := []screen.Line{screen.Plain.Text("No orphans.")}
	if len(o.Orphans) > 0 {
		table = screen.Table(s, []screen.Column[install.Orphan]{
			{Title: "WORKLOAD", Cell: func(o install.Orphan) screen.Line { return screen.Plain.Text(Argument(o.WorkloadReference)) }},
			{Title: "NAMESPACE", Cell: func(o install.Orphan) screen.Line { return screen.Plain.Text(o.Namespace) }},
			{Title: "CLUSTER", Cell: func(o install.Orphan) screen.Line { return screen.Plain.Text(o.Cluster) }},
		}, o.Orphans)
	}
	return screen.Sections(table, o.Warnings.lines(s))
}
