package e2e

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"flag"
	"fmt"
	"io"
	stdlog "log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/fleet/loopback"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

const retryAfter = 12 * time.Second

// hubProxy is a proxy between eu-1's agent and the hub, which can break some requests.
type hubProxy struct {
	// muted makes watches deliver nothing, and throttled rejects watches of Bundles with 429.
	muted, throttled atomic.Bool
	// rejected counts the 429s.
	rejected atomic.Int32
	// stalling makes writes of the RemoteCluster's status hang, and stalled counts them.
	stalling atomic.Bool
	stalled  atomic.Int32
	// flowSchema is the UID of the FlowSchema that the hub chose for the latest heartbeat.
	flowSchema atomic.Value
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
		defer func() { m.flowSchema.Store(w.Header().Get(flowcontrolv1.ResponseHeaderMatchedFlowSchemaUID)) }()
	case m.stalling.Load() && strings.HasSuffix(r.URL.Path, "/remoteclusters/"+eu1+"/status"):
		m.stalled.Add(1)
		// A server notices a client's hang-up only once it has read the body.
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
		return
	case r.URL.Query().Get("watch") != "true":
	case m.throttled.Load() && path.Base(r.URL.Path) == "bundles":
		m.rejected.Add(1)
		w.Header().Set("Retry-After", fmt.Sprint(retryAfter.Seconds()))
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

	// While the hub is too busy for one watch, the agent keeps its connection. It sends heartbeats, though not for ever.
	watches, started := m.watches.Load(), time.Now()
	m.throttled.Store(true)
	(*m.endBundles.Load())()
	e.awaitHeartbeats(eu1, 2)
	e.Eventually("the agent holds its heartbeat", func() error { return check.Contains(log(), "too busy to open a watch") })
	e.awaitSilent(eu1)
	m.throttled.Store(false)
	e.Must(check.Equal(m.rejected.Load() <= 1+int32(time.Since(started)/retryAfter), true))
	e.heal(eu1)
	w.awaitReady(shares{eu1: 1})
	e.Must(check.Equal(m.watches.Load(), watches+1))
	verify()
}

func heartbeatsPassSlowWrites(e *testEnv) {
	m := e.joinThroughProxy()
	e.awaitHeartbeats(eu1, 1)
	var schema flowcontrolv1.FlowSchema
	e.Must(e.hub.Get(e.ctx, client.ObjectKey{Name: "flotilla-heartbeats"}, &schema))
	e.Must(check.Equal(fmt.Sprint(m.flowSchema.Load()), string(schema.UID)))

	free := e.cluster(eu1).Status.Free
	m.stalling.Store(true)
	e.create("Runner", "w", "image: v1, resources: {requests: {cpu: '7'}}, "+onEU1)
	e.Eventually("a capacity report hangs", func() error { return check.Equal(m.stalled.Load() > 0, true) })
	e.awaitHeartbeats(eu1, 3)
	m.stalling.Store(false)
	e.Eventually("the report arrives", func() error { return check.Equal(e.cluster(eu1).Status.Free.MilliCPU < free.MilliCPU, true) })
}

func agentDialsOnlyTheHubThroughItsProxy(e *testEnv) {
	// Nothing listens at the hub's address, so only the proxy leads there.
	nowhere, err := loopback.Reserve()
	e.Must(err)
	e.Cleanup(nowhere.Close)
	const login = "agent:hush"
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method != http.MethodConnect || r.Host != nowhere.Address():
			e.Errorf("the proxy was asked to %s %s", r.Method, r.Host)
		case r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(login)):
			w.WriteHeader(http.StatusProxyAuthRequired)
		default:
			tunnel(w, r, strings.TrimPrefix(e.fleet.Hub.Config.Host, "https://"))
		}
	}))
	e.Cleanup(func() {
		e.plugin(e.joinArgs("join", eu1, "--hub-proxy=")...)
		proxy.Close()
		e.heal(eu1)
	})
	log, address := e.logOf(e.fleet.Spoke(eu1).Agent), proxy.Listener.Addr().String()
	join := func(more ...string) {
		e.plugin(append([]string{"join", eu1, "--spoke-context", eu1, "--wait=false"}, more...)...)
	}

	join("--hub-url", "https://"+nowhere.Address(), "--hub-proxy", "http://"+login+"ed@"+address)
	e.Eventually("the agent says why it can't connect", func() error { return check.Contains(log(), "Proxy Authentication Required") })
	join("--hub-proxy", "http://"+login+"@"+address)
	join()
	e.create("Runner", "w", "image: v1, "+onEU1).awaitReady(shares{eu1: 1})
	e.Must(check.Equal(strings.Contains(log(), "hush"), false))
}

// tunnel answers a CONNECT request with a connection to target.
func tunnel(w http.ResponseWriter, r *http.Request, target string) {
	server, err := new(net.Dialer).DialContext(r.Context(), "tcp", target)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer server.Close()
	agent, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer agent.Close()
	_, _ = io.WriteString(agent, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(agent, server) }()
	_, _ = io.Copy(server, agent)
}

var idleTime = flag.Duration("idle.time", 0, "How long TestIdleConnectionsLast runs; it is skipped by default.")

func TestIdleConnectionsLast(t *testing.T) {
	if *idleTime == 0 {
		t.Skip("It takes ten minutes: make idle")
	}
	e := newSerialEnv(t)
	e.plugin("join", eu2, "--push", "--spoke-context", eu2, "--wait=false")
	e.Must(e.fleet.Spoke(eu2).Agent.Stop())
	e.awaitServed(eu2)
	logs := []func() string{e.logOf(e.fleet.Spoke(eu1).Agent), e.logOf(e.fleet.Hub.Controller)}
	for range int(idleTime.Seconds()) / sharedHeartbeatSeconds {
		e.awaitHeartbeats(eu1, 1)
	}
	for _, log := range logs {
		if strings.Contains(log(), "No connection") {
			t.Errorf("a connection has ended:\n%s", log())
		}
	}
}
