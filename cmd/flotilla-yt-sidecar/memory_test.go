package main

import (
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/flotilla-fleet/flotilla/internal/protocol/sidecar"
	"github.com/flotilla-fleet/flotilla/test/ytproxy"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, done func() bool) {
	t.Helper()
	must(t, wait.ExponentialBackoff(wait.Backoff{Duration: 200 * time.Millisecond, Steps: 600}, func() (bool, error) { return done(), nil }))
}

// The program follows one node from its start to the removal of its record, over TLS.
func TestSlowTheSidecarNeedsUnder20MiB(t *testing.T) {
	if testing.Short() {
		t.Skip("It is in the slow tier: make test-slow")
	}
	const address = "n:9029"
	dir := t.TempDir()
	write := func(name, text string) string {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return filepath.Join(dir, name)
	}
	program := filepath.Join(dir, "program")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s", "-o", program, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	cluster := ytproxy.New(ytproxy.Options{Now: time.Now, Users: map[string]string{"t": "robot"}, Heartbeat: time.Second, Lease: time.Second, Startup: time.Second})
	server := httptest.NewTLSServer(cluster)
	defer server.Close()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	cmd := exec.CommandContext(t.Context(), program, "--url", server.URL, "--dir", dir, "--heartbeat-period=1s",
		"--token-file", write("token", "t"), "--ca-file", write("ca.crt", string(authority)))
	cmd.Stderr = t.Output()
	must(t, cmd.Start())

	write(sidecar.NodeFile, address+"\n")
	cluster.Start(address)
	await(t, func() bool { return exec.CommandContext(t.Context(), program, "--dir", dir, "probe").Run() == nil })
	write(sidecar.StopFile, "stop\n")
	await(t, func() bool {
		outcome, _ := os.ReadFile(filepath.Join(dir, sidecar.ReleaseFile))
		return string(outcome) == sidecar.Drained+"\n"
	})
	cluster.Exit(address)
	await(t, func() bool { return cluster.Report(address).State == "" })

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	must(t, err)
	peak, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)[1]))
	must(t, err)
	if t.Logf("Peak resident memory: %.1f MiB", float64(peak)/1024); peak >= 20<<10 {
		t.Error("that is too much")
	}
	must(t, cmd.Process.Signal(syscall.SIGTERM))
	must(t, cmd.Wait())
}
