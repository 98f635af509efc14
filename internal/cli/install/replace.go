package install

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// revoke voids every token for the name, by deleting the ServiceAccount. The hub makes a new one
// once no API server can still remember the old tokens.
func (j *joining) revoke(ctx context.Context) error {
	if !j.Replace || j.registered == nil {
		return nil
	}
	err := j.hub.CoreV1().ServiceAccounts(names.ClusterNamespace(j.Name)).Delete(ctx, names.Agent, metav1.DeleteOptions{})
	if err == nil {
		say(j.Progress, "Revoked the earlier credentials of %s", j.Name)
	}
	return client.IgnoreNotFound(err)
}

// settleName clears the claim of a cluster that was refused, and hands the name over if asked to.
// It comes after the revocation, so that the old agent can write nothing back.
func (j *joining) settleName(ctx context.Context) error {
	rc, err := j.hub.findRemoteCluster(ctx, j.Name)
	if err != nil || rc == nil {
		return err
	}
	if j.Replace && j.registered != nil && (j.spokeID == "" || j.spokeID != rc.Spec.ClusterID) {
		return j.handOver(ctx)
	}
	if claim := rc.Status.ClaimedBy; claim == "" || claim == j.spokeID || claim == rc.Spec.ClusterID {
		return nil
	}
	return j.patchRecord(ctx, `{"status":{"claimedBy":null}}`, "status")
}

// handOver keeps the name's shares, and drops all that was said by or to the cluster that had it.
// The identity changes last, so that a repeat finishes an interrupted one.
func (j *joining) handOver(ctx context.Context) error {
	held, err := j.hub.bundlesOf(ctx, j.Name)
	if err != nil {
		return err
	}
	resource := j.hub.bundles(j.Name)
	for i := range held {
		if b := &held[i]; b.Spec.Remove {
			err = resource.Delete(ctx, b.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &b.UID}})
		} else {
			_, err = resource.Patch(ctx, b.Name, types.MergePatchType, []byte(`{"status":null}`), metav1.PatchOptions{FieldManager: fieldManager}, "status")
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	if err := j.patchRecord(ctx, forgetReport, "status"); err != nil {
		return err
	}
	// With no identity, as after an invitation, the hub pins the first cluster that asks.
	return j.patchRecord(ctx, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}},"spec":{"clusterID":%[2]q}}`, annotationSpokeID, j.spokeID))
}

// forgetReport leaves nativeWorkerPools and workerPoolAPI, by which the hub renders, until the successor has spoken.
const forgetReport = `{"status":{"claimedBy":null,"version":null,"agentVersion":null,"protocol":null,"features":null,"nodes":null,"orphans":null,"orphanCount":null,
	"allocatable":null,"free":null,"nodeShapes":null,"counted":null}}`

func (j *joining) patchRecord(ctx context.Context, patch string, subresource ...string) error {
	options := metav1.PatchOptions{FieldManager: fieldManager}
	_, err := j.hub.dynamic.Resource(remoteClusters).Patch(ctx, j.Name, types.MergePatchType, []byte(patch), options, subresource...)
	return err
}
