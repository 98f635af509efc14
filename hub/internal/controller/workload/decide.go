package workload

import (
	"cmp"
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/status"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/workloads"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
)

// decision is the engine's Decision and the snapshot that it was made from.
type decision struct {
	engine.Decision
	snapshot *engine.Snapshot
}

// decide gathers the workload's inputs and plans its shares. It records the revision in statusInput even if
// planning then fails. Its only write restores a lost restart, and it then plans nothing.
func (r *reconciler) decide(ctx context.Context, w v1alpha1.Workload, decodeErr error, statusInput *status.Workload) (*decision, error) {
	snapshot, err := r.engine.Gather(ctx, r.inputs, engine.Request{
		Kind: r.kind, Workload: w, DecodeError: decodeErr, Fleet: statusInput.Fleet, Bundles: statusInput.Bundles,
	})
	if err != nil {
		return nil, err
	}
	if at := snapshot.LostRestart(); at != nil {
		// After that write, the cached workload is out of date.
		return nil, cmp.Or(r.restoreRestart(ctx, w, at), expectations.ErrCacheStale)
	}
	if snapshot.Stall == nil {
		statusInput.Revision = snapshot.Current.ID
	}
	statusInput.ReadyCaveat = snapshot.Current.ReadyCaveat()
	if r.kind.KeepsPodLabels {
		statusInput.Selector = snapshot.Current.Selector
	}
	decided, err := snapshot.Decide(ctx, engine.DecideOptions{Now: statusInput.Now, FailoverClock: r.failoverClock})
	if err != nil {
		return nil, err
	}
	statusInput.Plan = decided.Plan
	return &decision{decided, snapshot}, nil
}

func (r *reconciler) restoreRestart(ctx context.Context, w v1alpha1.Workload, at *metav1.Time) error {
	obj := workloads.NewObject(r.kind)
	obj.SetNamespace(w.GetNamespace())
	obj.SetName(w.GetName())
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"restartedAt":%q}}`, w.GetResourceVersion(), at.UTC().Format(time.RFC3339))
	if err := r.client.Patch(ctx, obj, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return fmt.Errorf("restoring spec.restartedAt from the pods that already run: %w", err)
	}
	return nil
}
