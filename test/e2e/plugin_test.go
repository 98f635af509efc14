package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
)

// command is a run of the plugin that is read while it goes on.
type command struct {
	s    *story
	code chan int

	mu     sync.Mutex
	output bytes.Buffer
}

func (c *command) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.output.Write(p)
}

// launch starts "kubectl flotilla" in the story's namespace.
func (s *story) launch(args ...string) *command {
	s.Helper()
	ctx, cancel := context.WithCancel(s.ctx)
	c := &command{s: s, code: make(chan int, 1)}
	cmd := s.fleet.KubectlCommand(ctx, append([]string{"flotilla"}, append(args, "--namespace", s.ns)...)...)
	cmd.Stdout, cmd.Stderr = c, c
	s.Cleanup(cancel)
	s.must(cmd.Start())
	go func() {
		_ = cmd.Wait()
		c.code <- cmd.ProcessState.ExitCode()
	}()
	return c
}

func (c *command) said(parts ...string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return contains(c.output.String(), parts...)
}

// says waits until it has printed every part, and wants it still running then.
func (c *command) says(parts ...string) {
	c.s.Helper()
	c.s.eventually("the plugin reports", func() error { return c.said(parts...) })
	if len(c.code) > 0 {
		c.s.Fatalf("the plugin ended early, with code %d", <-c.code)
	}
}

func (c *command) ends(code int, parts ...string) {
	c.s.Helper()
	c.s.eventually("the plugin ends", func() error {
		if len(c.code) == 0 {
			return fmt.Errorf("it still runs: %w", c.said("its end"))
		}
		return nil
	})
	c.s.must(errors.Join(equal(<-c.code, code), c.said(parts...)))
}

func TestPluginDrainsUncordonsAndRebalances(t *testing.T) {
	s := begin(t)
	s.Cleanup(func() { s.kubectl("flotilla", "uncordon", eu1) })
	w := s.create("Runner", "ci", "image: v1, replicas: 2, placement: {clusterNames: [eu-1], rebalance: Manual}")
	w.awaitReady(shares{eu1: 2})

	drain := s.launch("drain", eu1)
	drain.says(s.ns + "/runner/ci: Blocked. No cluster for 2 replicas. eu-1: it is drained")
	open := s.hold(eu2)
	w.edit("placement: {clusterNames: [eu-1, eu-2]}")
	drain.says("Moving. Keeping 2 replicas on eu-1 until the replicas on eu-2 are ready")
	open()
	drain.ends(0, "Drained eu-1.")
	s.must(equal(len(w.pods(eu1)), 0))

	s.kubectl("flotilla", "uncordon", eu1)
	s.kubectl("flotilla", "cordon", eu1)
	s.awaitSeen(eu1)
	s.launch("rebalance", "ci").ends(0, "No replica had to move")
	s.kubectl("flotilla", "uncordon", eu1)
	s.awaitSeen(eu1)
	s.launch("rebalance", "ci").ends(0, "Balanced. eu-1 0 → 1, eu-2 2 → 1.")
	s.must(equal(sharesOf(w.get().FleetStatus()), shares{eu1: 1, eu2: 1}))
}

// awaitSeen waits until the hub has seen a RemoteCluster's spec.
func (s *story) awaitSeen(spoke string) {
	s.Helper()
	s.eventually("the hub sees "+spoke, func() error {
		rc := s.cluster(spoke)
		return equal(rc.Status.ObservedGeneration, rc.Generation)
	})
}
