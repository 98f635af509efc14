package connection

import (
	"context"
	"errors"
	"fmt"
	"net/http"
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

// AcquireLease waits for the Lease by which agents elect their leader, so that a spoke never has two
// writers, even when it switches to or from push mode. Losing the Lease ends the connection. onHeld is
// called while someone else holds the Lease. The caller must call release, even after an error.
func (c *Connection) AcquireLease(identity string, onHeld func(error)) (release func(), err error) {
	ctx := c.ctx
	// The Lease is released after the connection has ended, so it needs its own HTTP client.
	leaseCtx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	electing, resign := context.WithCancel(logr.NewContext(leaseCtx, logr.Discard()))
	resigned := make(chan struct{})
	release = func() {
		resign()
		<-resigned
		cancel(nil)
	}

	acquired := make(chan struct{})
	elector, err := c.newElector(leaseCtx, identity, leaderelection.LeaderCallbacks{
		OnStartedLeading: func(context.Context) { close(acquired) },
		OnStoppedLeading: func() { c.Disconnect(errLeaseLost) },
		OnNewLeader: func(holder string) {
			if holder != identity && holder != "" {
				onHeld(fmt.Errorf("%s holds Lease %s/%s there: %w", holder, names.AgentNamespace, names.Agent, ErrLeaseHeld))
			}
		},
	})
	if err != nil {
		close(resigned)
		return release, err
	}
	go func() {
		defer close(resigned)
		elector.Run(electing)
	}()
	select {
	case <-acquired:
		return release, nil
	case <-ctx.Done():
		return release, context.Cause(ctx)
	}
}

func (c *Connection) newElector(ctx context.Context, identity string, callbacks leaderelection.LeaderCallbacks) (*leaderelection.LeaderElector, error) {
	transport, err := newTransport(ctx, c.config)
	if err != nil {
		return nil, err
	}
	httpClient := &http.Client{Transport: newRetryAfterGate(transport), Timeout: process.CallTimeout}
	leases, err := coordinationv1.NewForConfigAndClient(c.config, httpClient)
	if err != nil {
		return nil, err
	}
	return leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: disconnectingLock{&resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: names.AgentNamespace, Name: names.Agent},
			Client:    leases, LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
		}, c.Disconnect},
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
