package workload

import (
	"context"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/status"
	"github.com/flotilla-fleet/flotilla/internal/engine"
)

// decision is the engine's Decision and the snapshot that it was made from.
type decision struct {
	engine.Decision
	snapshot *engine.Snapshot
}

// decide gathers the workload's inputs and plans its shares. It writes nothing. It records the revision
// in statusInput even if planning then fails.
func (r *reconciler) decide(ctx context.Context, w v1alpha1.Workload, decodeErr error, statusInput *status.Workload) (*decision, error) {
	snapshot, err := r.engine.Gather(ctx, r.inputs, engine.Request{
		Kind: r.kind, Workload: w, DecodeError: decodeErr, Fleet: statusInput.Fleet, Bundles: statusInput.Bundles,
	})
	if err != nil {
		return nil, err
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
