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

	// Limited is true for a user who may not read Bundles, and so sees problems but no objects.
	Limited  bool     `json:"limited,omitempty"`
	Warnings Warnings `json:"warnings,omitempty"`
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

// Check returns nil only if the workload is ready and there are no warnings.
func (d *Detail) Check() error {
	if !d.Ready {
		return fmt.Errorf("%s isn't ready: %s", d.Argument(), d.State)
	}
	return d.Warnings.check("workload", 1, nil)
}
