// Command bench measures Flotilla's speed and size on real control planes. docs/performance.md has
// its method and results.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/test/fleet"
)

// runTimeout bounds a part that never ends.
const runTimeout = 2 * time.Hour

// bench is one run.
type bench struct {
	dir     string
	profile bool
	// clusters and workloads are the full size of part "scale".
	clusters, workloads int
	heartbeatSeconds    int
	results             results
	started             time.Time
}

var parts = map[string]func(*bench, context.Context) error{
	"three": (*bench).three, "agent": (*bench).agent, "tenth": (*bench).tenth, "scale": (*bench).scale, "autoscale": (*bench).autoscale,
}

func main() {
	b := &bench{started: time.Now()}
	only := flag.String("only", "three,agent,tenth,scale,autoscale", "The parts to run, in order.")
	flag.StringVar(&b.dir, "dir", ".bench", "Folder for results.json, and for each part's logs and profiles.")
	flag.BoolVar(&b.profile, "profile", false, "Also write CPU and heap profiles of Flotilla's programs, which slows them a little.")
	flag.IntVar(&b.clusters, "clusters", 1000, "Simulated clusters in part scale; at least 300.")
	flag.IntVar(&b.workloads, "workloads", 10000, "Workloads in part scale.")
	flag.IntVar(&b.heartbeatSeconds, "heartbeat", 30, "Seconds between the heartbeats of simulated clusters.")
	flag.Parse()
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	if err := b.run(strings.Split(*only, ",")); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(names []string) error {
	for _, name := range names {
		if parts[name] == nil {
			return fmt.Errorf("-only: no part is named %q; they are %s", name, strings.Join(slices.Sorted(maps.Keys(parts)), ", "))
		}
	}
	if b.clusters < 10*regions*replicas || b.workloads < 10 || b.heartbeatSeconds < 1 || b.heartbeatSeconds > 600 {
		return fmt.Errorf("-clusters must be at least %d, -workloads at least 10, and -heartbeat from 1 to 600", 10*regions*replicas)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var err error
	if b.results.Machine, err = describeMachine(); err != nil {
		return err
	}
	for _, name := range names {
		part, cancel := context.WithTimeout(ctx, runTimeout)
		err = parts[name](b, part)
		cancel()
		if err != nil {
			err = fmt.Errorf("part %s: %w", name, err)
			break
		}
	}
	// What was measured before a failure still counts.
	return errors.Join(err, b.results.print(os.Stdout), b.results.save(filepath.Join(b.dir, "results.json")))
}

// onFleet runs measure on a fleet of its own, and fails if any process of that fleet crashes.
func (b *bench) onFleet(ctx context.Context, part string, opts fleet.Options, measure func(*fleet.Fleet) error) error {
	opts.Dir, opts.Beat, opts.Profile, opts.Progress = filepath.Join(b.dir, part), defaultHeartbeatSeconds, b.profile, os.Stderr
	for _, left := range []string{"logs", "state"} {
		if err := os.RemoveAll(filepath.Join(opts.Dir, left)); err != nil {
			return err
		}
	}
	f, err := fleet.Start(ctx, opts)
	if err != nil {
		return err
	}
	return errors.Join(measure(f), f.Stop())
}

// defaultHeartbeatSeconds is the default of a RemoteCluster's heartbeatSeconds.
const defaultHeartbeatSeconds = 10

func (b *bench) say(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%6s  %s\n", time.Since(b.started).Round(time.Second), fmt.Sprintf(format, args...))
}

// pause lets a window of measurement pass.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
