// Package notify passes events from one goroutine to the controllers that listen for them.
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

// Listen registers listener for every event until ctx ends.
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
func (l *Listeners[T]) Notify(event T) {
	l.mu.Lock()
	listeners := slices.Collect(maps.Keys(l.all))
	l.mu.Unlock()
	for _, listener := range listeners {
		(*listener)(event)
	}
}
