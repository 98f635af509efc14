package install

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// revokeIfReplacing voids every token for the name, by deleting the ServiceAccount. The hub makes a new one
// once no API server can still remember the old tokens.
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

// resolveClaim clears the claim of a cluster that was refused, and hands the name over if asked to.
// It comes after the revocation, so that the old agent can write nothing back.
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

// reassignName keeps the name's shares, and drops all that was said by or to the cluster that had it.
// The identity changes last, so that a repeat finishes an interrupted one.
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
	// With no identity, as after an invitation, the hub pins the first cluster that asks.
	return op.patchRemoteCluster(ctx, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}},"spec":{"clusterID":%[2]q}}`, annotationSpokeID, op.spokeID))
}

// clearStatusPatch leaves nativeWorkerPools and workerPoolAPI, by which the hub renders, until the successor has spoken.
const clearStatusPatch = `{"status":{"claimedBy":null,"version":null,"agentVersion":null,"protocol":null,"features":null,"nodes":null,"orphans":null,"orphanCount":null,
	"allocatable":null,"free":null,"nodeShapes":null,"counted":null}}`

func (op *operation) patchRemoteCluster(ctx context.Context, patch string, subresource ...string) error {
	options := metav1.PatchOptions{FieldManager: fieldManager}
	_, err := op.hub.dynamic.Resource(remoteClusters).Patch(ctx, op.Name, types.MergePatchType, []byte(patch), options, subresource...)
	return err
}
