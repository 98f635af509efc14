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
)

// middlebox is a proxy between eu-1's agent and the hub, which can break watches and nothing else.
type middlebox struct {
	// muted makes watches deliver nothing, and throttled answers those of Bundles with 429.
	muted, throttled atomic.Bool
	// watches counts those that were opened, and token is that of the latest heartbeat.
	watches atomic.Int32
	token   atomic.Value
	// endBundles ends the latest watch of Bundles, as a server does from time to time.
	endBundles atomic.Pointer[context.CancelFunc]

	next   http.Handler
	server *httptest.Server
}

func (m *middlebox) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/leases/"):
		m.token.Store(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	case r.URL.Query().Get("watch") != "true":
	case m.throttled.Load() && path.Base(r.URL.Path) == "bundles":
		http.Error(w, "try later", http.StatusTooManyRequests)
		return
	default:
		m.watches.Add(1)
		w = mutable{w, &m.muted}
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

type mutable struct {
	http.ResponseWriter
	muted *atomic.Bool
}

func (m mutable) Write(data []byte) (int, error) {
	if m.muted.Load() {
		return len(data), nil
	}
	return m.ResponseWriter.Write(data)
}

func (m mutable) Unwrap() http.ResponseWriter { return m.ResponseWriter }

// interpose joins eu-1 through a middlebox, until the test ends.
func (s *story) interpose() *middlebox {
	s.Helper()
	target, err := url.Parse(s.fleet.Hub.Config.Host)
	s.must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.FlushInterval, proxy.ErrorLog = -1, stdlog.New(io.Discard, "", 0)
	proxy.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(s.fleet.Hub.Config))
	s.must(err)
	m := &middlebox{next: proxy}
	m.server = httptest.NewUnstartedServer(m)
	m.server.Config.ErrorLog = proxy.ErrorLog
	m.server.StartTLS()
	s.Cleanup(func() {
		s.rejoin(eu1)
		m.server.CloseClientConnections()
		m.server.Close()
	})

	options := s.fleet.Spoke(eu1).JoinOptions()
	options.HubURL, options.HubCA = m.server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: m.server.Certificate().Raw})
	s.must(s.fleet.Spoke(eu1).Join(s.ctx, options))
	s.eventually("heartbeats pass the middlebox", func() error { return equal(m.token.Load() != nil, true) })
	return m
}

const renewal = "flotilla.dev/renewal"

// awaitRenewal waits until eu-1's agent has a token of its own other than old, and beats with it.
func (s *story) awaitRenewal(m *middlebox, old string) (token string) {
	s.Helper()
	s.eventually("the agent beats with a new token", func() error {
		secret, access := s.access(eu1)
		var next struct{ Due time.Time }
		if token = access.Token; token == old || m.token.Load() != token || json.Unmarshal([]byte(secret.Annotations[renewal]), &next) != nil {
			return errors.New("not yet")
		}
		const third = 10 * 24 * time.Hour
		return equal(time.Until(next.Due).Round(time.Hour), third)
	})
	return token
}

func tokensRotateUnderOpenWatches(s *story) {
	w := s.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	log := s.logOf(s.fleet.Spoke(eu1).Agent)
	check, m := s.survivors(w), s.interpose()
	token, watches := s.awaitRenewal(m, ""), m.watches.Load()
	for range 2 {
		// With no note of when its token is due, an agent renews it at once.
		secret, _ := s.access(eu1)
		s.patch(s.spoke(eu1), secret, "{metadata: {annotations: {"+renewal+": null}}}")
		token = s.awaitRenewal(m, token)
	}
	w.edit("replicas: 2")
	w.awaitReady(shares{eu1: 2})
	s.must(equal(m.watches.Load(), watches))
	check()

	if strings.Contains(log(), token) {
		s.Error("the agent logged its token")
	}
}

func brokenWatchIsNotHealthy(s *story) {
	w := s.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	check, m := s.undisturbed(w), s.interpose()
	log := s.logOf(s.fleet.Spoke(eu1).Agent)

	m.muted.Store(true)
	s.awaitSilent(eu1)
	s.must(contains(log(), "its watches deliver nothing"))
	w.await("admits it", func(status *v1alpha1.FleetStatus) error { return equal(status.ReadyReplicas, 0) })
	m.muted.Store(false)
	m.server.CloseClientConnections()
	s.heal(eu1)
	// An informer lists again after a watch that ends within a second.
	s.awaitBeats(eu1, 2)

	// An informer retries this one for ever without a word, while the other watches work.
	m.throttled.Store(true)
	(*m.endBundles.Load())()
	s.awaitSilent(eu1)
	m.throttled.Store(false)
	s.heal(eu1)
	w.awaitReady(shares{eu1: 1})
	check()
}

func inviteMendsAnExpiredToken(s *story) {
	w := s.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	check, agent := s.undisturbed(w), s.fleet.Spoke(eu1).Agent

	s.stop(agent)
	secret, access := s.access(eu1)
	var err error
	access.Token, err = s.fleet.Hub.Backdate(access.Token, time.Second)
	s.must(errors.Join(err, s.asAgent(access).Get(s.ctx, client.ObjectKey{Name: eu1}, &v1alpha1.RemoteCluster{})))
	access.Token, err = s.fleet.Hub.Backdate(access.Token, 31*24*time.Hour)
	secret.Data = access.Data()
	log := s.logOf(agent)
	s.must(errors.Join(err, s.spoke(eu1).Update(s.ctx, secret), agent.Start(s.ctx)))
	s.eventually("the agent says why", func() error { return contains(log(), "has expired", "invite") })
	s.awaitSilent(eu1)

	_, err = s.fleet.Kubectl(s.ctx, s.plugin(s.memberArgs("invite", eu1)...), "apply", "--context", eu1, "-f", "-")
	s.must(err)
	s.awaitLive(eu1)
	w.awaitReady(shares{eu1: 1})
	check()
}
