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

// board follows one kind on one cluster, and knows since when each object has met a condition.
type board struct {
	mu    sync.Mutex
	since map[client.ObjectKey]time.Time
	// news is closed and replaced at each change.
	news chan struct{}
}

// follow watches until ctx ends: one namespace, or with "" all.
func follow[T client.Object](ctx context.Context, cluster *fleet.Cluster, namespace string, kind T, met func(T) bool) (*board, error) {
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
	b := &board{since: map[client.ObjectKey]time.Time{}, news: make(chan struct{})}
	note := func(in any, exists bool) {
		if gone, ok := in.(toolscache.DeletedFinalStateUnknown); ok {
			in = gone.Obj
		}
		if obj, ok := in.(T); ok {
			b.set(client.ObjectKeyFromObject(obj), exists && met(obj))
		}
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(in any) { note(in, true) }, UpdateFunc: func(_, in any) { note(in, true) }, DeleteFunc: func(in any) { note(in, false) },
	})
	if err != nil {
		return nil, err
	}
	go func() { _ = watched.Start(ctx) }() // It fails only if started twice.
	if !watched.WaitForCacheSync(ctx) {
		return nil, context.Cause(ctx)
	}
	return b, nil
}

func (b *board) set(key client.ObjectKey, met bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, was := b.since[key]; was == met {
		return
	}
	if b.since[key] = time.Now(); !met {
		delete(b.since, key)
	}
	close(b.news)
	b.news = make(chan struct{})
}

// await returns when the last of the objects came to meet the condition, which must be after from.
func (b *board) await(ctx context.Context, from time.Time, keys ...client.ObjectKey) (time.Time, error) {
	last := from
	for len(keys) > 0 {
		b.mu.Lock()
		at, news := b.since[keys[0]], b.news
		b.mu.Unlock()
		if at.After(from) {
			if keys = keys[1:]; at.After(last) {
				last = at
			}
			continue
		}
		select {
		case <-news:
		case <-ctx.Done():
			return last, fmt.Errorf("waiting for %s: %w", keys[0], context.Cause(ctx))
		}
	}
	return last, nil
}

// lacking counts the objects that don't meet the condition now.
func (b *board) lacking(keys []client.ObjectKey) (n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, key := range keys {
		if _, met := b.since[key]; !met {
			n++
		}
	}
	return n
}
