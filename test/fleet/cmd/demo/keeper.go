package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/flotilla-fleet/flotilla/test/fleet/binaries"
	"github.com/flotilla-fleet/flotilla/test/fleet/cmd/internal/demo"
)

const (
	keeperPackage = "./test/fleet/cmd/demo-fleet"
	stopTimeout   = 15 * time.Second
)

// ensureTools comes before the long build, so that a missing Docker shows at once.
func ensureTools(ctx context.Context) error {
	onKind, err := binaries.OnKind()
	if err != nil {
		return err
	}
	if onKind {
		_, err = binaries.EnsureKindTools(ctx, os.Stdout)
	} else {
		_, err = binaries.EnsureTools(ctx, os.Stdout)
	}
	return err
}

// startKeeper returns once the fleet is up. If it fails or is interrupted, nothing is left running.
func startKeeper(ctx context.Context) error {
	if err := ensureTools(ctx); err != nil {
		return err
	}
	built, err := binaries.Build(ctx, os.Stdout, "the demo", keeperPackage)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(demo.Dir, 0o700); err != nil {
		return err
	}
	log, err := os.OpenFile(demo.KeeperLog, os.O_CREATE|os.O_WRONLY|os.O_APPEND|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	progress, progressEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer progress.Close()

	keeper := exec.Command(filepath.Join(built, filepath.Base(keeperPackage))) //nolint:noctx // It outlives this command.
	keeper.Stdout, keeper.Stderr = log, log
	keeper.ExtraFiles = []*os.File{progressEnd}
	keeper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := errors.Join(keeper.Start(), progressEnd.Close()); err != nil {
		return fmt.Errorf("starting the demo: %w", err)
	}
	terminate := func() { _ = keeper.Process.Signal(syscall.SIGTERM) }
	keepRunning := context.AfterFunc(ctx, terminate)
	_, _ = io.Copy(binaries.NewReporter(os.Stdout), progress) // Any end of it means: ask how things stand.
	if keepRunning() && demo.Call(ctx, demo.Request{Action: demo.Check}) == nil {
		return nil
	}

	terminate()
	exit := keeper.Wait()
	if ctx.Err() != nil {
		return errors.New("interrupted; nothing is left running")
	}
	cause, _ := os.ReadFile(demo.KeeperLog) // Without it, the exit status is all there is to say.
	if len(cause) == 0 {
		cause = fmt.Append(nil, exit)
	}
	return fmt.Errorf("the demo did not start: %s\nThe logs are in %s. To try again: make demo", strings.TrimSpace(string(cause)), demo.Logs)
}

func down(ctx context.Context) error {
	pid, err := demo.Holder()
	if err != nil {
		return err
	}
	if pid != 0 {
		if err := stopKeeper(ctx, pid); err != nil {
			return err
		}
	}
	// A keeper that was killed, or lost to a reboot, has not cleared up.
	if _, err := os.Stat(demo.Dir); err == nil {
		lock, err := demo.Acquire()
		if err != nil {
			return err
		}
		defer lock.Release()
		if err := lock.Tidy(); err != nil {
			return err
		}
	}
	if pid == 0 {
		fmt.Println("The demo is not running.")
	} else {
		fmt.Printf("The demo has stopped. Its logs are still in %s.\n", demo.Logs)
	}
	return nil
}

// stopKeeper ends the lock's holder. The kernel ends its children with it.
func stopKeeper(ctx context.Context, pid int) error {
	// The handle is taken before the holder is checked again, so it can't be of a process that reused the ID.
	keeper, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	tick := time.NewTicker(50 * time.Millisecond)
	defer tick.Stop()
	for start, signal := time.Now(), syscall.SIGTERM; time.Since(start) < 2*stopTimeout; {
		if holder, err := demo.Holder(); err != nil || holder != pid {
			return err
		}
		if time.Since(start) > stopTimeout {
			signal = syscall.SIGKILL
		}
		if err := keeper.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
			return fmt.Errorf("stopping the demo's process %d: %w", pid, err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick.C:
		}
	}
	return fmt.Errorf("the demo's process %d is still running after SIGKILL", pid)
}
