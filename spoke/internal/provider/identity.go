package provider

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
)

// awaitIdentity returns once the RemoteCluster's clusterID is this spoke's ID. Until then the spoke
// accepts no Bundle. If the clusterID changes later, the connection ends.
func (h *Hub) awaitIdentity(ctx context.Context) error {
	changed, err := h.Cache.Changes(ctx, &v1alpha1.RemoteCluster{})
	if err != nil {
		return err
	}
	waiting, cancel := context.WithTimeoutCause(ctx, process.CallTimeout, errors.New("the hub hasn't accepted this cluster yet: is flotilla-hub running?"))
	defer cancel()
	for {
		rc, err := h.RemoteCluster(ctx)
		if err != nil {
			return err
		}
		if rc.Spec.ClusterID == h.Spoke.ID {
			go h.watchIdentity(ctx, changed)
			return nil
		}
		if err := h.claimName(waiting, rc); err != nil {
			return err
		}
		if rc.Spec.ClusterID != "" {
			return fmt.Errorf("the hub knows %s as cluster %s, and this is %s: if this one replaces it, run kubectl flotilla join %[1]s --replace",
				h.Name, rc.Spec.ClusterID, h.Spoke.ID)
		}
		select {
		case <-changed:
		case <-waiting.Done():
			return context.Cause(waiting)
		}
	}
}

// claimName claims the RemoteCluster. The hub pins the first cluster that claims it, and reports any other as rejected.
func (h *Hub) claimName(ctx context.Context, rc *v1alpha1.RemoteCluster) error {
	// Two rejected clusters mustn't overwrite each other's claim for ever.
	if claimant := rc.Status.ClaimedBy; claimant == h.Spoke.ID || claimant != "" && claimant != rc.Spec.ClusterID {
		return nil
	}
	patch := fmt.Appendf(nil, `{"status":{"claimedBy":%q}}`, h.Spoke.ID)
	return h.GetClient().Status().Patch(ctx, rc.DeepCopy(), client.RawPatch(types.MergePatchType, patch))
}

func (h *Hub) watchIdentity(ctx context.Context, changed <-chan struct{}) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-changed:
			if rc, err := h.RemoteCluster(ctx); err != nil || rc.Spec.ClusterID != h.Spoke.ID {
				h.Disconnect(fmt.Errorf("RemoteCluster %s is gone, or no longer this cluster", h.Name))
			}
		}
	}
}
