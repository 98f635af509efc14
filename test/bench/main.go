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
	"github.com/flotilla-fleet/flotilla/test/fleet/binaries"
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
	chartFile           string
	// release is what the part runs in place of the working tree, or nil.
	release *binaries.Release
	results *results
	started time.Time
}

type part struct {
	run func(*bench, context.Context) error
	// hasBaseline is true if release 1 can do the same work.
	hasBaseline bool
}

var parts = map[string]part{
	"three": {(*bench).three, true}, "chart": {(*bench).chart, false}, "agent": {(*bench).agent, true}, "manifest": {(*bench).manifest, false},
	"tenth": {(*bench).tenth, true}, "scale": {(*bench).scale, true}, "autoscale": {(*bench).autoscale, false},
}

func main() {
	b := &bench{started: time.Now(), results: &results{}}
	only := flag.String("only", "three,chart,agent,manifest,tenth,scale,autoscale", "The parts to run, in order.")
	baseline := flag.Bool("baseline", true, "Run each part with release 1 first, and compare.")
	flag.StringVar(&b.chartFile, "chart", upstreamChart(), "For part chart: what helm template prints for GitLab's runner chart, as release ci.")
	flag.StringVar(&b.dir, "dir", ".bench", "Folder for results.json, and for each part's logs and profiles.")
	flag.BoolVar(&b.profile, "profile", false, "Also write CPU and heap profiles of Flotilla's programs, which slows them a little.")
	flag.IntVar(&b.clusters, "clusters", 1000, "Simulated clusters in part scale; at least 300.")
	flag.IntVar(&b.workloads, "workloads", 10000, "Workloads in part scale.")
	flag.IntVar(&b.heartbeatSeconds, "heartbeat", 30, "Seconds between the heartbeats of simulated clusters.")
	flag.Parse()
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	if err := b.run(strings.Split(*only, ","), *baseline); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(names []string, baseline bool) error {
	for _, name := range names {
		if parts[name].run == nil {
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
	released := *b
	released.release, released.results, released.dir = &binaries.Releases()[0], &results{}, filepath.Join(b.dir, "baseline")
	for _, name := range names {
		if baseline && parts[name].hasBaseline {
			err = released.runPart(ctx, name)
		}
		if err == nil {
			err = b.runPart(ctx, name)
		}
		if err != nil {
			break
		}
	}
	b.results.compareWith(released.results)
	// What was measured before a failure still counts.
	return errors.Join(err, b.results.print(os.Stdout), b.results.save(filepath.Join(b.dir, "results.json")))
}

func (b *bench) runPart(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	what := "part " + name
	if b.release != nil {
		what += " of " + b.release.Name
	}
	b.say("Starting %s", what)
	if err := parts[name].run(b, ctx); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

// onFleet runs measure on a fleet of its own, and fails if any process of that fleet crashes.
func (b *bench) onFleet(ctx context.Context, part string, opts fleet.Options, measure func(*fleet.Fleet) error) error {
	opts.Dir, opts.Beat, opts.Profile, opts.Progress = filepath.Join(b.dir, part), defaultHeartbeatSeconds, b.profile, os.Stderr
	opts.Lean, opts.Release = true, b.release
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

// inTurn runs steps until one fails.
func inTurn(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}
