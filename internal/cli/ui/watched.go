package ui

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

const (
	// minModelAge turns a burst of changes, or of tabs, into one reload.
	minModelAge = 500 * time.Millisecond
	// maxModelAge picks up what changes without a notification: heartbeats, and the time itself.
	maxModelAge = 5 * time.Second

	// maxWatchedPages is how many workloads, and how many clusters, have watches of their own at once.
	maxWatchedPages = 8
	// watchIdleTimeout ends the watches of a page that no tab shows any more.
	watchIdleTimeout = 30 * time.Second
)

type loader[M any] func(context.Context, *read.Hub) (M, error)

// watched is a model whose objects are watched until stop is called. The model is rebuilt only when it is asked for.
type watched[M any] struct {
	// ctx outlives the request that first asks for the model, because the watches end with it.
	ctx     context.Context
	stop    context.CancelFunc
	hub     *read.Hub
	changes <-chan struct{}

	mu     sync.Mutex
	model  M
	err    error
	loaded time.Time
}

func newWatched[M any](ctx context.Context, config *rest.Config) (*watched[M], error) {
	hub, err := read.New(config)
	if err != nil {
		return nil, err
	}
	w := &watched[M]{hub: hub, changes: hub.EnableWatches()}
	w.ctx, w.stop = context.WithCancel(ctx)
	return w, nil
}

// get returns the last model that loaded, and the error of the latest attempt.
func (w *watched[M]) get(load loader[M]) (M, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if age := time.Since(w.loaded); age >= minModelAge && (w.takeChange() || age >= maxModelAge) {
		var model M
		if model, w.err = load(w.ctx, w.hub); w.err == nil {
			w.model = model
		}
		w.loaded = time.Now()
	}
	return w.model, w.err
}

func (w *watched[M]) takeChange() bool {
	select {
	case <-w.changes:
		return true
	default:
		return false
	}
}

// watchedPages holds the models of the pages that were shown most recently.
type watchedPages[M any] struct {
	ctx    context.Context
	config *rest.Config

	mu    sync.Mutex
	pages *simplelru.LRU[string, watchedPage[M]]
}

type watchedPage[M any] struct {
	*watched[M]
	shown time.Time
}

func newWatchedPages[M any](ctx context.Context, config *rest.Config) *watchedPages[M] {
	// NewLRU fails only for a size below 1.
	pages, _ := simplelru.NewLRU(maxWatchedPages, func(_ string, page watchedPage[M]) { page.stop() })
	return &watchedPages[M]{ctx: ctx, config: config, pages: pages}
}

func (p *watchedPages[M]) open(key string) (_ *watched[M], err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	page, ok := p.pages.Get(key)
	if !ok {
		if page.watched, err = newWatched[M](p.ctx, p.config); err != nil {
			return nil, err
		}
	}
	page.shown = time.Now()
	p.pages.Add(key, page)
	return page.watched, nil
}

func (p *watchedPages[M]) closeIdle(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if _, page, ok := p.pages.GetOldest(); !ok || now.Sub(page.shown) < watchIdleTimeout {
			return
		}
		p.pages.RemoveOldest()
	}
}
