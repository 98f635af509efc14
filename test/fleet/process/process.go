// Package process runs child processes that never outlive their parent.
package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// WaitTimeout bounds WaitUntil. It is long because several fleets may be starting on two cores.
	WaitTimeout = 3 * time.Minute

	stopTimeout  = 45 * time.Second
	checkTimeout = 10 * time.Second
	pollInterval = 50 * time.Millisecond
	tailBytes    = 3000
)

// Spec says what to run.
type Spec struct {
	// Name identifies the process in errors.
	Name string
	Path string
	Args []string
	// Env is added to the parent's environment.
	Env []string
	// Log is the file that output is appended to.
	Log string
}

// Process is a child that was started.
type Process struct {
	spec       Spec
	cmd        *exec.Cmd
	toldToStop atomic.Bool // It was told to end.
	exited     chan struct{}
	// Valid once exited is closed.
	result  error
	crashed bool
}

// Start runs a child that the kernel kills when this process ends, for whatever reason.
func Start(spec Spec) (*Process, error) {
	if err := os.MkdirAll(filepath.Dir(spec.Log), 0o700); err != nil {
		return nil, fmt.Errorf("starting %s: %w", spec.Name, err)
	}
	log, err := os.OpenFile(spec.Log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", spec.Name, err)
	}
	defer log.Close()

	cmd := exec.Command(spec.Path, spec.Args...) //nolint:noctx // It lives until Stop or Kill, not as long as a call.
	cmd.Env = append(os.Environ(), spec.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = DiesWithParent()
	// Its own group keeps a terminal's Ctrl-C away, so that the parent decides the order of shutdown.
	cmd.SysProcAttr.Setpgid = true

	p := &Process{spec: spec, cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go p.supervise(started)
	if err := <-started; err != nil {
		return nil, fmt.Errorf("starting %s: %w", spec.Name, err)
	}
	return p, nil
}

// supervise holds its thread for the child's whole life. Pdeathsig fires when the thread that forked
// ends, and Go ends a thread whenever some other goroutine exits while locked to it.
func (p *Process) supervise(started chan<- error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := p.cmd.Start()
	started <- err
	if err != nil {
		return
	}
	p.result = p.cmd.Wait()
	p.crashed = !p.toldToStop.Load()
	close(p.exited)
}

// PID is the child's process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log is the file that holds the child's output.
func (p *Process) Log() string { return p.spec.Log }

// Running reports whether the child has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Err describes the exit of a child that ended without being told to. Otherwise it is nil.
func (p *Process) Err() error {
	if p.Running() || !p.crashed {
		return nil
	}
	return p.failure(fmt.Errorf("exited by itself (%s)", p.cmd.ProcessState))
}

// ExitCode is the code that the child exited with, or -1 if it is running or a signal ended it.
func (p *Process) ExitCode() int {
	if p.Running() {
		return -1
	}
	return p.cmd.ProcessState.ExitCode()
}

// Pause makes the child hang until Resume. It returns once every thread has stopped.
func (p *Process) Pause(ctx context.Context) error {
	if err := p.signal(syscall.SIGSTOP); err != nil {
		return err
	}
	return p.WaitUntil(ctx, func(context.Context) error {
		threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", p.PID()))
		if err != nil {
			return err
		}
		for _, thread := range threads {
			// A thread that can't be read has ended.
			if stat, err := os.ReadFile(thread); err == nil && !strings.Contains(string(stat), ") T ") {
				return errors.New("a thread is still running")
			}
		}
		return nil
	})
}

// Resume undoes Pause.
func (p *Process) Resume() error { return p.signal(syscall.SIGCONT) }

// signal never reaches a reused process ID.
func (p *Process) signal(signal syscall.Signal) error {
	if err := p.cmd.Process.Signal(signal); err != nil {
		return fmt.Errorf("signalling %s: %w", p.spec.Name, err)
	}
	return nil
}

// Stop sends SIGTERM and waits. It is an error for the child to have crashed, to exit with a failure,
// or to take so long that it has to be killed.
func (p *Process) Stop() error {
	if !p.Running() {
		return p.Err()
	}
	p.toldToStop.Store(true)
	_ = p.signal(syscall.SIGTERM) // It fails only if the child has just exited.
	_ = p.Resume()
	select {
	case <-p.exited:
	case <-time.After(stopTimeout):
		p.Kill()
		return p.failure(fmt.Errorf("was still running %s after SIGTERM", stopTimeout))
	}
	if p.result != nil {
		return p.failure(fmt.Errorf("did not stop cleanly: %w", p.result))
	}
	return nil
}

// Kill sends SIGKILL and waits.
func (p *Process) Kill() {
	p.toldToStop.Store(true)
	_ = p.signal(syscall.SIGKILL) // It fails only if the child has exited.
	<-p.exited
}

// WaitUntil calls check until it succeeds. It gives up at once if the child exits.
func (p *Process) WaitUntil(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, WaitTimeout)
	defer cancel()
	tick := time.NewTicker(pollInterval)
	defer tick.Stop()
	var last error
	for {
		checkCtx, cancelCheck := context.WithTimeout(ctx, checkTimeout)
		err := check(checkCtx)
		cancelCheck()
		if err == nil {
			return nil
		}
		// A check cut short by the deadline says less than the one before it.
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-p.exited:
			return p.failure(fmt.Errorf("exited before it was ready (%s)", p.cmd.ProcessState))
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.Canceled) {
				return fmt.Errorf("waiting for %s: %w", p.spec.Name, context.Cause(ctx))
			}
			return p.failure(fmt.Errorf("was not ready in time: %w", last))
		case <-tick.C:
		}
	}
}

func (p *Process) failure(cause error) error {
	return fmt.Errorf("%s %w; %s ends:\n%s", p.spec.Name, cause, p.spec.Log, Tail(p.spec.Log))
}

// Tail returns the last lines of a log, for an error message.
func Tail(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return err.Error()
	}
	defer file.Close()
	// Seeking fails on a shorter file, which is then read whole.
	_, seekErr := file.Seek(-tailBytes, io.SeekEnd)
	data, err := io.ReadAll(io.LimitReader(file, tailBytes))
	if err != nil {
		return err.Error()
	}
	text := strings.TrimSpace(string(data))
	if _, whole, found := strings.Cut(text, "\n"); seekErr == nil && found {
		return whole
	}
	return text
}
