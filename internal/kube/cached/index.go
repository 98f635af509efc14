package cached

import (
	"context"
	"fmt"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Index finds the cached objects that have a key. It is for kinds that are cached by the thousand:
// controller-runtime's own indexes store each key twice, and its lists copy each object.
type Index[T client.Object] struct {
	name     string
	informer toolscache.SharedIndexInformer
}

// NewIndex adds an index to a cache that watches the kind in all namespaces.
func NewIndex[T client.Object](ctx context.Context, informers cache.Informers, kind T, name string, keyOf func(T) string) (Index[T], error) {
	informer, err := informers.GetInformer(ctx, kind)
	if err != nil {
		return Index[T]{}, err
	}
	shared, ok := informer.(toolscache.SharedIndexInformer)
	if !ok {
		return Index[T]{}, fmt.Errorf("the informer of %T is a %T, which has no store", kind, informer)
	}
	return Index[T]{name, shared}, shared.AddIndexers(toolscache.Indexers{name: func(item any) ([]string, error) {
		if obj, ok := item.(T); ok {
			return []string{keyOf(obj)}, nil
		}
		return nil, nil
	}})
}

// Get returns objects that are shared with the cache, and must not be changed.
func (x Index[T]) Get(key string) ([]T, error) {
	if !x.informer.HasSynced() {
		return nil, &cache.ErrCacheNotStarted{}
	}
	items, err := x.informer.GetIndexer().ByIndex(x.name, key)
	found := make([]T, 0, len(items))
	for _, item := range items {
		if obj, ok := item.(T); ok {
			found = append(found, obj)
		}
	}
	return found, err
}
