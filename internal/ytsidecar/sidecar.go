// Package ytsidecar runs beside a YTsaurus exec node. It keeps the pod unready until the node has registered,
// drains the node before it stops, and then removes its record. The decisions are in decide.go.
package ytsidecar

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/flotilla-fleet/flotilla/internal/protocol/sidecar"
)

const (
	// stepInterval is how often the sidecar reads its files.
	stepInterval = 500 * time.Millisecond
	// The sidecar calls the proxy often only while the pod waits for the outcome.
	activePollInterval  = 2 * time.Second
	failingPollInterval = 4 * time.Second
	readyPollInterval   = 15 * time.Second
)

// Config describes the pod and its proxy.
type Config struct {
	// URL is the proxy's. CAFile is optional.
	URL, TokenFile, CAFile string
	// Dir is shared with the node's containers.
	Dir string
	// Grace is the pod's grace period, and Heartbeat the time between the node's heartbeats.
	Grace, Heartbeat time.Duration
}

// Sidecar looks after the node of one pod.
type Sidecar struct {
	config Config
	proxy  *proxy
	dir    sharedDir
	log    *slog.Logger
	now    func() time.Time

	// address is read only once, so that a job which rewrites the file can't turn the token on another node.
	address string
	state   state
	stored  state
	// stopped is when a preStop hook began, and terminated when SIGTERM came. The kubelet sends that
	// only after the node has exited.
	stopped, terminated time.Time
	nextPoll            time.Time
	lastFailure         string
}

// New returns a sidecar that reads the time from now. The caller must Close it.
func New(config Config, log *slog.Logger, now func() time.Time) (*Sidecar, error) {
	p, err := newProxy(config)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(config.Dir)
	if err != nil {
		return nil, err
	}
	return &Sidecar{config: config, proxy: p, dir: sharedDir{root}, log: log, now: now}, nil
}

// Close frees the sidecar's files and connections.
func (s *Sidecar) Close() error {
	s.proxy.client.CloseIdleConnections()
	return s.dir.Close()
}

// Run works until ctx ends, and then for as long as removing the node's record takes.
func (s *Sidecar) Run(ctx context.Context) {
	ticker := time.NewTicker(stepInterval)
	defer ticker.Stop()
	for !s.step(context.WithoutCancel(ctx), ctx.Err() != nil) {
		<-ticker.C
	}
}

// step observes, decides and acts once. It reports whether the sidecar should exit.
func (s *Sidecar) step(ctx context.Context, terminated bool) (exit bool) {
	s.observePod(terminated)
	finished := s.address == ""
	if finished {
		// No node has started, so there is nothing to drain or to remove.
		s.state.Released = !s.stopped.IsZero()
	} else if !s.now().Before(s.nextPoll) {
		finished = s.poll(ctx)
	}
	if !s.stopped.IsZero() {
		s.state = releaseIfLate(s.state, s.stopped, s.config.Grace, s.now())
	}
	s.publish()
	if terminated && !finished && !s.now().Before(exitDeadline(s.stopped, s.terminated, s.config.Grace)) {
		s.log.Warn("Leaving the record behind", "address", s.address, "cause", cmp.Or(s.lastFailure, "it isn't offline yet"))
		return true
	}
	return terminated && finished
}

// observePod reads the files. Each change calls for a poll at once.
func (s *Sidecar) observePod(terminated bool) {
	if address, started := s.dir.node(); address != "" && !started.Equal(s.state.Started) {
		s.address, s.state, s.nextPoll = cmp.Or(s.address, address), s.dir.load(started), time.Time{}
		s.log.Info("Watching the node", "address", s.address, "started", started)
	}
	if _, stopped := s.dir.read(sidecar.StopFile); !stopped.Equal(s.stopped) {
		s.stopped, s.nextPoll = stopped, time.Time{}
	}
	if terminated && s.terminated.IsZero() {
		s.terminated, s.nextPoll = s.now(), time.Time{}
	}
}

// poll reads the record and makes at most one change. It reports whether nothing is left to clean up.
func (s *Sidecar) poll(ctx context.Context) (finished bool) {
	draining := !s.stopped.IsZero() && !s.state.Released
	running := s.stopped.IsZero() && s.terminated.IsZero()
	next := wait
	r, err := s.proxy.getRecord(ctx, s.address)
	switch {
	case err != nil:
	case running:
		s.state, next = whileRunning(s.state, r, s.address)
	case draining:
		s.state, next = whileDraining(s.state, r, s.config.Heartbeat, s.now())
	default:
		next = afterDrain(s.state, r, !s.terminated.IsZero())
	}
	if err == nil {
		err = s.act(ctx, next, r)
	}

	interval, failure := activePollInterval, ""
	if err != nil {
		interval, failure = failingPollInterval, err.Error()
		if failure != s.lastFailure {
			s.log.Warn("A call to the proxy failed", "cause", failure)
		}
		if draining {
			s.state.DrainFailure = failure
		} else if !s.state.Ready {
			s.state.UnreadyCause = failure
		}
	}
	if running && s.state.Ready {
		interval = readyPollInterval
	}
	s.nextPoll, s.lastFailure = s.now().Add(interval), failure
	return next == finish || next == removeRecord && err == nil
}

func (s *Sidecar) act(ctx context.Context, next action, r record) (err error) {
	switch next {
	case addRequest:
		s.log.Info("Asking the masters to disable jobs")
		// A sidecar that restarts during the call must know of the attempt.
		s.publish()
		err = s.proxy.addRequest(ctx, s.address, s.state.comment())
	case removeRequests:
		ids := r.requestIDs(commentPrefix)
		if err = s.proxy.removeRequests(ctx, s.address, ids); err == nil {
			s.log.Info("Removed Flotilla's maintenance requests, if the token's user made them")
			s.state.Tried = digest(ids)
		}
	case removeRecord:
		if err = s.proxy.removeRecord(ctx, s.address); err == nil {
			s.log.Info("Removed the record")
		}
	case wait, finish:
	}
	return err
}

// publish tells the probe and the hooks of a change. After a failure, the next step tries again.
func (s *Sidecar) publish() {
	if s.state == s.stored {
		return
	}
	var outcome string
	if s.state.Released {
		outcome = cmp.Or(s.state.DrainFailure, sidecar.Drained) + "\n"
	}
	if err := errors.Join(s.dir.store(s.state), s.dir.WriteFile(sidecar.ReleaseFile, []byte(outcome), 0o644)); err != nil {
		s.log.Error("Writing to the shared volume failed", "cause", err)
		return
	}
	if complaint := s.state.complaint(); complaint != s.stored.complaint() {
		s.log.Info("The probe's result changed", "result", cmp.Or(complaint, "ready"))
	}
	if s.state.Released && !s.stored.Released {
		s.log.Info("Letting the node stop", "outcome", cmp.Or(s.state.DrainFailure, sidecar.Drained))
	}
	s.stored = s.state
}
