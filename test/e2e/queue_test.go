package e2e

import (
	"strings"
	"sync"
	"testing"

	"github.com/flotilla-fleet/flotilla/test/fleet"
)

// queue runs tests one at a time, in source order, beside the tests of other queues. "go test" can't do
// that by itself: it starts no parallel test until every serial test has ended.
type queue struct {
	// options are those of the queue's fleet.
	options fleet.Options
	// last is closed when the test that joined last has ended.
	last chan struct{}
	// fleet is started by the first test that needs it, and stopped by the last test of the queue, or by one that starts its own.
	fleet *testFleet
}

// Each queue has a fleet running, so their number bounds the load on the machine. Keep them about equally long.
var (
	// sharedQueue uses the shared fleet, before the parallel tests do. Its tests make no cluster silent.
	sharedQueue = &queue{}
	// silenceQueue is for tests that cut a spoke off, or count many heartbeats.
	silenceQueue = &queue{options: withoutLeaderElection(fleet.Options{})}
	// pushQueue is for tests that change how a spoke is served, or what it serves. Its programs elect leaders.
	pushQueue = &queue{}
	// scenarioQueue is for tests that each start a fleet of their own.
	scenarioQueue = &queue{}
)

// join makes the test parallel, and returns when the earlier tests of the queue have ended.
func (q *queue) join(t *testing.T) {
	previous, done := q.last, make(chan struct{})
	q.last = done
	t.Cleanup(func() {
		defer close(done)
		if q.fleet == nil {
			return
		}
		q.fleet.keepLogs = q.fleet.keepLogs || t.Failed()
		if q.last == done {
			q.stopFleet(t)
		}
	})
	t.Parallel()
	if previous != nil {
		<-previous
	}
}

func (q *queue) stopFleet(t *testing.T) {
	if q.fleet != nil {
		q.fleet.stop(t)
		q.fleet = nil
	}
}

// wait returns when every test of the queue has ended. Only a parallel test may call it.
func (q *queue) wait() {
	if q.last != nil {
		<-q.last
	}
}

// exclusiveFleets maps the name of each running exclusive test to its *testFleet.
var exclusiveFleets sync.Map

// newExclusiveEnv starts a test that disturbs a whole fleet. The test has the queue's fleet to itself,
// and must undo what it changed. It must not call t.Parallel.
func newExclusiveEnv(t *testing.T, q *queue) *testEnv {
	t.Helper()
	if onKind() {
		// There is only one fleet.
		return newSerialEnv(t)
	}
	q.join(t)
	f := shared
	if q != sharedQueue {
		if q.fleet == nil {
			q.fleet = startFleet(t, q.options)
		}
		f = q.fleet
	}
	t.Logf("Running on the fleet in %s", f.dir)
	exclusiveFleets.Store(t.Name(), f)
	t.Cleanup(func() { exclusiveFleets.Delete(t.Name()) })
	return newEnvOn(t, f.Fleet)
}

// newEnv starts a test that shares a fleet with others, and so has called t.Parallel. That is the shared
// fleet, except in a subtest of an exclusive test.
func newEnv(t *testing.T) *testEnv {
	t.Helper()
	root, _, _ := strings.Cut(t.Name(), "/")
	stored, _ := exclusiveFleets.Load(root)
	f, exclusive := stored.(*testFleet)
	if !exclusive {
		sharedQueue.wait()
		f = shared
	}
	f.slots <- struct{}{}
	t.Cleanup(func() { <-f.slots })
	t.Logf("Running on the fleet in %s", f.dir)
	return newEnvOn(t, f.Fleet)
}

// newSerialEnv starts a test on the shared fleet while no other test runs. That delays every queue.
func newSerialEnv(t *testing.T) *testEnv {
	t.Helper()
	return newEnvOn(t, shared.Fleet)
}
