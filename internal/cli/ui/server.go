// Package ui serves the page of "kubectl flotilla ui".
//
// The server renders the models of package view as HTML. The page's script fetches its own URL once a second and
// patches what changed, so an open tab holds nothing at the server. Pods and logs cost writes at the hub, and
// have routes of their own.
package ui

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"errors"
	"html/template"
	"net"
	"net/http"
	"strings"
	"time"
)

// These limits hold for all tabs together.
const (
	maxRequests    = 32
	maxPodRequests = 2
	// maxLogStreams leaves the pages some of the six connections that a browser opens to one server.
	maxLogStreams = 3

	readTimeout  = 10 * time.Second
	writeTimeout = time.Minute
)

// contentPolicy allows only the page's own files. Trusted Types make a browser refuse to parse a string as markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed assets templates
var files embed.FS

// Hub says which hub the page shows.
type Hub struct {
	Name string
	// Flags end every command that the page offers.
	Flags []string
}

// Server serves the page to whoever has its URL.
type Server struct {
	source    Source
	listener  net.Listener
	hub       Hub
	token     string
	templates *template.Template
}

// NewServer makes a server with a new token. The listener must be on 127.0.0.1.
func NewServer(source Source, listener net.Listener, hub Hub) *Server {
	return &Server{source: source, listener: listener, hub: hub, token: rand.Text(), templates: parseTemplates(hub)}
}

// URL is the address of the first page. The token is in the path and not in a cookie, because a browser sends
// a cookie to every port of its host.
func (s *Server) URL() string { return "http://" + s.listener.Addr().String() + "/" + s.token + "/" }

// Serve returns when ctx ends.
func (s *Server) Serve(ctx context.Context) error {
	server := &http.Server{
		Handler:     s.guard(limit(maxRequests, "The page has too many requests under way.", s.routes())),
		BaseContext: func(net.Listener) context.Context { return ctx },
		ReadTimeout: readTimeout, WriteTimeout: writeTimeout, MaxHeaderBytes: 64 << 10,
		DisableGeneralOptionsHandler: true,
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// routes are all at one depth, so that a relative link keeps the token.
func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", s.page(overviewPage))
	mux.Handle("GET /workloads", s.page(workloadsPage))
	mux.Handle("GET /workload", s.page(s.workloadPage))
	mux.Handle("GET /clusters", s.page(clustersPage))
	mux.Handle("GET /cluster", s.page(s.clusterPage))
	mux.Handle("GET /logs", s.page(logsPage))
	mux.Handle("GET /pods", limit(maxPodRequests, "Other tabs are asking for pods. Try again in a moment.", s.page(s.podsPage)))
	mux.Handle("GET /log-lines", limit(maxLogStreams, "Other tabs are reading logs. Close one of them, and reload this page.", http.HandlerFunc(s.logLines)))
	mux.HandleFunc("GET /assets/{file}", func(w http.ResponseWriter, r *http.Request) {
		// On Windows the registry decides a file's type, and may call a script plain text.
		if strings.HasSuffix(r.PathValue("file"), ".js") {
			w.Header().Set("Content-Type", "text/javascript; charset=utf-8")
		}
		http.ServeFileFS(w, r, files, "assets/"+r.PathValue("file"))
	})
	return mux
}

// guard passes on only the requests that have this server's address and token, with the token removed.
func (s *Server) guard(next http.Handler) http.Handler {
	next = http.StripPrefix("/"+s.token, next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy":      contentPolicy,
			"Referrer-Policy":              "no-referrer",
			"Cache-Control":                "no-store",
			"X-Content-Type-Options":       "nosniff",
			"Cross-Origin-Opener-Policy":   "same-origin",
			"Cross-Origin-Resource-Policy": "same-origin",
		} {
			w.Header().Set(name, value)
		}
		token, _, hasSlash := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		switch {
		// Another site can point its own name at 127.0.0.1, but its requests then carry that name.
		case r.Host != s.listener.Addr().String() || subtle.ConstantTimeCompare([]byte(token), []byte(s.token)) != 1:
			http.Error(w, "Open the URL that the command printed. It changes at each launch.", http.StatusForbidden)
		case !hasSlash:
			http.Redirect(w, r, s.URL(), http.StatusFound)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// limit refuses a request while n others are under way. A queue would let a tab make the server hold more.
func limit(n int, refusal string, next http.Handler) http.Handler {
	slots := make(chan struct{}, n)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
			next.ServeHTTP(w, r)
		default:
			http.Error(w, refusal, http.StatusTooManyRequests)
		}
	})
}
