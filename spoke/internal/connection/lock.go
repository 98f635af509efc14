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
	own, hangUp := context.WithCancelCause(context.WithoutCancel(ctx))
	electing, resign := context.WithCancel(logr.NewContext(own, logr.Discard()))
	resigned := make(chan struct{})
	unlock = func() {
		resign()
		<-resigned
		hangUp(nil)
	}

	locked := make(chan struct{})
	elector, err := s.newElector(own, hangUp, identity, leaderelection.LeaderCallbacks{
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

func (s *Spoke) newElector(ctx context.Context, hangUp context.CancelCauseFunc, identity string, callbacks leaderelection.LeaderCallbacks) (*leaderelection.LeaderElector, error) {
	httpClient, err := newHTTPClient(ctx, s.config, hangUp)
	if err != nil {
		return nil, err
	}
	httpClient.Timeout = process.CallTimeout
	leases, err := coordinationv1.NewForConfigAndClient(s.config, httpClient)
	if err != nil {
		return nil, err
	}
	return leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: tellingLock{&resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: names.AgentNamespace, Name: names.Agent},
			Client:    leases, LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
		}, s.Disconnect},
		LeaseDuration: 60 * time.Second, RenewDeadline: 30 * time.Second, RetryPeriod: 5 * time.Second,
		ReleaseOnCancel: true, Callbacks: callbacks,
	})
}

// tellingLock ends the connection when the Lease is forbidden, which an elector would retry for ever.
type tellingLock struct {
	resourcelock.Interface
	drop context.CancelCauseFunc
}

func (l tellingLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	return record, raw, l.tell(err)
}

func (l tellingLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.tell(l.Interface.Create(ctx, record))
}

func (l tellingLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if record.HolderIdentity == "" {
		// An elector frees the Lease before it says that it has stopped leading.
		l.drop(errLeaseLost)
	}
	return l.tell(l.Interface.Update(ctx, record))
}

func (l tellingLock) tell(err error) error {
	if apierrors.IsForbidden(err) {
		l.drop(err)
	}
	return err
}
