package kubelet

import (
	"fmt"
	"io"
	stdlog "log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// LogServer serves the logs of a cluster's simulated nodes, as a kubelet does. A container's log is one line that says
// that nothing runs, until a test writes to it.
type LogServer struct {
	server  *httptest.Server
	started time.Time

	mu   sync.Mutex
	logs map[logKey][]logLine
}

// logKey has no container, so that all of a pod's containers have one log.
type logKey struct {
	namespace, pod string
	previous       bool
}

type logLine struct {
	at   time.Time
	text string
}

// ServeLogs starts a server on loopback.
func ServeLogs() *LogServer {
	s := &LogServer{started: time.Now(), logs: map[logKey][]logLine{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", s.serve)
	s.server = httptest.NewUnstartedServer(mux)
	s.server.Config.ErrorLog = stdlog.New(io.Discard, "", 0)
	s.server.StartTLS()
	return s
}

// Close stops the server.
func (s *LogServer) Close() { s.server.Close() }

// Advertise makes the server a node's kubelet.
func (s *LogServer) Advertise(node *corev1.Node) *corev1.Node {
	address := netip.MustParseAddrPort(s.server.Listener.Addr().String())
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address.Addr().String()}}
	node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(address.Port())
	return node
}

// Write adds lines to a pod's log.
func (s *LogServer) Write(pod *corev1.Pod, lines ...string) {
	s.write(logKey{pod.Namespace, pod.Name, false}, lines)
}

// WritePrevious adds lines to the log of a pod's last crash.
func (s *LogServer) WritePrevious(pod *corev1.Pod, lines ...string) {
	s.write(logKey{pod.Namespace, pod.Name, true}, lines)
}

func (s *LogServer) write(key logKey, lines []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, line := range lines {
		s.logs[key] = append(s.logs[key], logLine{time.Now(), line})
	}
}

func (s *LogServer) serve(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	key := logKey{r.PathValue("namespace"), r.PathValue("pod"), query.Get("previous") == "true"}
	s.mu.Lock()
	lines := s.logs[key]
	s.mu.Unlock()
	if lines == nil {
		lines = []logLine{{s.started, "This node is simulated, so container " + r.PathValue("container") + " runs no program."}}
		if key.previous {
			lines = append(lines, logLine{s.started, "fatal: simulated crash"})
		}
	}
	if tail, err := strconv.Atoi(query.Get("tailLines")); err == nil {
		lines = lines[max(0, len(lines)-tail):]
	}
	since, _ := time.Parse(time.RFC3339, query.Get("sinceTime"))
	for _, line := range lines {
		if line.at.Before(since) {
			continue
		}
		if query.Get("timestamps") == "true" {
			_, _ = fmt.Fprint(w, line.at.UTC().Format(time.RFC3339Nano), " ")
		}
		_, _ = fmt.Fprintln(w, line.text)
	}
}
