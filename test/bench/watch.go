package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/test/fleet"
)

// conditionWatch follows one kind on one cluster, and knows since when each object has met a condition.
type conditionWatch struct {
	mu    sync.Mutex
	since map[client.ObjectKey]time.Time
	// changed is closed and replaced at each change.
	changed chan struct{}
}

// watchCondition watches until ctx ends: one namespace, or with "" all.
func watchCondition[T client.Object](ctx context.Context, cluster *fleet.Cluster, namespace string, kind T, met func(T) bool) (*conditionWatch, error) {
	opts := cache.Options{Scheme: cluster.Client.Scheme(), Mapper: cluster.Client.RESTMapper(), DefaultTransform: cache.TransformStripManagedFields()}
	if namespace != "" {
		opts.DefaultNamespaces = map[string]cache.Config{namespace: {}}
	}
	watched, err := cache.New(cluster.Config, opts)
	if err != nil {
		return nil, err
	}
	informer, err := watched.GetInformer(ctx, kind)
	if err != nil {
		return nil, err
	}
	w := &conditionWatch{since: map[client.ObjectKey]time.Time{}, changed: make(chan struct{})}
	update := func(in any, exists bool) {
		if gone, ok := in.(toolscache.DeletedFinalStateUnknown); ok {
			in = gone.Obj
		}
		if obj, ok := in.(T); ok {
			w.set(client.ObjectKeyFromObject(obj), exists && met(obj))
		}
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(in any) { update(in, true) }, UpdateFunc: func(_, in any) { update(in, true) }, DeleteFunc: func(in any) { update(in, false) },
	})
	if err != nil {
		return nil, err
	}
	go func() { _ = watched.Start(ctx) }() // It fails only if started twice.
	if !watched.WaitForCacheSync(ctx) {
		return nil, context.Cause(ctx)
	}
	return w, nil
}

func (w *conditionWatch) set(key client.ObjectKey, met bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, was := w.since[key]; was == met {
		return
	}
	if w.since[key] = time.Now(); !met {
		delete(w.since, key)
	}
	close(w.changed)
	w.changed = make(chan struct{})
}

// await returns when the last of the objects came to meet the condition, which must be after from.
func (w *conditionWatch) await(ctx context.Context, from time.Time, keys ...client.ObjectKey) (time.Time, error) {
	last := from
	for len(keys) > 0 {
		w.mu.Lock()
		at, changed := w.since[keys[0]], w.changed
		w.mu.Unlock()
		if at.After(from) {
			if keys = keys[1:]; at.After(last) {
				last = at
			}
			continue
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return last, fmt.Errorf("waiting for %s: %w", keys[0], context.Cause(ctx))
		}
	}
	return last, nil
}

// countUnmet counts the objects that don't meet the condition now.
func (w *conditionWatch) countUnmet(keys []client.ObjectKey) (n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, key := range keys {
		if _, met := w.since[key]; !met {
			n++
		}
	}
	return n
}
