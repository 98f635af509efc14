// Package e2e tests Flotilla as users meet it: the real hub and agents, on real control planes.
//
// Each test has a namespace of its own, and starts in one of these ways:
//
//   - t.Parallel and newEnv, if it stays within that namespace. Such tests share one fleet.
//   - newExclusiveEnv, if it disturbs a whole fleet and can undo that.
//   - runScenarios, if it needs a new fleet.
//
// "make test" runs them on fleets of processes. "make e2e" runs those that journeys_test.go picks on kind.
package e2e

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/binaries"
)

// The spokes' names.
const eu1, eu2, us1 = "eu-1", "eu-2", "us-1"

// sharedHeartbeatSeconds is twice that of the other fleets. No test on the shared fleet waits for a
// silence, and a busy machine must not cause one.
const sharedHeartbeatSeconds = 2 * fleet.HeartbeatSeconds

var (
	shared *testFleet
	// testsPerFleet is how many parallel tests use one fleet at a time.
	testsPerFleet int
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	flag.Parse()
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) error {
	options, err := configure()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Minute)
	defer cancel()
	if shared, err = newTestFleet(ctx, options); err != nil {
		return err
	}
	shared.keepLogs = m.Run() != 0
	return shared.close(os.Stderr)
}

// configure adjusts the flags of "go test", and returns the options of the shared fleet.
func configure() (options fleet.Options, err error) {
	// A test that waits in a queue counts against -parallel, so that limit moves to each fleet.
	parallel := flag.Lookup("test.parallel").Value
	if testsPerFleet, err = strconv.Atoi(parallel.String()); err != nil {
		return options, err
	}
	if err := parallel.Set("1000"); err != nil {
		return options, err
	}
	useKind, err := binaries.OnKind()
	switch {
	case err != nil:
		return options, err
	case useKind:
		return fleet.Options{Kind: kindOptions(), Progress: os.Stderr}, selectTests(kindJourneys, "TestOnKind.*")
	case binaries.RaceRequested():
		err = selectTests(raceJourneys)
	case *onlyOldestJourneys:
		err = selectTests(oldestJourneys)
	}
	return withoutLeaderElection(fleet.Options{Beat: sharedHeartbeatSeconds}), err
}

// withoutLeaderElection keeps the hub and the agents running when an API server is slow or down. A leader
// would exit, and no kubelet would start it again.
func withoutLeaderElection(options fleet.Options) fleet.Options {
	const off = "--leader-elect=false"
	options.HubArgs, options.AgentArgs = append(options.HubArgs, off), append(options.AgentArgs, off)
	return options
}

// testFleet is a fleet whose logs outlive a failure.
type testFleet struct {
	*fleet.Fleet
	dir      string
	keepLogs bool
	// slots has an entry for each parallel test that is using the fleet.
	slots chan struct{}
}

// starting is locked while a fleet starts. Several starts at once would starve the fleets that are running.
var starting sync.Mutex

func newTestFleet(ctx context.Context, options fleet.Options) (*testFleet, error) {
	starting.Lock()
	defer starting.Unlock()
	dir, err := os.MkdirTemp("", "flotilla-e2e-")
	if err != nil {
		return nil, err
	}
	options.Dir, options.Audit = dir, true
	f, err := fleet.Start(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("%w\nThe fleet's logs are in %s/logs", err, dir)
	}
	return &testFleet{Fleet: f, dir: dir, slots: make(chan struct{}, testsPerFleet)}, nil
}

// close stops the fleet. After a failure it tells out where the logs are.
func (f *testFleet) close(out io.Writer) error {
	if err := f.Stop(); err != nil || f.keepLogs {
		fmt.Fprintf(out, "The fleet's logs are in %s\n", f.Logs)
		return err
	}
	return os.RemoveAll(f.dir)
}

func startFleet(t *testing.T, options fleet.Options) *testFleet {
	t.Helper()
	f, err := newTestFleet(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func (f *testFleet) stop(t *testing.T) {
	t.Helper()
	f.keepLogs = f.keepLogs || t.Failed()
	if err := f.close(t.Output()); err != nil {
		t.Error(err)
	}
}
