package connection

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
)

// quietServer answers as Kubernetes 1.30 does while nothing changes: it has no streaming lists, and sends no bookmarks.
// It is a transport, so that a test can run on a fake clock.
type quietServer struct {
	mu sync.Mutex
	// busy has the Retry-After for each kind of request that gets a 429, such as "watch namespaces".
	busy map[string]string
	// buffering holds back every event, as some proxies do.
	buffering bool
	requests  map[string]int
}

func (s *quietServer) set(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *quietServer) count(request string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests[request]
}

func (s *quietServer) RoundTrip(req *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	query, verb := req.URL.Query(), "get"
	switch {
	case query.Has("sendInitialEvents"):
		return respond(http.StatusUnprocessableEntity, "{}"), nil
	case query.Has("fieldSelector"):
		verb = "probe"
	case query.Has("watch"):
		verb = "watch"
	}
	request := verb + " " + strings.Split(req.URL.Path, "/")[3]
	s.requests[request]++
	if retryAfter, busy := s.busy[request]; busy {
		resp := respond(http.StatusTooManyRequests, "")
		resp.Header.Set("Retry-After", retryAfter)
		return resp, nil
	}
	resp := respond(http.StatusOK, `{"metadata": {"resourceVersion": "1"}}`)
	if verb == "watch" || verb == "probe" && s.buffering {
		events, _ := io.Pipe()
		context.AfterFunc(req.Context(), func() { _ = events.Close() })
		resp.Body = events
	}
	return resp, nil
}

func respond(status int, body string) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body))}
}

// withConnection runs test on a fake clock, with an essential watch of namespaces and an optional one of nodes.
func withConnection(t *testing.T, test func(*testing.T, *quietServer, *Connection)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, disconnect := context.WithCancelCause(t.Context())
		server := &quietServer{busy: map[string]string{}, requests: map[string]int{}}
		c, err := dialOver(ctx, disconnect, &rest.Config{Host: "https://example.com", QPS: -1}, server)
		if err == nil {
			err = c.StartCache([]cache.Watch{{Object: &corev1.Namespace{}}, {Object: &corev1.Node{}, Optional: true}}, nil)
		}
		if err == nil {
			err = c.ProbeWatches()
		}
		if err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		test(t, server, c)
	})
}

// after lets the fake time pass, and returns why the connection has ended, if it has.
func after(c *Connection, d time.Duration) error {
	select {
	case <-c.Context().Done():
	case <-time.After(d):
	}
	synctest.Wait()
	return context.Cause(c.Context())
}

func TestQuietWatchesAreNoFault(t *testing.T) {
	withConnection(t, func(t *testing.T, server *quietServer, c *Connection) {
		if err := after(c, time.Hour); err != nil || c.Cache.CheckWatches(&corev1.Node{}) != nil {
			t.Fatalf("the connection or a watch has failed: %v", err)
		}
		if lists := server.count("get namespaces"); lists != 1 {
			t.Errorf("listed %d times", lists)
		}
	})
}

func TestWatchesThatAreProvedToDeliverNothingEndTheConnection(t *testing.T) {
	withConnection(t, func(t *testing.T, server *quietServer, c *Connection) {
		server.set(func() { server.buffering = true })
		if err := after(c, 4*time.Minute); !strings.Contains(fmt.Sprint(err), "delivers nothing") {
			t.Errorf("got %v", err)
		}
	})
}

func TestAThrottledWatchWaitsAndResumes(t *testing.T) {
	withConnection(t, func(t *testing.T, server *quietServer, c *Connection) {
		server.set(func() { server.busy = map[string]string{"watch namespaces": "60", "watch nodes": "60"} })
		// Long enough for client-go to give up its own retries.
		if err := after(c, watchIdleTimeout+20*time.Minute-time.Second); err != nil {
			t.Fatal(err)
		}
		if waited, _ := c.Throttled(); waited < 19*time.Minute || server.count("watch namespaces") != 1+20 {
			t.Errorf("throttled for %s, with %d requests", waited, server.count("watch namespaces"))
		}
		if c.Cache.CheckWatches(&corev1.Node{}) == nil {
			t.Error("the stale cache of nodes is trusted")
		}

		server.set(func() { clear(server.busy) })
		err := after(c, time.Minute)
		if _, throttled := c.Throttled(); err != nil || throttled || c.Cache.CheckWatches(&corev1.Node{}) != nil || server.count("get namespaces") != 1 {
			t.Errorf("error %v, throttled %t, %d lists", err, throttled, server.count("get namespaces"))
		}
	})
}

func TestRetryAfterOutlastsACallAndPausesOneResource(t *testing.T) {
	withConnection(t, func(t *testing.T, server *quietServer, c *Connection) {
		get := func(path string) error { return c.GetJSON(t.Context(), "/api/v1/"+path, &struct{}{}) }
		server.set(func() { server.busy["get pods"] = "86400" })
		for _, name := range []string{"a", "b"} {
			if seconds, _ := apierrors.SuggestsClientDelay(get("pods/" + name)); seconds != 300 {
				t.Errorf("got a delay of %d seconds", seconds)
			}
		}
		if err := get("services/a"); err != nil || server.count("get pods") != 1 {
			t.Errorf("got %v, after %d requests for pods", err, server.count("get pods"))
		}
		server.set(func() { clear(server.busy) })
		if err := after(c, maxRetryAfter); err != nil || get("pods/a") != nil {
			t.Errorf("the pause hasn't ended: %v", err)
		}
	})
}

func TestReconnectingHonoursRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 59*time.Second)
		defer cancel()
		attempts := 0
		KeepConnected(ctx, ToHub, nil, func(context.Context, context.CancelCauseFunc) error {
			attempts++
			return fmt.Errorf("dialling: %w", apierrors.NewTooManyRequests("busy", 30))
		})
		if attempts != 2 {
			t.Errorf("%d attempts in a minute", attempts)
		}
	})
}
