package cache

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/internal/kube/notify"
)

// optionalWatch is an informer whose failure affects only the readers of its kind. It retries by itself.
type optionalWatch struct {
	toolscache.SharedIndexInformer
	kind    string
	changed *notify.Listeners[struct{}]

	mu      sync.Mutex
	failure error
}

// RunWithContext routes the informer's failures here.
func (w *optionalWatch) RunWithContext(ctx context.Context) {
	w.SharedIndexInformer.RunWithContext(WithFailureHandler(ctx, func(err error) { w.setFailure(ctx, err) }))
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
		return &WatchError{Kind: w.kind, Err: w.failure}
	case !w.HasSynced():
		return &WatchError{Kind: w.kind, Err: ErrNotSynced}
	default:
		return nil
	}
}

// detectRecovery clears the failure once the informer has listed again and is watching.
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
				// This is a streaming list, and its first bookmark marks the end of the initial objects.
				return tap(stream, func(event watch.Event) {
					if event.Type == watch.Bookmark {
						w.setFailure(ctx, nil)
					}
				}), nil
			}
		},
	}
}

// tap passes each event of a watch to observe. watch.Filter would leak its goroutine if it were stopped during a send.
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
