package kind

import (
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"syscall"
)

// Reaper removes containers when it is told to or when this process ends, even by SIGKILL. It is a
// child that waits for the end of a pipe.
type Reaper struct {
	cmd    *exec.Cmd
	pipe   io.Closer
	stderr bytes.Buffer
}

// A start that failed may have left only some of them.
const reapScript = `cat >/dev/null
present=$(docker ps --all --quiet "$@") || exit
[ -z "$present" ] || docker rm --force --volumes $present`

// NewReaper watches over containers, which need not exist yet. There must be at least one.
func NewReaper(first string, others ...string) (_ *Reaper, err error) {
	args := []string{"-c", reapScript, "reaper"}
	for _, container := range append(others, first) {
		args = append(args, "--filter=name=^"+container+"$")
	}
	r := &Reaper{cmd: exec.Command("sh", args...)} //nolint:noctx // Its work starts when all else has ended.
	r.cmd.Stderr = &r.stderr
	// Its own session keeps a terminal's Ctrl-C away.
	r.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if r.pipe, err = r.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	return r, r.cmd.Start()
}

// Reap removes the containers and waits. Call it once.
func (r *Reaper) Reap() error {
	_ = r.pipe.Close()
	if err := r.cmd.Wait(); err != nil {
		return fmt.Errorf("removing the kind clusters: %w: %s", err, bytes.TrimSpace(r.stderr.Bytes()))
	}
	return nil
}
