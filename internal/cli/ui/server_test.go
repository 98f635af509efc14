package ui

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/query"
)

func TestOnlyThePrintedURLGetsAnything(t *testing.T) {
	source := sourceOf(t, nil, runner("eu-1"))
	page, other := start(t, source), start(t, source)
	parsed, err := url.Parse(page)
	must(t, err)
	root := "http://" + parsed.Host
	for name, c := range map[string]struct {
		method, url, host string
		want              int
	}{
		"the printed URL":              {url: page, want: http.StatusOK},
		"the URL without its slash":    {url: strings.TrimSuffix(page, "/"), want: http.StatusOK},
		"no token":                     {url: root + "/", want: http.StatusForbidden},
		"an asset with no token":       {url: root + "/assets/main.js", want: http.StatusForbidden},
		"a part of the token":          {url: page[:len(page)-2] + "/", want: http.StatusForbidden},
		"another launch's token":       {url: root + other[strings.LastIndex(other[:len(other)-1], "/"):], want: http.StatusForbidden},
		"another host":                 {url: page, host: "example.com:" + parsed.Port(), want: http.StatusForbidden},
		"another port":                 {url: page, host: "127.0.0.1:1", want: http.StatusForbidden},
		"a write":                      {method: http.MethodPost, url: page, want: http.StatusMethodNotAllowed},
		"the API":                      {url: page + "api/v1/secrets", want: http.StatusNotFound},
		"a workload that is not there": {url: page + "workload?kind=Runner&namespace=other&name=ci", want: http.StatusNotFound},
		"another namespace's pods":     {url: page + "pods?kind=Runner&namespace=other&name=ci", want: http.StatusNotFound},
		"another namespace's log":      {url: page + "log-lines?kind=Runner&namespace=other&name=ci&on=a&pod=a", want: http.StatusNotFound},
		"a log with no cluster named":  {url: page + "log-lines?pod=a&" + ci, want: http.StatusNotFound},
	} {
		t.Run(name, func(t *testing.T) {
			got := send(t, c.method, c.url, c.host)
			if got.status != c.want || strings.Contains(got.body, "eu-1") != (c.want == http.StatusOK) {
				t.Errorf("got status %d, want %d:\n%s", got.status, c.want, got.body)
			}
			if got.header.Get("Referrer-Policy") != "no-referrer" || got.header.Get("Set-Cookie") != "" ||
				!strings.HasPrefix(got.header.Get("Content-Security-Policy"), "default-src 'none'") {
				t.Errorf("got the headers %v", got.header)
			}
		})
	}
}

func TestLogStreamsAreLimitedAndEndWithTheirTab(t *testing.T) {
	source, ended := sourceOf(t, nil, runner("eu-1")), make(chan struct{}, maxLogStreams+1)
	source.logs = func(ctx context.Context, r query.LogRequest, deliver func(view.LogChunk) error) error {
		if err := deliver(view.LogChunk{Lines: []view.LogLine{{Text: "hello"}}}); err != nil || !r.Follow {
			return err
		}
		<-ctx.Done()
		ended <- struct{}{}
		return ctx.Err()
	}
	page := start(t, source)
	lines := page + "log-lines?on=eu-1&pod=a&" + ci
	tabs, closeTabs := context.WithCancel(t.Context())
	defer closeTabs()
	for range maxLogStreams {
		request, err := http.NewRequestWithContext(tabs, http.MethodGet, lines+"&show=follow", nil)
		must(t, err)
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		t.Cleanup(func() { _ = response.Body.Close() })
	}
	if got := send(t, http.MethodGet, lines, ""); got.status != http.StatusTooManyRequests {
		t.Errorf("one more stream got status %d: %s", got.status, got.body)
	}
	get(t, page, "runner/ci")
	closeTabs()
	for range maxLogStreams {
		<-ended
	}
}
