package binaries

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// installOnce makes dir by having fill write a staging folder, which is then renamed. So dir is
// either absent or complete, however the caller dies.
func installOnce(ctx context.Context, dir string, report *Reporter, fill func(staging string) error) error {
	if exists(dir) {
		return nil
	}
	unlock, err := lock(ctx, dir+".lock", report)
	if err != nil {
		return err
	}
	defer unlock()
	if exists(dir) {
		return nil
	}

	staging := dir + ".partial"
	if err := os.RemoveAll(staging); err != nil {
		return fmt.Errorf("clearing an interrupted install: %w", err)
	}
	if err := os.Mkdir(staging, 0o750); err != nil {
		return err
	}
	if err := fill(staging); err != nil {
		return errors.Join(err, os.RemoveAll(staging))
	}
	return os.Rename(staging, dir)
}

// lock excludes other processes and goroutines. The kernel releases it if its holder dies.
func lock(ctx context.Context, path string, report *Reporter) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	fd := int(file.Fd())
	unlock = func() {
		// Closing alone would leave the lock with any child that is between fork and exec.
		_ = syscall.Flock(fd, syscall.LOCK_UN)
		_ = file.Close()
	}

	// A blocking flock can't be cancelled.
	tick := time.NewTicker(100 * time.Millisecond)
	defer tick.Stop()
	for first := true; ; first = false {
		err := syscall.Flock(fd, syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return unlock, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			unlock()
			return nil, fmt.Errorf("locking %s: %w", path, err)
		}
		if first {
			report.Printf("Waiting for another set-up, which holds %s", path)
		}
		select {
		case <-ctx.Done():
			unlock()
			return nil, fmt.Errorf("waiting for %s: %w", path, ctx.Err())
		case <-tick.C:
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
