package cache

import (
	"context"
	"errors"
	"io"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// ErrNotSynced means that a watch has yet to list its kind.
var ErrNotSynced = errors.New("the first list hasn't arrived yet")

// WatchError says that a kind's cache can't be trusted, because its watch doesn't work.
type WatchError struct {
	Kind string
	Err  error
}

func (e *WatchError) Error() string { return "watching each " + e.Kind + ": " + e.Err.Error() }
func (e *WatchError) Unwrap() error { return e.Err }

// IsWatchError reports whether err is a *WatchError.
func IsWatchError(err error) bool {
	_, ok := errors.AsType[*WatchError](err)
	return ok
}

// IgnoreWatchError is for a reader that can do without the kind.
func IgnoreWatchError(err error) error {
	if IsWatchError(err) {
		return nil
	}
	return err
}

// IsNormalWatchEnd reports whether err is how a healthy watch ends.
func IsNormalWatchEnd(err error) bool {
	return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) || errors.Is(err, io.EOF)
}

type failureKey struct{}

// WithFailureHandler marks the context of a watch whose failure goes to failed.
// The failure of any other watch ends its connection.
func WithFailureHandler(ctx context.Context, failed func(error)) context.Context {
	return context.WithValue(ctx, failureKey{}, failed)
}

// FailureHandler returns what WithFailureHandler was given, or nil.
func FailureHandler(ctx context.Context) func(error) {
	failed, _ := ctx.Value(failureKey{}).(func(error))
	return failed
}

type essentialKey struct{}

// IsInformer reports whether ctx is that of an informer's lists and watches.
func IsInformer(ctx context.Context) bool {
	return ctx.Value(essentialKey{}) != nil || FailureHandler(ctx) != nil
}
