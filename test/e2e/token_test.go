package e2e

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	stdlog "log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// hubProxy is a proxy between eu-1's agent and the hub, which can break watches and nothing else.
type hubProxy struct {
	// muted makes watches deliver nothing, and throttled rejects watches of Bundles with 429.
	muted, throttled atomic.Bool
	// watches counts the watches that were opened, and token is the latest heartbeat's token.
	watches atomic.Int32
	token   atomic.Value
	// endBundles ends the latest watch of Bundles, as a server does from time to time.
	endBundles atomic.Pointer[context.CancelFunc]

	next   http.Handler
	server *httptest.Server
}

func (m *hubProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/leases/"):
		m.token.Store(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	case r.URL.Query().Get("watch") != "true":
	case m.throttled.Load() && path.Base(r.URL.Path) == "bundles":
		http.Error(w, "try later", http.StatusTooManyRequests)
		return
	default:
		m.watches.Add(1)
		w = mutingWriter{w, &m.muted}
		if path.Base(r.URL.Path) == "bundles" {
			// Without its server in the context, the proxy ends a response where it would abort it.
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			defer context.AfterFunc(r.Context(), cancel)()
			m.endBundles.Store(&cancel)
			r = r.WithContext(ctx)
		}
	}
	m.next.ServeHTTP(w, r)
}

type mutingWriter struct {
	http.ResponseWriter
	muted *atomic.Bool
}

func (m mutingWriter) Write(data []byte) (int, error) {
	if m.muted.Load() {
		return len(data), nil
	}
	return m.ResponseWriter.Write(data)
}

func (m mutingWriter) Unwrap() http.ResponseWriter { return m.ResponseWriter }

// joinThroughProxy joins eu-1 through a hubProxy, until the test ends.
func (e *testEnv) joinThroughProxy() *hubProxy {
	e.Helper()
	target, err := url.Parse(e.fleet.Hub.Config.Host)
	e.Must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.FlushInterval, proxy.ErrorLog = -1, stdlog.New(io.Discard, "", 0)
	proxy.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(e.fleet.Hub.Config))
	e.Must(err)
	m := &hubProxy{next: proxy}
	m.server = httptest.NewUnstartedServer(m)
	m.server.Config.ErrorLog = proxy.ErrorLog
	m.server.StartTLS()
	e.Cleanup(func() {
		e.rejoin(eu1)
		m.server.CloseClientConnections()
		m.server.Close()
	})

	options := e.fleet.Spoke(eu1).JoinOptions()
	options.HubURL, options.HubCA = m.server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: m.server.Certificate().Raw})
	e.Must(e.fleet.Spoke(eu1).Join(e.ctx, options))
	e.Eventually("heartbeats pass the proxy", func() error { return check.Equal(m.token.Load() != nil, true) })
	return m
}

const renewal = "flotilla.dev/renewal"

// awaitRenewal waits until eu-1's agent has a token of its own other than old, and uses it for heartbeats.
func (e *testEnv) awaitRenewal(m *hubProxy, old string) (token string) {
	e.Helper()
	e.Eventually("a heartbeat has a new token", func() error {
		secret, creds := e.hubCredentials(eu1)
		var next struct{ Due time.Time }
		if token = creds.Token; token == old || m.token.Load() != token || json.Unmarshal([]byte(secret.Annotations[renewal]), &next) != nil {
			return errors.New("not yet")
		}
		const third = 10 * 24 * time.Hour
		return check.Equal(time.Until(next.Due).Round(time.Hour), third)
	})
	return token
}

func tokensRotateUnderOpenWatches(e *testEnv) {
	w := e.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	log := e.logOf(e.fleet.Spoke(eu1).Agent)
	verify, m := e.expectPodsSurvive(w), e.joinThroughProxy()
	token, watches := e.awaitRenewal(m, ""), m.watches.Load()
	for range 2 {
		// With no record of when its token is due, an agent renews it at once.
		secret, _ := e.hubCredentials(eu1)
		e.patch(e.spoke(eu1), secret, "{metadata: {annotations: {"+renewal+": null}}}")
		token = e.awaitRenewal(m, token)
	}
	w.edit("replicas: 2")
	w.awaitReady(shares{eu1: 2})
	e.Must(check.Equal(m.watches.Load(), watches))
	verify()

	if strings.Contains(log(), token) {
		e.Error("the agent logged its token")
	}
}

func brokenWatchIsNotHealthy(e *testEnv) {
	w := e.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	verify, m := e.expectSamePods(w), e.joinThroughProxy()
	log := e.logOf(e.fleet.Spoke(eu1).Agent)

	m.muted.Store(true)
	e.awaitSilent(eu1)
	e.Must(check.Contains(log(), "its watches deliver nothing"))
	w.await("admits it", func(status *v1alpha1.FleetStatus) error { return check.Equal(status.ReadyReplicas, 0) })
	m.muted.Store(false)
	m.server.CloseClientConnections()
	e.heal(eu1)
	// An informer lists again after a watch that ends within a second.
	e.awaitHeartbeats(eu1, 2)

	// An informer silently retries a 429 for ever, while the other watches work.
	m.throttled.Store(true)
	(*m.endBundles.Load())()
	e.awaitSilent(eu1)
	m.throttled.Store(false)
	e.heal(eu1)
	w.awaitReady(shares{eu1: 1})
	verify()
}

func inviteReplacesAnExpiredToken(e *testEnv) {
	w := e.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	verify, agent := e.expectSamePods(w), e.fleet.Spoke(eu1).Agent

	e.stop(agent)
	secret, creds := e.hubCredentials(eu1)
	var err error
	creds.Token, err = e.fleet.Hub.Backdate(creds.Token, time.Second)
	e.Must(err, e.agentClient(creds).Get(e.ctx, client.ObjectKey{Name: eu1}, &v1alpha1.RemoteCluster{}))
	creds.Token, err = e.fleet.Hub.Backdate(creds.Token, 31*24*time.Hour)
	secret.Data = creds.Data()
	log := e.logOf(agent)
	e.Must(err, e.spoke(eu1).Update(e.ctx, secret), agent.Start(e.ctx))
	e.Eventually("the agent says why", func() error { return check.Contains(log(), "has expired", "invite") })
	e.awaitSilent(eu1)

	_, err = e.fleet.Kubectl(e.ctx, e.plugin(e.joinArgs("invite", eu1)...), "apply", "--context", eu1, "-f", "-")
	e.Must(err)
	e.awaitLive(eu1)
	w.awaitReady(shares{eu1: 1})
	verify()
}
