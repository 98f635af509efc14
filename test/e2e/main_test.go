// Package e2e tests Flotilla as users meet it: the real hub and agents, on real control planes.
//
// The tests share one fleet, with a namespace each. One that disturbs the fleet doesn't call
// t.Parallel, so it runs alone, and puts back what it changed.
//
// "make test" runs them on the process fleet. "make e2e" runs those that kind_test.go picks on kind.
package e2e

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/binaries"
)

// The spokes' names.
const eu1, eu2, us1 = "eu-1", "eu-2", "us-1"

var shared *fleet.Fleet

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	os.Exit(run(m))
}

func run(m *testing.M) int {
	dir, err := os.MkdirTemp("", "flotilla-e2e-")
	if err == nil {
		shared, err = start(dir)
	}
	code := 1
	if err == nil {
		code = m.Run()
		err = shared.Stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	if code != 0 {
		fmt.Fprintf(os.Stderr, "The fleet's logs are in %s/logs\n", dir)
	} else {
		_ = os.RemoveAll(dir)
	}
	return code
}

func start(dir string) (*fleet.Fleet, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Minute)
	defer cancel()
	onKind, err := binaries.OnKind()
	if err != nil {
		return nil, err
	}
	options := fleet.Options{Dir: dir, Audit: true}
	if onKind {
		options.Progress = os.Stderr
		if options.Kind, err = kindOptions(); err != nil {
			return nil, err
		}
	}
	return fleet.Start(ctx, options)
}
