package process_test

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
	"syscall"
	"testing"
	"time"

	"github.com/flotilla-fleet/flotilla/test/fleet/process"
)

const parentLogEnv = "PROCESS_TEST_PARENT_LOG"

// TestMain doubles as a parent for TestChildDiesWithItsParent to kill.
func TestMain(m *testing.M) {
	log := os.Getenv(parentLogEnv)
	if log == "" {
		m.Run()
		return
	}
	child, err := process.Start(process.Spec{Name: "child", Path: "sleep", Args: []string{"600"}, Log: log})
	if err != nil {
		panic(err)
	}
	fmt.Println(child.PID())
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func shell(t *testing.T, script string) (*process.Process, error) {
	t.Helper()
	p, err := process.Start(process.Spec{Name: "script", Path: "sh", Args: []string{"-c", script}, Log: filepath.Join(t.TempDir(), "log")})
	if err == nil {
		t.Cleanup(p.Kill)
	}
	return p, err
}

func await(t *testing.T, what string, met func() bool) {
	t.Helper()
	deadline, tick := time.After(time.Minute), time.Tick(5*time.Millisecond)
	for !met() {
		select {
		case <-deadline:
			t.Fatalf("still waiting for %s", what)
		case <-tick:
		}
	}
}

func TestChildDiesWithItsParent(t *testing.T) {
	parent := exec.CommandContext(t.Context(), os.Args[0])
	parent.Env = append(os.Environ(), parentLogEnv+"="+filepath.Join(t.TempDir(), "log"))
	_, err := parent.StdinPipe()
	must(t, err)
	out, err := parent.StdoutPipe()
	must(t, err)
	must(t, parent.Start())
	var child int
	_, err = fmt.Fscan(out, &child)
	must(t, err)

	must(t, parent.Process.Kill())
	_ = parent.Wait()
	await(t, "the child to die", func() bool {
		// Where nothing reaps orphans, a dead one stays as a zombie.
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", child))
		return err != nil || strings.Contains(string(stat), ") Z ")
	})
}

func TestChildOutlivesTheThreadThatStartedIt(t *testing.T) {
	var (
		p      *process.Process
		err    error
		thread = make(chan int)
		start  func()
	)
	start = func() {
		runtime.LockOSThread() // Returning while locked ends the thread, unless it is the main one.
		if syscall.Gettid() == os.Getpid() {
			go start()
			return
		}
		p, err = shell(t, "exec sleep 600")
		thread <- syscall.Gettid()
	}
	go start()
	task := fmt.Sprintf("/proc/self/task/%d", <-thread)
	must(t, err)
	await(t, "the thread to end", func() bool { _, err := os.Stat(task); return err != nil })

	if err := p.Stop(); err == nil || !strings.Contains(err.Error(), "signal: terminated") {
		t.Errorf("got %v, want the child to have lived until SIGTERM", err)
	}
}

func TestCleanStopIsNoCrash(t *testing.T) {
	p, err := shell(t, `trap 'kill $!; exit 0' TERM; sleep 600 & echo started; wait`)
	must(t, err)
	await(t, "the trap", func() bool { return process.Tail(p.Log()) == "started" })
	must(t, p.Stop())
	must(t, p.Err())
}

func TestExitEndsTheWaitAndQuotesTheLog(t *testing.T) {
	p, err := shell(t, "seq 5000; echo port is taken; exit 3")
	must(t, err)
	waitErr := p.WaitUntil(t.Context(), func(context.Context) error { return errors.New("not yet") })
	for _, err := range []error{waitErr, p.Err(), p.Stop()} {
		if text := fmt.Sprint(err); !strings.Contains(text, "exit status 3") || !strings.HasSuffix(text, "port is taken") || len(text) > 4000 {
			t.Errorf("got %v, want the status and the end of the log", err)
		}
	}
}
