// Package notify passes news from one goroutine to the controllers that listen for it.
package notify

import (
	"context"
	"maps"
	"slices"
	"sync"
)

// Listeners is a set of callbacks. Its zero value is ready to use.
type Listeners[T any] struct {
	mu  sync.Mutex
	all map[*func(T)]struct{}
}

// Listen has listener called for each piece of news until ctx ends.
func (l *Listeners[T]) Listen(ctx context.Context, listener func(T)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.all == nil {
		l.all = map[*func(T)]struct{}{}
	}
	l.all[&listener] = struct{}{}
	context.AfterFunc(ctx, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.all, &listener)
	})
}

// Notify calls every listener, with no lock held.
func (l *Listeners[T]) Notify(news T) {
	l.mu.Lock()
	listeners := slices.Collect(maps.Keys(l.all))
	l.mu.Unlock()
	for _, listener := range listeners {
		(*listener)(news)
	}
}
