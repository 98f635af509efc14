package load

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// Versions fills in the versions of the agents and the hub, as far as the user may see them.
// After an error, into keeps what was read before the error.
func Versions(ctx context.Context, hub *read.Hub, into *view.Versions) error {
	clusters, err := RemoteClusters[view.Object[v1alpha1.RemoteClusterStatus]](ctx, hub, "")
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	into.SetAgents(clusters)
	deployments, err := read.List[appsv1.Deployment](ctx, hub, read.HubDeployment)
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	if len(deployments) > 0 {
		into.SetHubImage(&deployments[0])
	}
	return nil
}

// hubWarnings warns if the hub has no ready pod. No status can say so, because the hub writes them all.
func hubWarnings(ctx context.Context, hub *read.Hub) view.Warnings {
	found, err := read.List[view.Object[appsv1.DeploymentStatus]](ctx, hub, read.HubDeployment)
	if err != nil || (len(found) > 0 && found[0].Status.AvailableReplicas > 0) {
		return nil
	}
	return view.Warnings{"The hub has no ready pod, so this may be out of date. See: kubectl get pods -n " + names.HubNamespace}
}
