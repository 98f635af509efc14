package connection

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net/http"
	"regexp"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/transport"
)

// maxRetryAfter bounds how long one answer can stop the agent. Kubernetes itself asks for 32 seconds at most.
const maxRetryAfter = 5 * time.Minute

// retryAfterGate holds requests back for as long as a 429 Too Many Requests asked. client-go honours Retry-After only
// within one call, so a caller that timed out would try again too early.
//
// A pause covers one user's requests of one verb for one resource. So a throttled report delays no heartbeat, and a
// tenant's broken kind delays no other.
type retryAfterGate struct {
	next http.RoundTripper

	mu          sync.Mutex
	pausedUntil map[string]time.Time
}

func newRetryAfterGate(next http.RoundTripper) *retryAfterGate {
	return &retryAfterGate{next: next, pausedUntil: map[string]time.Time{}}
}

var resourcePath = regexp.MustCompile(`/(?:api|apis/([^/]+))/v[^/]+/(?:namespaces/[^/]+/)?([^/]+)`)

func pauseKey(req *http.Request) string {
	resource := req.URL.Path
	if match := resourcePath.FindStringSubmatch(resource); match != nil {
		resource = match[2] + "." + match[1]
	}
	return fmt.Sprintln(req.Header.Get(transport.ImpersonateUserHeader), req.Method, req.URL.Query().Get("watch"), resource)
}

func (g *retryAfterGate) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := g.await(req); err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	resp, err := g.next.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusTooManyRequests {
		return resp, err
	}
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
	if seconds <= 0 {
		return resp, nil
	}
	seconds = min(seconds, int(maxRetryAfter.Seconds()))
	resp.Header.Set("Retry-After", strconv.Itoa(seconds))
	now := time.Now()
	until := now.Add(time.Duration(seconds) * time.Second)
	g.mu.Lock()
	maps.DeleteFunc(g.pausedUntil, func(_ string, end time.Time) bool { return end.Before(now) })
	g.pausedUntil[pauseKey(req)] = until
	g.mu.Unlock()
	if err := failIfTooLate(req.Context(), until); err != nil {
		_ = resp.Body.Close()
		return nil, err
	}
	return resp, nil
}

func (g *retryAfterGate) await(req *http.Request) error {
	var until time.Time
	g.mu.Lock()
	if len(g.pausedUntil) > 0 {
		until = g.pausedUntil[pauseKey(req)]
	}
	g.mu.Unlock()
	if time.Until(until) <= 0 {
		return nil
	}
	if err := failIfTooLate(req.Context(), until); err != nil {
		return err
	}
	select {
	case <-req.Context().Done():
		return context.Cause(req.Context())
	case <-time.After(time.Until(until)):
		return nil
	}
}

// failIfTooLate fails a call whose time would run out during a pause. Its caller then sees a busy server, and not a dead one.
func failIfTooLate(ctx context.Context, until time.Time) error {
	if deadline, ok := ctx.Deadline(); !ok || time.Until(deadline)-time.Until(until) >= time.Second {
		return nil
	}
	return apierrors.NewTooManyRequests("the API server is busy, and has asked for a pause", int(math.Ceil(time.Until(until).Seconds())))
}
