// Command demo-fleet is the demo's keeper: the parent of all its processes, and the host of its relays.
// Command demo starts it in the checkout, with descriptor 3 open for progress. It closes that descriptor
// once the fleet is up, and the fleet ends when it does.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/cmd/internal/demo"
)

const progressDescriptor = 3

func main() {
	log.SetLogger(logr.Discard())
	// A child that inherited it would keep the other end waiting.
	syscall.CloseOnExec(progressDescriptor)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := keep(ctx, os.NewFile(progressDescriptor, "progress"))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func keep(ctx context.Context, progress io.WriteCloser) (err error) {
	lock, err := demo.Acquire()
	if err != nil {
		return err
	}
	defer lock.Release()
	if err := errors.Join(lock.Tidy(), os.RemoveAll(demo.Logs)); err != nil {
		return fmt.Errorf("clearing what the last demo left: %w", err)
	}

	options := fleet.Options{Dir: demo.Dir, Namespace: demo.Namespace, Progress: progress}
	if err := chooseBackEnd(&options); err != nil {
		return err
	}
	f, err := fleet.Start(ctx, options)
	if err != nil {
		return errors.Join(err, lock.Tidy())
	}
	defer func() { err = errors.Join(err, f.Stop()) }()
	follow, err := followAgents(ctx, f)
	if err != nil {
		return err
	}
	stopServing, err := demo.Serve(ctx, func(request demo.Request) error { return handle(ctx, f, request) })
	if err != nil {
		return err
	}
	defer stopServing()
	_ = progress.Close()

	// Deleting .demo, as "git clean" does, would otherwise leave a fleet that demo-down can't find.
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for !lock.Lost() {
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
			follow(ctx)
		}
	}
	return nil
}

func handle(ctx context.Context, f *fleet.Fleet, request demo.Request) error {
	switch request.Action {
	case demo.Check:
		return f.Err()
	case demo.Cut:
		if spoke := f.Spoke(request.Cluster); spoke != nil && spoke.Node == nil {
			ctx, cancel := context.WithTimeout(ctx, spokeTimeout)
			defer cancel()
			if err := spoke.CheckRelayed(ctx); err != nil {
				return err
			}
		}
		return f.Cut(request.Cluster)
	case demo.Heal:
		return f.Heal(request.Cluster)
	}
	return fmt.Errorf("the running demo doesn't know the action %q", request.Action)
}
