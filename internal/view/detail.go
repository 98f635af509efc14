package view

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// Detail is one workload, down to its pods.
type Detail struct {
	Workload `json:",inline"`

	// Limited is true for a user who may not read Bundles, and so sees problems but no objects.
	Limited  bool     `json:"limited,omitempty"`
	Warnings Warnings `json:"warnings,omitempty"`
}

// Describe reports on the one workload that a scope names.
func Describe(ctx context.Context, hub *read.Hub, scope Scope) (*Detail, error) {
	found, err := Find(ctx, hub, scope)
	if err != nil {
		return nil, err
	}
	d := &Detail{Warnings: hubWarnings(ctx, hub)}
	if d.Workload, err = found.One(); err != nil {
		if len(found.Workloads) == 0 && len(scope.Kinds) == 0 && isCluster(ctx, hub, scope.Name) {
			return nil, fmt.Errorf(`%s is a cluster, not a workload: run "kubectl flotilla clusters %[1]s"`, scope.Name)
		}
		return nil, err
	}
	bundles, err := read.List[read.Object[v1alpha1.BundleStatus]](ctx, hub, read.Query{
		Resource: read.Bundles.Resource,
		Name:     names.Bundle(d.WorkloadReference),
		Labels:   labels.FormatLabels(names.WorkloadLabels(d.WorkloadReference)),
	})
	if apierrors.IsForbidden(err) {
		// A ResourceBundleState's own status has its pods and services.
		d.Limited = d.runs()
	} else if err != nil {
		return nil, err
	}
	for _, bundle := range bundles {
		cluster, ok := names.ClusterOf(bundle.Namespace)
		switch share := d.on(cluster); {
		case !ok || share == nil:
		case share.State == v1alpha1.ShareSilent:
			// Its last report says nothing of now.
		case bundle.Unreadable != "":
			d.Warnings = append(d.Warnings, fmt.Sprintf("The report from %s doesn't decode: %s", cluster, bundle.Unreadable))
		default:
			s := bundle.Status
			share.Problems, share.Objects, share.Pods, share.Services = s.Problems, s.Resources, s.PodStatuses, s.ServiceStatuses
		}
	}
	return d, nil
}

func isCluster(ctx context.Context, hub *read.Hub, name string) bool {
	found, _ := read.Objects(ctx, hub, read.Query{Resource: read.RemoteClusters.Resource, Name: name})
	return len(found) > 0
}

// Check implements Checked.
func (d *Detail) Check() error {
	if !d.Ready {
		return fmt.Errorf("%s isn't ready: %s", d.Argument(), d.State)
	}
	return d.Warnings.check("workload", 1, nil)
}
