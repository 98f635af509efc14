// Package cached reads objects from an informer cache and from its events, without copying them.
package cached

import (
	"context"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Get returns nil for an object that is absent. The result is shared with the cache, and must not be changed.
func Get[T client.Object](ctx context.Context, cache client.Reader, key client.ObjectKey, into T) (T, error) {
	if err := cache.Get(ctx, key, into, client.UnsafeDisableDeepCopy); err != nil {
		var none T
		return none, client.IgnoreNotFound(err)
	}
	return into, nil
}

// FromEvent returns the object that an informer passed to an event handler. It unwraps the tombstone
// that stands for a deletion which the watch missed.
func FromEvent[T client.Object](in any) (obj T, ok bool) {
	if tombstone, isTombstone := in.(toolscache.DeletedFinalStateUnknown); isTombstone {
		in = tombstone.Obj
	}
	obj, ok = in.(T)
	return obj, ok
}
