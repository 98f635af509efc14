package connection

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	initialBackoff = 200 * time.Millisecond
	maxBackoff     = 4 * time.Second
	// maxRelistBackoff is for a spoke that answers but rejects one kind. Each attempt lists all the other kinds again.
	maxRelistBackoff = 30 * time.Second
)

// Side says which of an agent's two connections is meant.
type Side string

// The two sides, as they appear in logs.
const (
	ToSpoke Side = "spoke"
	ToHub   Side = "hub"
)

// KeepConnected calls serve again and again, with a backoff, until ctx ends. serve dials one
// connection, and returns when that has ended. onError, if set, gets the cause each time.
func KeepConnected(ctx context.Context, side Side, onError func(error), serve func(context.Context, context.CancelCauseFunc) error) {
	backoff, logged := initialBackoff, ""
	for {
		started := time.Now()
		connCtx, disconnect := context.WithCancelCause(ctx)
		disconnect(serve(connCtx, disconnect))
		if ctx.Err() != nil {
			return
		}
		cause := context.Cause(connCtx)
		if time.Since(started) > time.Minute {
			backoff, logged = initialBackoff, ""
		}
		if cause.Error() != logged {
			logged = cause.Error()
			log.FromContext(ctx).Error(cause, "No connection; pods are left running", "to", string(side))
		}
		if onError != nil {
			onError(cause)
		}
		retryAfter, _ := apierrors.SuggestsClientDelay(cause)
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait.Jitter(max(backoff, min(time.Duration(retryAfter)*time.Second, maxRetryAfter)), 0.25)):
		}
		limit := maxBackoff
		if reason := apierrors.ReasonForError(cause); side == ToSpoke && reason != "" && reason != metav1.StatusReasonUnauthorized {
			limit = maxRelistBackoff
		}
		backoff = min(2*backoff, limit)
	}
}
