package cached

import (
	"context"
	"fmt"
	"time"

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
	return typed[T](items), err
}

// All is Get for every key.
func (x Index[T]) All() ([]T, error) {
	if !x.informer.HasSynced() {
		return nil, &cache.ErrCacheNotStarted{}
	}
	return typed[T](x.informer.GetIndexer().List()), nil
}

// OnChange calls changed for each event after the first list. One of its arguments is nil for a creation or a deletion.
func (x Index[T]) OnChange(changed func(before, after T)) error {
	notify := func(before, after any) {
		was, _ := FromEvent[T](before)
		is, _ := FromEvent[T](after)
		changed(was, is)
	}
	_, err := x.informer.AddEventHandlerWithOptions(toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(added any, inInitialList bool) {
			if !inInitialList {
				notify(nil, added)
			}
		},
		UpdateFunc: notify,
		DeleteFunc: func(deleted any) { notify(deleted, nil) },
	}, toolscache.HandlerOptions{ResyncPeriod: new(time.Duration(0))})
	return err
}

func typed[T client.Object](items []any) []T {
	found := make([]T, 0, len(items))
	for _, item := range items {
		if obj, ok := item.(T); ok {
			found = append(found, obj)
		}
	}
	return found
}
