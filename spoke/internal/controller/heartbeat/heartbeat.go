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
	"github.com/flotilla-fleet/flotilla/spoke/internal/connection"
	"github.com/flotilla-fleet/flotilla/spoke/internal/provider"
)

const (
	// maxFailures is how many heartbeats in a row may fail before the connection at fault is ended.
	maxFailures = 2
	// maxThrottledHeartbeats is how many heartbeats are sent while a busy API server keeps a watch closed. After
	// that, the agent may have missed too much to count as live.
	maxThrottledHeartbeats = 12
)

// Options configure Run.
type Options struct {
	Clock clock.Clock
	// Stamp gives the Lease's renewTime. The hub only checks that the value changes.
	Stamp func() time.Time
	// Credentials describes the token and the CAs that the hub and the spoke stay connected with.
	Credentials func(context.Context) (_ *v1alpha1.TokenReport, trustedCAs []string)
}

type sender struct {
	Options
	hub    *provider.Hub
	status *statusReporter
	// version is the spoke's Kubernetes version at the last probe that it answered.
	version                    string
	spokeFailures, hubFailures int
	leases                     *expectations.Tracker[string]
}

// Run sends heartbeats until ctx ends or the connection to the hub fails.
func Run(ctx context.Context, hub *provider.Hub, opts Options) error {
	capacity, err := newCapacityReporter(ctx, hub)
	if err != nil {
		return err
	}
	clk := opts.Clock
	s := &sender{Options: opts, hub: hub, status: &statusReporter{hub: hub, capacity: capacity, clock: clk}, leases: expectations.NewTracker[string](clk)}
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
				if err := s.send(ctx, rc, period); err != nil {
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

// send sends one heartbeat, or logs why not. An error ends the connection to the hub.
func (s *sender) send(ctx context.Context, rc *v1alpha1.RemoteCluster, period time.Duration) error {
	if err := errors.Join(s.probeSpoke(ctx), s.checkThrottling(period)); err != nil {
		logSkipped(ctx, err)
		return nil
	}
	if err := s.checkHubWatches(ctx); err != nil {
		return err
	}
	d := description{version: s.version}
	d.token, d.trustedCAs = s.Credentials(ctx)
	err := s.status.report(ctx, rc, d, period/2)
	if err == nil {
		err = s.renewLease(ctx)
	}
	switch {
	case err == nil:
		s.hubFailures = 0
		return nil
	case apierrors.IsTooManyRequests(err):
		// The hub answers, and a new connection would add to its load.
	default:
		if s.hubFailures++; s.hubFailures > maxFailures || apierrors.IsUnauthorized(err) {
			return err
		}
	}
	logSkipped(ctx, err)
	return nil
}

// probeSpoke checks that the spoke's API server answers. "Too many requests" is an answer too.
func (s *sender) probeSpoke(ctx context.Context) error {
	version, err := s.hub.Spoke.Probe(ctx)
	switch {
	case err == nil:
		s.version = version
	case !apierrors.IsTooManyRequests(err):
		if s.spokeFailures++; s.spokeFailures > maxFailures {
			s.hub.Spoke.Disconnect(fmt.Errorf("probing the spoke: %w", err))
		}
		return err
	}
	s.spokeFailures = 0
	return nil
}

func (s *sender) checkThrottling(period time.Duration) error {
	for side, conn := range map[connection.Side]*connection.Connection{connection.ToHub: s.hub.Connection, connection.ToSpoke: s.hub.Spoke.Connection} {
		if waited, _ := conn.Throttled(); waited > maxThrottledHeartbeats*period {
			return fmt.Errorf("the %s's API server has been too busy to open a watch for %s", side, waited.Round(time.Second))
		}
	}
	return nil
}

func logSkipped(ctx context.Context, err error) {
	if !errors.Is(ctx.Err(), context.Canceled) {
		log.FromContext(ctx).Error(err, "Skipped a heartbeat")
	}
}

// checkHubWatches checks that the watches of the hub deliver events: the cache must show the agent's own heartbeats.
func (s *sender) checkHubWatches(ctx context.Context) error {
	if _, throttled := s.hub.Throttled(); throttled {
		// The Lease's watch may be closed.
		s.leases.Forget(names.Agent)
		return nil
	}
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
	ctx, cancel := context.WithTimeout(ctx, process.CallTimeout)
	defer cancel()
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: s.hub.Namespace, Name: names.Agent}}
	patch := fmt.Appendf(nil, `{"spec":{"holderIdentity":%q,"renewTime":%q}}`, s.hub.Spoke.ID, s.Stamp().UTC().Format(metav1.RFC3339Micro))
	if err := s.hub.GetClient().Patch(ctx, lease, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return fmt.Errorf("renewing the Lease: %w", err)
	}
	// Track only the oldest heartbeat that the cache doesn't show yet.
	if s.leases.Check(names.Agent) == expectations.Fresh {
		s.leases.RecordWrite(names.Agent, lease)
	}
	return nil
}
