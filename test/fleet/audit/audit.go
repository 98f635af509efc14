// Package audit reads what an API server was asked for, so that a test can show that there were no writes, and the benchmark can count requests.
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

// Policy makes an API server record writes.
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

// LeanPolicy records only the requests of service accounts and those for Flotilla's kinds, reads included.
const LeanPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules:
  - {level: None, userGroups: ["` + SystemGroup + `"]}
  - {level: None, nonResourceURLs: ["*"]}
  - {level: None, resources: [{group: coordination.k8s.io}]}
  - {level: Metadata, userGroups: ["system:serviceaccounts"]}
  - {level: Metadata, verbs: [create, update, patch, delete], resources: [{group: flotilla.dev}]}
`

// Request is one request. A write counts even if it was refused or changed nothing.
type Request struct {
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

func (r Request) String() string {
	return fmt.Sprintf("%s %s %s by %s (%d)",
		r.Verb, path.Join(r.Resource, r.Subresource), path.Join(r.Namespace, r.Name), r.User, r.Code)
}

// Reads reports whether the request asked for no change.
func (r Request) Reads() bool { return r.Verb == "get" || r.Verb == "list" || r.Verb == "watch" }

// Requests is a list of requests, oldest first.
type Requests []Request

// Write is another name for Request, for programs that already use it.
type Write = Request

// Writes is another name for Requests, for programs that already use it.
type Writes = Requests

// Where keeps the requests that match.
func (rs Requests) Where(match func(Request) bool) Requests {
	return slices.DeleteFunc(slices.Clone(rs), func(r Request) bool { return !match(r) })
}

// By keeps the requests of the given users.
func (rs Requests) By(users ...string) Requests {
	return rs.Where(func(r Request) bool { return slices.Contains(users, r.User) })
}

// Except drops the requests to the given resources, such as "leases" or "bundles/status".
func (rs Requests) Except(resources ...string) Requests {
	return rs.Where(func(r Request) bool { return !slices.Contains(resources, path.Join(r.Resource, r.Subresource)) })
}

// Log is one API server's record. A request is entered just after its response is sent.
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

// Since returns the requests entered after mark.
func (l *Log) Since(mark Mark) (Requests, error) {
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
	var requests Requests
	for reader := bufio.NewReader(file); ; skip = false {
		line, err := reader.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return requests, nil
		}
		if err != nil {
			return nil, fmt.Errorf("reading the audit log: %w", err)
		}
		if skip {
			continue
		}
		request, err := decode(line)
		if err != nil {
			return nil, fmt.Errorf("decoding an entry of %s: %w", l.Path, err)
		}
		requests = append(requests, request)
	}
}

func decode(line []byte) (Request, error) {
	var event struct {
		RequestReceivedTimestamp time.Time
		Verb                     string
		User                     struct{ Username string }
		ObjectRef                struct{ APIGroup, Resource, Subresource, Namespace, Name string }
		ResponseStatus           struct{ Code int }
	}
	if err := json.Unmarshal(line, &event); err != nil {
		return Request{}, err
	}
	return Request{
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
