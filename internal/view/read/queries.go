package read

import (
	"errors"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// Queries that several commands use.
var (
	// RemoteClusters selects every RemoteCluster.
	RemoteClusters = Query{Resource: v1alpha1.GroupVersion.WithResource("remoteclusters")}
	// Bundles selects the Bundles of every spoke.
	Bundles = Query{Resource: v1alpha1.GroupVersion.WithResource("bundles")}
	// FleetQuotas selects the FleetQuotas of every namespace.
	FleetQuotas = Query{Resource: v1alpha1.GroupVersion.WithResource("fleetquotas")}
	// HubDeployment selects the Deployment that runs the hub.
	HubDeployment = Query{Resource: appsv1.SchemeGroupVersion.WithResource("deployments"), Namespace: names.HubNamespace, Name: names.Hub}
)

// ErrNotInstalled means that the cluster chosen as the hub doesn't serve Flotilla's API.
var ErrNotInstalled = errors.New(`this cluster has no Flotilla hub: choose the hub with --context, or run "kubectl flotilla install"`)
