// Package cached reads single objects from a cache.
package cached

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Get returns nil for an object that is absent. What it returns is shared, and must not be changed.
func Get[T client.Object](ctx context.Context, cache client.Reader, key client.ObjectKey, into T) (T, error) {
	if err := cache.Get(ctx, key, into, client.UnsafeDisableDeepCopy); err != nil {
		var none T
		return none, client.IgnoreNotFound(err)
	}
	return into, nil
}
