package autoscaler

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/autoscalers"
	"github.com/flotilla-fleet/flotilla/hub/internal/store/workloads"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/engine/autoscale"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
)

// state is what the hub remembers of one autoscaler. Only that autoscaler's reconcile uses it.
type state struct {
	uid  types.UID
	ref  v1alpha1.WorkloadReference
	kind kinds.Kind
	// since is when this hub first saw the autoscaler, and reported when it last wrote the status.
	since, reported time.Time
	history         autoscale.History
	// target was decoded from targetVersion. A large workload takes too long to decode in every interval.
	target        autoscale.Target
	targetVersion string
}

type states struct {
	mu    sync.Mutex
	byKey map[client.ObjectKey]*state
}

// of returns a's state, which starts anew if a was recreated or has another target.
func (all *states) of(a *v1alpha1.FleetAutoscaler, now time.Time) *state {
	all.mu.Lock()
	defer all.mu.Unlock()
	key := client.ObjectKeyFromObject(a)
	if s := all.byKey[key]; s != nil && s.uid == a.UID && s.ref == a.Target() {
		return s
	}
	s := &state{uid: a.UID, ref: a.Target(), since: now, reported: now}
	s.kind, _ = kinds.Named(s.ref.Kind)
	if last := a.Status.LastScaleTime; last != nil {
		s.history = autoscale.LostHistory(last.Time)
	}
	all.byKey[key] = s
	return s
}

func (all *states) forget(key client.ObjectKey) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byKey, key)
}

// brake judges each snapshot of the fleet once, for all autoscalers.
type brake struct {
	mu    sync.Mutex
	fleet *engine.Fleet
	on    bool
}

func (b *brake) isOn(fleet *engine.Fleet) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.fleet != fleet {
		clusters := make([]plan.Cluster, 0, len(fleet.RemoteClusters))
		for _, rc := range fleet.RemoteClusters {
			clusters = append(clusters, plan.ClusterOf(rc))
		}
		b.fleet, b.on = fleet, plan.Braked(clusters)
	}
	return b.on
}

// observe reads the recommender's input from the cache.
func (r *reconciler) observe(ctx context.Context, a *v1alpha1.FleetAutoscaler, s *state) (in autoscale.Input, err error) {
	in.Spec = &a.Spec
	if s.kind.Name == "" {
		return in, nil
	}
	obj := workloads.NewObject(s.kind)
	if err := r.client.Get(ctx, client.ObjectKey{Namespace: s.ref.Namespace, Name: s.ref.Name}, obj, client.UnsafeDisableDeepCopy); err != nil {
		return in, client.IgnoreNotFound(err)
	}
	if r.scaleWrites.ShouldWait(client.ObjectKeyFromObject(a), obj) {
		return in, expectations.ErrCacheStale
	}
	if obj.GetResourceVersion() != s.targetVersion {
		// After an error, the hub goes on with the last valid revision, and with the count that did decode.
		w, _ := workloads.Decode(s.kind, obj)
		s.target, s.targetVersion = autoscale.TargetOf(w), obj.GetResourceVersion()
	}
	view, err := r.bundles.Peek(ctx, s.ref)
	if err != nil {
		return in, err
	}
	in.Target, in.Braked = s.target, r.brake.isOn(view.Fleet)
	in.Shares = autoscale.SharesOf(view.Bundles, view.Fleet.RemoteClusters, r.reports.Of)
	in.Rival, err = autoscalers.Rival(ctx, r.client, a)
	return in, err
}
