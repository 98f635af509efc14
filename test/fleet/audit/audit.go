// Package audit reads which writes an API server was asked for, so that a test can show that there were none.
package audit

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"time"
)

// SystemGroup marks the cluster's own components, whose writes are not recorded.
const SystemGroup = "fleet:system"

// Policy makes an API server record what Log reads.
const Policy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, users: ["system:apiserver"]}
  - {level: None, userGroups: ["` + SystemGroup + `"]}
  # Reviews are sent as creates, but store nothing.
  - level: None
    resources: [{group: authorization.k8s.io}, {group: authentication.k8s.io}]
  - {level: Metadata, verbs: [create, update, patch, delete, deletecollection]}
`

// Write is one request to change something. It counts even if it was refused or changed nothing.
type Write struct {
	Time        time.Time
	User        string
	Verb        string
	Group       string
	Resource    string
	Subresource string
	Namespace   string
	Name        string
	// Code is the response's HTTP status.
	Code int
}

func (w Write) String() string {
	return fmt.Sprintf("%s %s %s by %s (%d)",
		w.Verb, path.Join(w.Resource, w.Subresource), path.Join(w.Namespace, w.Name), w.User, w.Code)
}

// Writes is a list of writes, oldest first.
type Writes []Write

// Where keeps the writes that match.
func (ws Writes) Where(match func(Write) bool) Writes {
	return slices.DeleteFunc(slices.Clone(ws), func(w Write) bool { return !match(w) })
}

// By keeps the writes of the given users.
func (ws Writes) By(users ...string) Writes {
	return ws.Where(func(w Write) bool { return slices.Contains(users, w.User) })
}

// Except drops the writes to the given resources, such as "leases" or "bundles/status".
func (ws Writes) Except(resources ...string) Writes {
	return ws.Where(func(w Write) bool { return !slices.Contains(resources, path.Join(w.Resource, w.Subresource)) })
}

// Log is one API server's record. A write is entered just after its response is sent.
type Log struct {
	Path string
}

// Mark is a position in a Log. The zero Mark is its start.
type Mark struct {
	offset int64
}

// Mark returns the present end of the log.
func (l *Log) Mark() (Mark, error) {
	info, err := os.Stat(l.Path)
	if err != nil {
		return Mark{}, fmt.Errorf("reading the audit log: %w", err)
	}
	return Mark{info.Size()}, nil
}

// Since returns the writes entered after mark.
func (l *Log) Since(mark Mark) (Writes, error) {
	file, err := os.Open(l.Path)
	if err != nil {
		return nil, fmt.Errorf("reading the audit log: %w", err)
	}
	defer file.Close()

	// Starting a byte early and dropping one line finds the first whole entry, even if the mark was
	// taken while another was half written.
	skip := mark.offset > 0
	if _, err := file.Seek(max(mark.offset-1, 0), io.SeekStart); err != nil {
		return nil, fmt.Errorf("reading the audit log: %w", err)
	}
	var writes Writes
	for reader := bufio.NewReader(file); ; skip = false {
		line, err := reader.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return writes, nil
		}
		if err != nil {
			return nil, fmt.Errorf("reading the audit log: %w", err)
		}
		if skip {
			continue
		}
		write, err := decode(line)
		if err != nil {
			return nil, fmt.Errorf("decoding an entry of %s: %w", l.Path, err)
		}
		writes = append(writes, write)
	}
}

func decode(line []byte) (Write, error) {
	var event struct {
		RequestReceivedTimestamp time.Time
		Verb                     string
		User                     struct{ Username string }
		ObjectRef                struct{ APIGroup, Resource, Subresource, Namespace, Name string }
		ResponseStatus           struct{ Code int }
	}
	if err := json.Unmarshal(line, &event); err != nil {
		return Write{}, err
	}
	return Write{
		Time:        event.RequestReceivedTimestamp,
		User:        event.User.Username,
		Verb:        event.Verb,
		Group:       event.ObjectRef.APIGroup,
		Resource:    event.ObjectRef.Resource,
		Subresource: event.ObjectRef.Subresource,
		Namespace:   event.ObjectRef.Namespace,
		Name:        event.ObjectRef.Name,
		Code:        event.ResponseStatus.Code,
	}, nil
}
