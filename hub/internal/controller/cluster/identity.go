package cluster

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// pinClusterID sets an empty spec.clusterID to the ID of the first cluster that claims the name.
func (r *reconciler) pinClusterID(ctx context.Context, rc *v1alpha1.RemoteCluster) error {
	if rc.Spec.ClusterID != "" || rc.Status.ClaimedBy == "" {
		return nil
	}
	before := rc.DeepCopy()
	rc.Spec.ClusterID = rc.Status.ClaimedBy
	if err := r.client.Patch(ctx, rc, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		rc.Spec.ClusterID = ""
		return fmt.Errorf("pinning the cluster's identity: %w", err)
	}
	r.writes.RecordWrite(rc.Name, rc)
	return nil
}

// refusedClaimMessage returns a sentence for the Ready condition if a different cluster has claimed the name.
func refusedClaimMessage(rc *v1alpha1.RemoteCluster) string {
	if rc.Status.ClaimedBy == "" || rc.Status.ClaimedBy == rc.Spec.ClusterID {
		return ""
	}
	return fmt.Sprintf(" Another cluster, with ID %s, asked for this name and was refused. If it replaces this one: kubectl flotilla join %s --replace",
		rc.Status.ClaimedBy, rc.Name)
}
