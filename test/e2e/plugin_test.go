package e2e

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// pluginRun is a run of the plugin that is read while it goes on.
type pluginRun struct {
	env  *testEnv
	code chan int

	mu     sync.Mutex
	output bytes.Buffer
}

func (c *pluginRun) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.output.Write(p)
}

// startPlugin starts "kubectl flotilla" in the test's namespace.
func (e *testEnv) startPlugin(args ...string) *pluginRun {
	e.Helper()
	ctx, cancel := context.WithCancel(e.ctx)
	c := &pluginRun{env: e, code: make(chan int, 1)}
	cmd := e.fleet.KubectlCommand(ctx, append([]string{"flotilla"}, append(args, "--namespace", e.ns)...)...)
	cmd.Stdout, cmd.Stderr = c, c
	e.Cleanup(cancel)
	e.Must(cmd.Start())
	go func() {
		_ = cmd.Wait()
		c.code <- cmd.ProcessState.ExitCode()
	}()
	return c
}

func (c *pluginRun) outputContains(parts ...string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return check.Contains(c.output.String(), parts...)
}

// awaitOutput waits until the plugin has printed every part, and fails if it has exited.
func (c *pluginRun) awaitOutput(parts ...string) {
	c.env.Helper()
	c.env.Eventually("the plugin reports", func() error { return c.outputContains(parts...) })
	if len(c.code) > 0 {
		c.env.Fatalf("the plugin ended early, with code %d", <-c.code)
	}
}

func (c *pluginRun) awaitExit(code int, parts ...string) {
	c.env.Helper()
	c.env.Eventually("the plugin ends", func() error {
		if len(c.code) == 0 {
			return fmt.Errorf("it still runs: %w", c.outputContains("its end"))
		}
		return nil
	})
	c.env.Must(check.Equal(<-c.code, code), c.outputContains(parts...))
}

func TestPluginDrainsUncordonsAndRebalances(t *testing.T) {
	e := newExclusiveEnv(t, sharedQueue)
	e.Cleanup(func() { e.kubectl("flotilla", "uncordon", eu1) })
	w := e.create("Runner", "ci", "image: v1, replicas: 2, placement: {clusterNames: [eu-1], rebalance: Manual}")
	w.awaitReady(shares{eu1: 2})

	drain := e.startPlugin("drain", eu1)
	drain.awaitOutput(e.ns + "/runner/ci: Blocked. No cluster for 2 replicas. eu-1: it is drained")
	open := e.holdPods(eu2)
	w.edit("placement: {clusterNames: [eu-1, eu-2]}")
	drain.awaitOutput("Moving. Keeping 2 replicas on eu-1 until the replicas on eu-2 are ready")
	open()
	drain.awaitExit(0, "Drained eu-1.")
	e.Must(check.Equal(len(w.pods(eu1)), 0))

	e.kubectl("flotilla", "uncordon", eu1)
	e.kubectl("flotilla", "cordon", eu1)
	e.awaitObserved(eu1)
	e.startPlugin("rebalance", "ci").awaitExit(0, "No replica had to move")
	e.kubectl("flotilla", "uncordon", eu1)
	e.awaitObserved(eu1)
	e.startPlugin("rebalance", "ci").awaitExit(0, "Balanced. eu-1 0 → 1, eu-2 2 → 1.")
	e.Must(check.Equal(sharesOf(w.get().FleetStatus()), shares{eu1: 1, eu2: 1}))
}

// awaitObserved waits until the hub has seen a RemoteCluster's spec.
func (e *testEnv) awaitObserved(spoke string) {
	e.Helper()
	e.Eventually("the hub sees "+spoke, func() error {
		rc := e.cluster(spoke)
		return check.Equal(rc.Status.ObservedGeneration, rc.Generation)
	})
}
