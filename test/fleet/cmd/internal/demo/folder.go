// Package demo is what the demo's commands share with the process that keeps its fleet running: a folder,
// a lock and a control socket.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// Namespace is where the examples go.
const Namespace = "demo"

// Paths are relative to the checkout, which both programs run in. A socket's path must be short.
const (
	Dir        = ".demo"
	Kubeconfig = Dir + "/kubeconfig"
	Bin        = Dir + "/bin"
	Logs       = Dir + "/logs"
	// State holds what means nothing once the fleet has stopped.
	State = Dir + "/state"
	// KeeperLog gets the keeper's own output. It is not in Logs, which each start clears.
	KeeperLog = Dir + "/keeper.log"

	// containers lists the nodes of a fleet on kind.
	containers = State + "/containers"

	lockFile = Dir + "/lock"
	socket   = State + "/control.sock"
)

// ErrLocked means that another process holds the lock.
var ErrLocked = errors.New("the demo is already running or starting")

// Lock is the right to use Dir.
//
// It is a POSIX lock because the kernel names the holder of one, and forgets it on exit or reboot. So no
// process ID is stored that could go stale. The holder must not call Holder: closing any descriptor of
// the file drops the lock.
type Lock struct {
	file *os.File
}

// Acquire takes the lock, or returns ErrLocked.
func Acquire() (*Lock, error) {
	if err := os.MkdirAll(Dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(lockFile, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}); err != nil {
		_ = file.Close()
		if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EACCES) {
			return nil, ErrLocked
		}
		return nil, fmt.Errorf("locking %s: %w", lockFile, err)
	}
	return &Lock{file}, nil
}

// Lost reports whether the lock's file was deleted, after which nobody can find its holder.
func (l *Lock) Lost() bool {
	held, err := l.file.Stat()
	if err != nil {
		return false
	}
	present, err := os.Stat(lockFile)
	return errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(held, present)
}

// Tidy removes what only a running fleet has a use for. Logs stay.
func (*Lock) Tidy() error {
	if nodes, err := os.ReadFile(containers); err == nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		// Only a reboot leaves any, and Docker's absence must not keep the next demo from starting.
		_ = exec.CommandContext(ctx, "docker", append([]string{"rm", "--force", "--volumes"}, strings.Fields(string(nodes))...)...).Run()
	}
	return errors.Join(os.RemoveAll(State), os.RemoveAll(Kubeconfig))
}

// OnKind reports whether the running demo's clusters are kind's.
func OnKind() bool {
	_, err := os.Stat(containers)
	return err == nil
}

// Release gives the lock up.
func (l *Lock) Release() { _ = l.file.Close() }

// Holder returns the process that holds the lock, or 0.
func Holder() (pid int, err error) {
	file, err := os.Open(lockFile)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	defer file.Close()
	query := syscall.Flock_t{Type: syscall.F_WRLCK}
	if err := syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &query); err != nil {
		return 0, fmt.Errorf("checking %s: %w", lockFile, err)
	}
	if query.Type == syscall.F_UNLCK {
		return 0, nil
	}
	if query.Pid <= 0 {
		return 0, errors.New("the demo is running in another container or on another machine; use it from there")
	}
	return int(query.Pid), nil
}
