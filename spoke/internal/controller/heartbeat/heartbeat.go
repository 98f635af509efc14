// Package heartbeat renews a spoke's Lease at the hub, for as long as the spoke's reports there are
// up to date. It also reports the spoke's version, capacity and orphans.
package heartbeat

import (
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/spoke/internal/provider"
)

// maxFailures is how many heartbeats in a row may fail before the connection at fault is ended.
const maxFailures = 2

type sender struct {
	hub      *provider.Hub
	capacity *capacityReporter
	// stamp gives the Lease's renewTime. The hub only checks that the value changes.
	stamp                      func() time.Time
	spokeFailures, hubFailures int
	leases                     *expectations.Tracker[string]
}

// Run sends heartbeats until ctx ends or the connection to the hub fails.
func Run(ctx context.Context, hub *provider.Hub, clk clock.Clock, stamp func() time.Time) error {
	reporter, err := newCapacityReporter(ctx, hub)
	if err != nil {
		return err
	}
	s := &sender{hub: hub, capacity: reporter, stamp: stamp, leases: expectations.NewTracker[string](clk)}
	edited, err := hub.Cache.Changes(ctx, &v1alpha1.RemoteCluster{})
	if err != nil {
		return err
	}
	var last time.Time
	started := clk.Now()
	for {
		rc, err := hub.RemoteCluster(ctx)
		if err != nil {
			return err
		}
		period := time.Duration(max(1, rc.Spec.HeartbeatSeconds)) * time.Second
		wait := period - clk.Since(last)
		if wait <= 0 {
			wait = period
			if backlog := hub.Backlog.List(); len(backlog) == 0 {
				last = clk.Now()
				if err := s.send(ctx, rc); err != nil {
					return err
				}
				continue
			} else if clk.Since(started) >= period {
				log.FromContext(ctx).Info("Holding the heartbeat back until reports get through", "bundles", text.List(backlog))
			}
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-clk.After(wait):
		case <-edited:
		case <-hub.Backlog.Cleared():
		}
	}
}

func (s *sender) send(ctx context.Context, rc *v1alpha1.RemoteCluster) error {
	version, err := s.hub.Spoke.Probe(ctx)
	if err != nil {
		if s.spokeFailures++; s.spokeFailures > maxFailures {
			s.hub.Spoke.Disconnect(fmt.Errorf("probing the spoke: %w", err))
		}
		logSkipped(ctx, err)
		return nil
	}
	s.spokeFailures = 0

	ctx, cancel := context.WithTimeout(ctx, process.CallTimeout)
	defer cancel()
	if err := s.checkHubWatches(ctx); err != nil {
		return err
	}
	// The hub plans as soon as it sees a heartbeat, so write the capacity and the cluster's description first.
	if err := s.capacity.report(ctx, rc); err != nil && ctx.Err() == nil {
		// Send the heartbeat anyway.
		log.FromContext(ctx).Error(err, "Skipped a capacity report")
	}
	if err = reportCluster(ctx, s.hub, rc, version); err == nil {
		err = s.renewLease(ctx)
	}
	if err == nil {
		s.hubFailures = 0
		return nil
	}
	if s.hubFailures++; s.hubFailures > maxFailures || apierrors.IsUnauthorized(err) {
		return err
	}
	logSkipped(ctx, err)
	return nil
}

func logSkipped(ctx context.Context, err error) {
	if !errors.Is(ctx.Err(), context.Canceled) {
		log.FromContext(ctx).Error(err, "Skipped a heartbeat")
	}
}

// checkHubWatches checks that the watches of the hub deliver events: the cache must show the agent's own heartbeats.
func (s *sender) checkHubWatches(ctx context.Context) error {
	var lease coordinationv1.Lease
	if err := s.hub.GetCache().Get(ctx, client.ObjectKey{Namespace: s.hub.Namespace, Name: names.Agent}, &lease); err != nil {
		return fmt.Errorf("reading the Lease: %w", err)
	}
	if s.leases.Check(names.Agent, &lease) == expectations.TimedOut {
		return errors.New("the hub answers calls, and its watches deliver nothing")
	}
	return nil
}

func (s *sender) renewLease(ctx context.Context) error {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: s.hub.Namespace, Name: names.Agent}}
	patch := fmt.Appendf(nil, `{"spec":{"holderIdentity":%q,"renewTime":%q}}`, s.hub.Spoke.ID, s.stamp().UTC().Format(metav1.RFC3339Micro))
	if err := s.hub.GetClient().Patch(ctx, lease, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return fmt.Errorf("renewing the Lease: %w", err)
	}
	// Track only the oldest heartbeat that the cache doesn't show yet.
	if s.leases.Check(names.Agent) == expectations.Fresh {
		s.leases.RecordWrite(names.Agent, lease)
	}
	return nil
}
