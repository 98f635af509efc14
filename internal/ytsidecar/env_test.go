package ytsidecar

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/flotilla-fleet/flotilla/internal/protocol/sidecar"
	"github.com/flotilla-fleet/flotilla/test/ytproxy"
)

const (
	address = "nodes-0.example:9029"
	token   = "very-secret-token"
	grace   = 4 * time.Minute
)

// testEnv plays the kubelet for one pod at a time, beside the double and on its clock.
type testEnv struct {
	*testing.T
	cluster *ytproxy.Cluster
	seconds atomic.Int64
	// skew is how far the pod's clock is ahead of the masters'.
	skew time.Duration

	config     Config
	sidecar    *Sidecar
	log        bytes.Buffer
	terminated bool
	exited     bool
}

func newEnv(t *testing.T) *testEnv {
	e := &testEnv{T: t}
	e.cluster = ytproxy.New(ytproxy.Options{Now: e.mastersTime, Users: map[string]string{token: "robot"}})
	e.config = Config{TokenFile: filepath.Join(t.TempDir(), "token"), Grace: grace, Heartbeat: 30 * time.Second}
	e.must(os.WriteFile(e.config.TokenFile, []byte(token+"\n"), 0o600))
	e.serve(e.cluster)
	t.Cleanup(func() {
		if t.Failed() || strings.Contains(e.log.String(), token) {
			t.Errorf("the log, which must not have the token:\n%s", &e.log)
		}
	})
	return e
}

// newReadyEnv has a pod that has just turned ready.
func newReadyEnv(t *testing.T) *testEnv {
	e := newEnv(t)
	e.startPod()
	e.until("the pod is ready", e.ready)
	return e
}

func (e *testEnv) must(err error) {
	e.Helper()
	if err != nil {
		e.Fatal(err)
	}
}

// serve puts a handler at the URL that later sidecars call.
func (e *testEnv) serve(handler http.Handler) {
	server := httptest.NewServer(handler)
	e.Cleanup(server.Close)
	e.config.URL = server.URL
}

func (e *testEnv) mastersTime() time.Time { return time.Unix(1_900_000_000+e.seconds.Load(), 0) }

func (e *testEnv) now() time.Time { return e.mastersTime().Add(e.skew) }

func (e *testEnv) write(name, text string) {
	file := filepath.Join(e.config.Dir, name)
	e.must(os.WriteFile(file, []byte(text), 0o600))
	e.must(os.Chtimes(file, e.now(), e.now()))
}

func (e *testEnv) startPod() {
	e.config.Dir = e.TempDir()
	e.startSidecar()
	e.startNode()
}

func (e *testEnv) startSidecar() {
	s, err := New(e.config, slog.New(slog.NewTextHandler(&e.log, nil)), e.now)
	e.must(err)
	e.Cleanup(func() { e.must(s.Close()) })
	e.sidecar, e.terminated, e.exited = s, false, false
}

func (e *testEnv) startNode() {
	e.write(sidecar.StopFile, "")
	e.write(sidecar.NodeFile, address+"\n")
	e.cluster.Start(address)
}

func (e *testEnv) tick() {
	e.seconds.Add(1)
	e.exited = e.exited || e.sidecar.step(e.Context(), e.terminated)
	if strings.Contains(e.complaint()+e.outcome(), token) {
		e.Fatalf("the token is in %q or %q", e.complaint(), e.outcome())
	}
}

// until returns how long it took for done to be true.
func (e *testEnv) until(what string, done func() bool) (took time.Duration) {
	e.Helper()
	for ; !done(); took += time.Second {
		if took > 10*time.Minute {
			e.Fatalf("waiting until %s: the probe says %q of %+v", what, e.complaint(), e.cluster.Report(address))
		}
		e.tick()
	}
	return took
}

// throughout checks that something stays true for a while.
func (e *testEnv) throughout(seconds int, what string, holds func() bool) {
	e.Helper()
	for i := range seconds {
		if e.tick(); !holds() {
			e.Fatalf("after %d s it is false that %s: the probe says %q of %+v", i+1, what, e.complaint(), e.cluster.Report(address))
		}
	}
}

func (e *testEnv) complaint() string {
	if err := Probe(e.config.Dir); err != nil {
		return err.Error()
	}
	return ""
}

func (e *testEnv) ready() bool { return e.complaint() == "" }

func (e *testEnv) unready() bool { return !e.ready() }

func (e *testEnv) awaitComplaint(prefix, part string) {
	e.Helper()
	e.until(fmt.Sprintf("the probe says %s%s", prefix, part), func() bool {
		return strings.HasPrefix(e.complaint(), prefix) && strings.Contains(e.complaint(), part)
	})
}

// outcome is what the hook reads, or "" while it waits.
func (e *testEnv) outcome() string {
	text, _ := e.sidecar.dir.read(sidecar.ReleaseFile)
	return strings.TrimSpace(text)
}

func (e *testEnv) released() bool { return e.outcome() != "" }

func (e *testEnv) beginStop() { e.write(sidecar.StopFile, "stop\n") }

// finishStop ends the pod in the kubelet's order, and checks that it ends within its grace period.
func (e *testEnv) finishStop(wantOutcome string) {
	e.Helper()
	e.until("the hook ends", e.released)
	if !strings.Contains(e.outcome(), wantOutcome) {
		e.Errorf("the hook read %q, want %q", e.outcome(), wantOutcome)
	}
	e.cluster.Exit(address)
	e.terminated = true
	e.until("the sidecar exits", func() bool { return e.exited })
	if took := e.now().Sub(e.sidecar.stopped); took >= e.config.Grace {
		e.Errorf("the pod took %s to stop", took)
	}
}

func (e *testEnv) stopPod(wantOutcome string) {
	e.Helper()
	e.beginStop()
	e.finishStop(wantOutcome)
}

func (e *testEnv) startJob() bool { return e.cluster.StartJob(address, time.Hour) }

func (e *testEnv) expect(want ytproxy.Report) {
	e.Helper()
	if diff := cmp.Diff(want, e.cluster.Report(address)); diff != "" {
		e.Errorf("(-want +got)\n%s", diff)
	}
}
