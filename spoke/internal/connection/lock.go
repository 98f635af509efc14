package connection

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

var errLeaseLost = errors.New("the spoke's Lease couldn't be renewed in time")

// ErrLeaseHeld means that the spoke answers, and has another writer.
var ErrLeaseHeld = errors.New("an agent or another hub serves this cluster")

// lock waits for the Lease by which agents elect their leader, so that a spoke never has two writers
// whatever its mode. Losing it drops the connection. The caller must call unlock, even after an error.
func (s *Spoke) lock(ctx context.Context, identity string, waiting func(error)) (unlock func(), err error) {
	// The Lease is released after the connection has ended, so it needs one of its own.
	own, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	electing, resign := context.WithCancel(logr.NewContext(own, logr.Discard()))
	resigned := make(chan struct{})
	unlock = func() {
		resign()
		<-resigned
		cancel(nil)
	}

	locked := make(chan struct{})
	elector, err := s.newElector(own, cancel, identity, leaderelection.LeaderCallbacks{
		OnStartedLeading: func(context.Context) { close(locked) },
		OnStoppedLeading: func() { s.Disconnect(errLeaseLost) },
		OnNewLeader: func(holder string) {
			if holder != identity && holder != "" {
				waiting(fmt.Errorf("%s holds Lease %s/%s there: %w", holder, names.AgentNamespace, names.Agent, ErrLeaseHeld))
			}
		},
	})
	if err != nil {
		close(resigned)
		return unlock, err
	}
	go func() {
		defer close(resigned)
		elector.Run(electing)
	}()
	select {
	case <-locked:
		return unlock, nil
	case <-ctx.Done():
		return unlock, context.Cause(ctx)
	}
}

func (s *Spoke) newElector(ctx context.Context, cancel context.CancelCauseFunc, identity string, callbacks leaderelection.LeaderCallbacks) (*leaderelection.LeaderElector, error) {
	httpClient, err := newHTTPClient(ctx, s.config, cancel)
	if err != nil {
		return nil, err
	}
	httpClient.Timeout = process.CallTimeout
	leases, err := coordinationv1.NewForConfigAndClient(s.config, httpClient)
	if err != nil {
		return nil, err
	}
	return leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: disconnectingLock{&resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: names.AgentNamespace, Name: names.Agent},
			Client:    leases, LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
		}, s.Disconnect},
		LeaseDuration: 60 * time.Second, RenewDeadline: 30 * time.Second, RetryPeriod: 5 * time.Second,
		ReleaseOnCancel: true, Callbacks: callbacks,
	})
}

// disconnectingLock ends the connection when the Lease is forbidden, which an elector would retry for ever.
type disconnectingLock struct {
	resourcelock.Interface
	disconnect context.CancelCauseFunc
}

func (l disconnectingLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	return record, raw, l.disconnectIfForbidden(err)
}

func (l disconnectingLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.disconnectIfForbidden(l.Interface.Create(ctx, record))
}

func (l disconnectingLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if record.HolderIdentity == "" {
		// An elector frees the Lease before it says that it has stopped leading.
		l.disconnect(errLeaseLost)
	}
	return l.disconnectIfForbidden(l.Interface.Update(ctx, record))
}

func (l disconnectingLock) disconnectIfForbidden(err error) error {
	if apierrors.IsForbidden(err) {
		l.disconnect(err)
	}
	return err
}
