package install

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// revokeIfReplacing revokes every token for the name, by deleting the ServiceAccount. The hub creates a new
// ServiceAccount once the old tokens have left the API server's cache.
func (op *operation) revokeIfReplacing(ctx context.Context) error {
	if !op.Replace || op.remoteCluster == nil {
		return nil
	}
	err := op.hub.CoreV1().ServiceAccounts(names.ClusterNamespace(op.Name)).Delete(ctx, names.Agent, metav1.DeleteOptions{})
	if err == nil {
		progressf(op.Progress, "Revoked the earlier credentials of %s", op.Name)
	}
	return client.IgnoreNotFound(err)
}

// resolveClaim clears status.claimedBy of a cluster that was refused. With Replace, it gives the name to the new
// cluster. It runs after the revocation, so the old agent can't write the status again.
func (op *operation) resolveClaim(ctx context.Context) error {
	rc, err := op.hub.findRemoteCluster(ctx, op.Name)
	if err != nil || rc == nil {
		return err
	}
	if op.Replace && op.remoteCluster != nil && (op.spokeID == "" || op.spokeID != rc.Spec.ClusterID) {
		return op.reassignName(ctx)
	}
	if claim := rc.Status.ClaimedBy; claim == "" || claim == op.spokeID || claim == rc.Spec.ClusterID {
		return nil
	}
	return op.patchRemoteCluster(ctx, `{"status":{"claimedBy":null}}`, "status")
}

// reassignName keeps the name's shares, and clears the previous cluster's status and removals. The cluster ID
// changes last, so that a repeat finishes an interrupted run.
func (op *operation) reassignName(ctx context.Context) error {
	bundles, err := op.hub.bundlesOf(ctx, op.Name)
	if err != nil {
		return err
	}
	resource := op.hub.bundles(op.Name)
	for i := range bundles {
		if b := &bundles[i]; b.Spec.Remove {
			err = resource.Delete(ctx, b.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &b.UID}})
		} else {
			_, err = resource.Patch(ctx, b.Name, types.MergePatchType, []byte(`{"status":null}`), metav1.PatchOptions{FieldManager: fieldManager}, "status")
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	if err := op.patchRemoteCluster(ctx, clearStatusPatch, "status"); err != nil {
		return err
	}
	// The ID is empty in an invitation. The hub then pins the first cluster that connects.
	return op.patchRemoteCluster(ctx, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}},"spec":{"clusterID":%[2]q}}`, annotationSpokeID, op.spokeID))
}

// clearStatusPatch keeps nativeWorkerPools and workerPoolAPI, which the hub needs for rendering until the new
// cluster reports.
const clearStatusPatch = `{"status":{"claimedBy":null,"version":null,"agentVersion":null,"protocol":null,"features":null,"nodes":null,"orphans":null,"orphanCount":null,"drain":null,"token":null,"trustedCAs":null,
	"allocatable":null,"free":null,"schedulableNodes":null,"maxNodeAllocatable":null,"nodeShapes":null,"nodeLabels":null,"counted":null,"orphanRequests":null}}`

func (op *operation) patchRemoteCluster(ctx context.Context, patch string, subresource ...string) error {
	options := metav1.PatchOptions{FieldManager: fieldManager}
	_, err := op.hub.dynamic.Resource(remoteClusters).Patch(ctx, op.Name, types.MergePatchType, []byte(patch), options, subresource...)
	return err
}
