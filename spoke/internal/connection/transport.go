package connection

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path"
	"sync"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/connrotation"

	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
)

// watchIdleTimeout is how long a watch may deliver nothing, not even the bookmark that comes each minute, before it
// is reopened. If the reopened watch delivers nothing either, the connection has failed.
const watchIdleTimeout = 150 * time.Second

// newHTTPClient returns a client that shares no socket with any other client. When ctx ends, it closes its
// sockets, which also ends every call in flight. It calls fail when a watch can't be opened.
func newHTTPClient(ctx context.Context, cfg *rest.Config, fail context.CancelCauseFunc) (*http.Client, error) {
	tlsConfig, err := rest.TLSConfigFor(cfg)
	if err != nil {
		return nil, err
	}
	plain := &net.Dialer{Timeout: process.CallTimeout, KeepAlive: 30 * time.Second}
	dialer := connrotation.NewDialer(func(call context.Context, network, address string) (net.Conn, error) {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		return plain.DialContext(call, network, address)
	})
	context.AfterFunc(ctx, dialer.CloseAll)
	wrapped, err := rest.HTTPWrappersForConfig(cfg, utilnet.SetTransportDefaults(&http.Transport{
		Proxy: cfg.Proxy, DialContext: dialer.DialContext, TLSClientConfig: tlsConfig, TLSHandshakeTimeout: process.CallTimeout,
	}))
	if err != nil {
		return nil, err
	}
	return &http.Client{Transport: &watchdog{next: wrapped, fail: fail, throttled: map[string]*time.Timer{}}}, nil
}

// watchdog detects the failed watches that an informer would silently retry for ever.
type watchdog struct {
	next http.RoundTripper
	fail context.CancelCauseFunc

	mu sync.Mutex
	// throttled has a timer for each watch that the API server rejects with 429 Too Many Requests.
	throttled map[string]*time.Timer
}

// recordStatus fails a watch that stays throttled. A server may be briefly busy, for example while it fills its own cache.
func (w *watchdog) recordStatus(url string, status int, failed func(error)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch timer := w.throttled[url]; {
	case status == http.StatusTooManyRequests && timer == nil:
		w.throttled[url] = time.AfterFunc(process.CallTimeout, func() {
			w.mu.Lock()
			delete(w.throttled, url)
			w.mu.Unlock()
			failed(errors.New("the API server keeps turning it away as one request too many"))
		})
	case status != http.StatusTooManyRequests && timer != nil:
		timer.Stop()
		delete(w.throttled, url)
	}
}

func (w *watchdog) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Query().Get("watch") != "true" {
		return w.next.RoundTrip(req)
	}
	failed := func(err error) { w.fail(fmt.Errorf("watching %s: %w", path.Base(req.URL.Path), err)) }
	onOwnFailure := cache.FailureHandler(req.Context())
	if onOwnFailure != nil {
		failed = onOwnFailure
	}
	call, cancel := context.WithCancel(req.Context())
	unanswered := time.AfterFunc(3*process.CallTimeout, func() {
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
	// Several appliers may watch one path.
	watched := fmt.Sprintf("%s %s %s", req.URL.Path, req.URL.Query().Get("fieldSelector"), req.Header.Get(transport.ImpersonateUserHeader))
	w.recordStatus(watched, resp.StatusCode, failed)
	body := &idleBody{ReadCloser: resp.Body, cancel: cancel}
	body.idle = time.AfterFunc(watchIdleTimeout, func() {
		// Only an essential watch fails for this, because not every other kind gets bookmarks.
		if !body.delivered.Load() && onOwnFailure == nil {
			failed(errors.New("it opens, and delivers nothing"))
		}
		_ = body.ReadCloser.Close()
	})
	resp.Body = body
	return resp, nil
}

type idleBody struct {
	io.ReadCloser
	cancel    context.CancelFunc
	idle      *time.Timer
	delivered atomic.Bool
}

func (b *idleBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !b.idle.Stop() {
		// An informer resumes after the end of a stream, where an error would make it list again.
		return n, io.EOF
	}
	if err == nil {
		b.delivered.Store(true)
		b.idle.Reset(watchIdleTimeout)
	}
	return n, err
}

func (b *idleBody) Close() error {
	b.idle.Stop()
	defer b.cancel()
	return b.ReadCloser.Close()
}
