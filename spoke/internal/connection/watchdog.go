package connection

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"sync"
	"time"

	"k8s.io/client-go/transport"

	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
)

const (
	// watchIdleTimeout is how long a watch may deliver nothing before it is reopened, in case a proxy has dropped it.
	// That is no failure: a server promises no bookmarks, and before Kubernetes 1.34 it often sends none.
	watchIdleTimeout = 150 * time.Second
	// watchAnswerTimeout is how long a server may take to answer a request for a watch.
	watchAnswerTimeout = 3 * process.CallTimeout
)

// watchdog detects the failed watches that an informer would silently retry for ever.
type watchdog struct {
	next http.RoundTripper
	// fail is called when an essential watch can't be opened.
	fail context.CancelCauseFunc

	mu sync.Mutex
	// throttled has each informer that is waiting for the API server, after a 429 Too Many Requests.
	throttled map[string]throttledInformer
}

type throttledInformer struct {
	since     time.Time
	essential bool
	// cancel stops the timer that fails an optional watch.
	cancel func() bool
}

func newWatchdog(next http.RoundTripper, fail context.CancelCauseFunc) *watchdog {
	return &watchdog{next: next, fail: fail, throttled: map[string]throttledInformer{}}
}

// throttledFor returns the longest that an essential informer has been waiting, and whether any is.
func (w *watchdog) throttledFor() (longest time.Duration, throttled bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for informer := range maps.Values(w.throttled) {
		if informer.essential {
			longest, throttled = max(longest, time.Since(informer.since)), true
		}
	}
	return longest, throttled
}

// informerKey is the same for an informer's lists and watches. Several appliers may watch one path.
func informerKey(req *http.Request) string {
	query := req.URL.Query()
	return fmt.Sprint(req.URL.Path, query["fieldSelector"], query["labelSelector"], req.Header.Get(transport.ImpersonateUserHeader))
}

// markThrottled never ends the connection, because listing everything again would add to the server's load. An
// optional watch counts as failed after a while, so that its readers don't trust a stale cache.
func (w *watchdog) markThrottled(req *http.Request) {
	key, failed := informerKey(req), cache.FailureHandler(req.Context())
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, known := w.throttled[key]; known {
		return
	}
	informer := throttledInformer{since: time.Now(), essential: failed == nil}
	if !informer.essential {
		informer.cancel = time.AfterFunc(process.CallTimeout, func() {
			w.clearThrottled(key)
			failed(errors.New("the API server keeps turning it away as one request too many"))
		}).Stop
	}
	w.throttled[key] = informer
}

func (w *watchdog) clearThrottled(key string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if cancel := w.throttled[key].cancel; cancel != nil {
		cancel()
	}
	delete(w.throttled, key)
}

func (w *watchdog) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	isWatch := req.URL.Query().Get("watch") == "true"
	if isWatch {
		resp, err = w.watch(req)
	} else {
		resp, err = w.next.RoundTrip(req)
	}
	switch {
	case err != nil || !cache.IsInformer(req.Context()):
	case resp.StatusCode == http.StatusTooManyRequests:
		w.markThrottled(req)
	case resp.StatusCode == http.StatusOK && isWatch:
		w.clearThrottled(informerKey(req))
	}
	return resp, err
}

func (w *watchdog) watch(req *http.Request) (*http.Response, error) {
	failed := cache.FailureHandler(req.Context())
	if failed == nil {
		failed = func(err error) { w.fail(fmt.Errorf("watching %s: %w", path.Base(req.URL.Path), err)) }
	}
	call, cancel := context.WithCancel(req.Context())
	unanswered := time.AfterFunc(watchAnswerTimeout, func() {
		failed(errors.New("the API server doesn't answer"))
		cancel()
	})
	resp, err := w.next.RoundTrip(req.WithContext(call))
	unanswered.Stop()
	if err != nil {
		if call.Err() == nil {
			failed(err)
		}
		cancel()
		return nil, err
	}
	stream := resp.Body
	resp.Body = &idleBody{ReadCloser: stream, cancel: cancel, idle: time.AfterFunc(watchIdleTimeout, func() { _ = stream.Close() })}
	return resp, nil
}

// idleBody ends a watch that has been quiet for watchIdleTimeout.
type idleBody struct {
	io.ReadCloser
	cancel context.CancelFunc
	idle   *time.Timer
}

func (b *idleBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !b.idle.Stop() {
		// An informer resumes after the end of a stream, where an error would make it list again.
		return n, io.EOF
	}
	if err == nil {
		b.idle.Reset(watchIdleTimeout)
	}
	return n, err
}

func (b *idleBody) Close() error {
	b.idle.Stop()
	defer b.cancel()
	return b.ReadCloser.Close()
}
