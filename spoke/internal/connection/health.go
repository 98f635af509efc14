package connection

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/internal/kube/notify"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
)

// optionalWatch is an informer whose failure harms only the readers of its kind. It keeps trying by itself.
type optionalWatch struct {
	toolscache.SharedIndexInformer
	kind    string
	changed *notify.Listeners[struct{}]

	mu      sync.Mutex
	failure error
}

// RunWithContext routes the informer's failures here.
func (w *optionalWatch) RunWithContext(ctx context.Context) {
	w.SharedIndexInformer.RunWithContext(cache.WithFailureHandler(ctx, func(err error) { w.setFailure(ctx, err) }))
}

func (w *optionalWatch) setFailure(ctx context.Context, failure error) {
	w.mu.Lock()
	changed := (w.failure == nil) != (failure == nil)
	w.failure = failure
	w.mu.Unlock()
	if !changed || ctx.Err() != nil {
		return
	}
	if failure != nil {
		log.FromContext(ctx).Error(failure, "A watch doesn't work; only what needs its kind is held up", "kind", w.kind)
	}
	w.changed.Notify(struct{}{})
}

// err is nil while the cache can be trusted.
func (w *optionalWatch) err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.failure != nil:
		return &cache.WatchError{Kind: w.kind, Err: w.failure}
	case !w.HasSynced():
		return &cache.WatchError{Kind: w.kind, Err: cache.ErrNotSynced}
	default:
		return nil
	}
}

// detectRecovery ends a failure once the informer has listed again, and watches.
func (w *optionalWatch) detectRecovery(lw toolscache.ListerWatcher) toolscache.ListerWatcher {
	inner := toolscache.ToListerWatcherWithContext(lw)
	return &toolscache.ListWatch{
		ListWithContextFunc: inner.ListWithContext,
		WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			stream, err := inner.WatchWithContext(ctx, opts)
			switch {
			case err != nil:
				return nil, err
			case opts.SendInitialEvents == nil:
				w.setFailure(ctx, nil)
				return stream, nil
			default:
				// This watch is the list too, and its first bookmark ends that.
				return tap(stream, func(event watch.Event) {
					if event.Type == watch.Bookmark {
						w.setFailure(ctx, nil)
					}
				}), nil
			}
		},
	}
}

// tap shows each event of a watch to see. watch.Filter would leak its goroutine if stopped with an event in hand.
func tap(source watch.Interface, observe func(watch.Event)) watch.Interface {
	events := make(chan watch.Event)
	proxy := watch.NewProxyWatcher(events)
	go func() {
		defer close(events)
		defer source.Stop()
		for {
			select {
			case event, open := <-source.ResultChan():
				if !open {
					return
				}
				select {
				case events <- event:
					observe(event)
				case <-proxy.StopChan():
					return
				}
			case <-proxy.StopChan():
				return
			}
		}
	}()
	return proxy
}

// guardedCache refuses to read a kind whose watch doesn't work, so that nothing stale passes for the present.
type guardedCache struct {
	client.Reader
	// optional is filled before the cache starts, by kind.
	optional map[string]*optionalWatch
	changed  notify.Listeners[struct{}]
}

// kindOf gives the kind of an object, or of a list's items.
func kindOf(obj runtime.Object) string {
	gvk, _ := apiutil.GVKForObject(obj, process.Scheme) // The cache refuses a type that has none.
	return strings.TrimSuffix(gvk.Kind, "List")
}

type newInformer = func(toolscache.ListerWatcher, runtime.Object, time.Duration, toolscache.Indexers) toolscache.SharedIndexInformer

// informers makes the informer of each optional kind an optionalWatch.
func (g *guardedCache) informers(plain newInformer) newInformer {
	return func(lw toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
		w := g.optional[kindOf(kind)]
		if w == nil {
			return plain(lw, kind, resync, indexers)
		}
		w.SharedIndexInformer = plain(w.detectRecovery(lw), kind, resync, indexers)
		return w
	}
}

// settled reports whether every optional watch works or has failed.
func (g *guardedCache) settled() bool {
	for _, w := range g.optional {
		if errors.Is(w.err(), cache.ErrNotSynced) {
			return false
		}
	}
	return true
}

func (g *guardedCache) check(obj runtime.Object) error {
	if w := g.optional[kindOf(obj)]; w != nil {
		return w.err()
	}
	return nil
}

func (g *guardedCache) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	if err := g.check(obj); err != nil {
		return err
	}
	return g.Reader.Get(ctx, key, obj, opts...)
}

func (g *guardedCache) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	if err := g.check(list); err != nil {
		return err
	}
	return g.Reader.List(ctx, list, opts...)
}
