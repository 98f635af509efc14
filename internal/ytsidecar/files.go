package ytsidecar

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/flotilla-fleet/flotilla/internal/protocol/sidecar"
)

const (
	stateFile   = "state"
	maxFileSize = 4 << 10
)

// sharedDir is sidecar.Dir. Other containers write there, so no link may lead out of it, to the token.
type sharedDir struct{ *os.Root }

// read returns a file's text and when it was written. Both are zero for a file that is empty or can't be read.
func (d sharedDir) read(name string) (text string, written time.Time) {
	f, err := d.Open(name)
	if err != nil {
		return "", time.Time{}
	}
	defer f.Close()
	data, readErr := io.ReadAll(io.LimitReader(f, maxFileSize))
	info, statErr := f.Stat()
	if readErr != nil || statErr != nil || len(data) == 0 {
		return "", time.Time{}
	}
	return string(data), info.ModTime().UTC()
}

// addressLine allows nothing that has a meaning in a Cypress path.
var addressLine = regexp.MustCompile(`^[-\w.]+:\d+\n$`)

// node returns the node's address, and when its latest process started. Both are zero if none has.
func (d sharedDir) node() (address string, started time.Time) {
	text, written := d.read(sidecar.NodeFile)
	if !addressLine.MatchString(text) {
		return "", time.Time{}
	}
	return strings.TrimSpace(text), written
}

// load returns the stored state of the process that started then, or else a new state.
func (d sharedDir) load(started time.Time) state {
	var s state
	if text, _ := d.read(stateFile); json.Unmarshal([]byte(text), &s) != nil || !s.Started.Equal(started) {
		return state{Started: started}
	}
	return s
}

// store replaces the state in one step, because the probe may be reading it.
func (d sharedDir) store(s state) error {
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	if err := d.WriteFile(stateFile+".new", data, 0o600); err != nil {
		return err
	}
	return d.Rename(stateFile+".new", stateFile)
}

// Probe is the readiness probe. Its error is the cause, which the kubelet puts in an event.
func Probe(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	d := sharedDir{root}
	_, started := d.node()
	if complaint := d.load(started).complaint(); complaint != "" {
		return errors.New(complaint)
	}
	return nil
}
