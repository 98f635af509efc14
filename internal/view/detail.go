package view

import (
	"fmt"
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// Detail is one workload, with the objects and pods of each share.
type Detail struct {
	Workload `json:",inline"`

	// Autoscalers are the FleetAutoscalers that target the workload.
	Autoscalers []Autoscaler `json:"autoscalers,omitempty"`
	// Limited is true for a user who may not read Bundles, and so sees problems but no objects.
	Limited  bool     `json:"limited,omitempty"`
	Warnings Warnings `json:"warnings,omitempty"`
	// On, unless empty, is the only cluster that Clusters may have. The totals still cover the fleet.
	On string `json:"on,omitempty"`
}

// NewDetail adds to a workload's shares what its Bundles report.
func NewDetail(w Workload, bundles []Object[v1alpha1.BundleStatus]) *Detail {
	d := &Detail{Workload: w}
	d.Clusters = slices.Clone(w.Clusters)
	for _, bundle := range bundles {
		cluster, ok := names.ClusterOf(bundle.Namespace)
		switch share := d.ShareOn(cluster); {
		case !ok || share == nil:
		case share.State == v1alpha1.ShareSilent:
			// A Silent cluster's last report may no longer be true.
		case bundle.Unreadable != "":
			d.Warnings = append(d.Warnings, fmt.Sprintf("The report from %s doesn't decode: %s", cluster, bundle.Unreadable))
		default:
			s := bundle.Status
			share.Problems, share.Objects, share.Pods, share.Services = s.Problems, s.Resources, s.PodStatuses, s.ServiceStatuses
		}
	}
	return d
}

// Narrow leaves out what is on other clusters.
func (d *Detail) Narrow(cluster string) {
	d.On, d.Warnings = cluster, append(d.Warnings, d.unlistedWarning(cluster)...)
	d.Clusters = slices.DeleteFunc(d.Clusters, func(s Share) bool { return s.Name != cluster })
	d.KeptObjects = slices.DeleteFunc(d.KeptObjects, func(o v1alpha1.ClusterObject) bool { return o.Cluster != cluster })
	d.AddedFields = slices.DeleteFunc(d.AddedFields, func(f v1alpha1.ClusterAddedField) bool { return f.Cluster != cluster })
}

// Check returns nil only if the workload is ready and there are no warnings. After Narrow, it judges only that cluster.
func (d *Detail) Check() error {
	if d.On != "" {
		return NewClusterShares(&Overview{Workloads: []Workload{d.Workload}, Warnings: d.Warnings}, d.On).Check()
	}
	if !d.Ready {
		return fmt.Errorf("%s isn't ready: %s", d.Argument(), d.State)
	}
	return d.Warnings.check("workload", 1, nil)
}
