package install

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// connectGracePeriod is how long a running agent may fail to reach the hub before the errors in its log are
// reported. It covers a change of leader, and errors logged just before new credentials arrived.
const connectGracePeriod = 20 * time.Second

var errNoHeartbeat = errors.New("no heartbeat arrives")

// NotReadyError means that every object was applied, but didn't become ready.
type NotReadyError struct{ error }

// Unwrap returns the cause.
func (e NotReadyError) Unwrap() error { return e.error }

func notReady(format string, args ...any) error {
	return NotReadyError{fmt.Errorf(format, args...)}
}

// WaitHub waits until the hub's Deployment has rolled out, and otherwise says why it hasn't.
func WaitHub(ctx context.Context, hub *rest.Config) error {
	ctx, cancel := withDefaultTimeout(ctx)
	defer cancel()
	c, err := connect(hub)
	if err != nil {
		return err
	}
	return c.awaitRollout(ctx, hubComponent)
}

// WaitJoined waits until a spoke's agent has rolled out and its RemoteCluster is Ready. It also reads the spoke,
// so it explains a failure better and sooner than WaitReady.
func WaitJoined(ctx context.Context, hub, spoke *rest.Config, name string) error {
	return waitJoined(ctx, hub, spoke, name, connectGracePeriod)
}

func waitJoined(ctx context.Context, hub, spoke *rest.Config, name string, gracePeriod time.Duration) error {
	ctx, cancel := withDefaultTimeout(ctx)
	defer cancel()
	c, err := connect(spoke)
	if err != nil {
		return err
	}
	if err := c.awaitRollout(ctx, agentComponent); err != nil {
		return fmt.Errorf("on the spoke: %w", err)
	}
	err = runUnlessFatal(ctx, gracePeriod, c.agentConnectionError, func(ctx context.Context) error { return WaitReady(ctx, hub, name) })
	if !errors.Is(err, errNoHeartbeat) {
		return err
	}
	ctx, cancel = afterDeadline(ctx)
	defer cancel()
	if problem := c.agentConnectionError(ctx); problem != nil {
		return problem
	}
	return notReady("%w, though its agent is running.\nSee %q on the spoke. If its pods know the hub by another address, give --hub-url",
		err, agentComponent.logs())
}

// WaitReady waits until a RemoteCluster is Ready, and otherwise says why it isn't.
func WaitReady(ctx context.Context, hub *rest.Config, name string) error {
	ctx, cancel := withDefaultTimeout(ctx)
	defer cancel()
	c, err := connect(hub)
	if err != nil {
		return err
	}
	done := func(rc *v1alpha1.RemoteCluster) bool {
		return isReady(rc) && rc.Status.ObservedGeneration >= rc.Generation
	}
	err = await(ctx, c.dynamic.Resource(remoteClusters), name, done)
	if apierrors.IsNotFound(err) {
		return read.ErrNotInstalled
	}
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}

	ctx, cancel = afterDeadline(ctx)
	defer cancel()
	rc, err := c.findRemoteCluster(ctx, name)
	switch {
	case err != nil:
	case rc == nil:
		err = errors.New(`there is no such RemoteCluster: run "kubectl flotilla join"`)
	case done(rc):
		return nil
	case readiness(rc) == nil || isReady(rc):
		err = c.explainIdleHub(ctx)
	case readiness(rc).Reason == v1alpha1.ReasonSetupFailed, rc.Spec.KubeconfigSecretRef != nil:
		err = errors.New(reasonAndMessage(readiness(rc).Reason, readiness(rc).Message))
	default:
		err = fmt.Errorf("%w (%s)", errNoHeartbeat, readiness(rc).Reason)
	}
	return notReady("timed out waiting for %s to be Ready: %w", name, err)
}

func (c cluster) awaitRollout(ctx context.Context, target component) error {
	deployments := c.dynamic.Resource(appsv1.SchemeGroupVersion.WithResource("deployments")).Namespace(target.namespace)
	checkImage := func(ctx context.Context) error {
		if problem := c.diagnose(ctx, target); errors.Is(problem, errNoImage) {
			return NotReadyError{problem}
		}
		return nil
	}
	err := runUnlessFatal(ctx, rewatchDelay, checkImage, func(ctx context.Context) error { return await(ctx, deployments, target.name, rolledOut) })
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	ctx, cancel := afterDeadline(ctx)
	defer cancel()
	if problem := c.diagnose(ctx, target); problem != nil {
		return notReady("timed out waiting for %s: %w", target.name, problem)
	}
	return nil
}

// runUnlessFatal runs work, and cancels it if a periodic check finds a problem that waiting won't fix.
func runUnlessFatal(ctx context.Context, every time.Duration, check, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	found := make(chan error, 1)
	go func() {
		var problem error
		_ = wait.PollUntilContextCancel(ctx, every, false, func(ctx context.Context) (bool, error) {
			problem = check(ctx)
			return problem != nil, nil
		})
		cancel()
		found <- problem
	}()
	err := work(ctx)
	cancel()
	if problem := <-found; problem != nil && err != nil {
		return problem
	}
	return err
}
