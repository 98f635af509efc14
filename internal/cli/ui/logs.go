package ui

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
	"github.com/flotilla-fleet/flotilla/internal/view/query"
)

const (
	logTail = 500
	// maxFollow keeps a forgotten tab from writing queries at the hub all night.
	maxFollow = 15 * time.Minute
)

// logMessage is one line of the stream that logs.js reads.
type logMessage struct {
	Lines      []view.LogLine    `json:"lines,omitempty"`
	Remark     string            `json:"remark,omitempty"`
	Containers []containerChoice `json:"containers,omitempty"`
}

type containerChoice struct {
	Name    string `json:"name"`
	Link    string `json:"link"`
	Current bool   `json:"current"`
}

func logRequestIn(q url.Values) query.LogRequest {
	return query.LogRequest{
		Cluster: q.Get("on"), Pod: q.Get("pod"), Container: q.Get("container"), Tail: new(int64(logTail)),
		Previous: q.Get("show") == "previous", Follow: q.Get("show") == "follow",
	}
}

func logsPage(_ *http.Request, p *page) content {
	p.Section = "workloads"
	w, request := p.Workload(referenceIn(p.Query)), logRequestIn(p.Query)
	if w == nil || request.Cluster == "" || request.Pod == "" {
		return p.missing("such pod")
	}
	p.template, p.Title, p.Notices = "logs", "Log of "+request.Pod, nil
	pattern, values := "logs %s -n %s --on %s --pod %s", []string{w.Argument(), w.Namespace, request.Cluster, request.Pod}
	if request.Container != "" {
		pattern, values = pattern+" -c %s", append(values, request.Container)
	}
	switch {
	case request.Previous:
		pattern += " --previous"
	case request.Follow:
		pattern += " --follow"
	}
	return struct {
		*page
		W        *view.Workload
		Request  query.LogRequest
		Tail     int
		Source   string
		Commands []command
	}{p, w, request, logTail, "log-lines?" + p.Query.Encode(), p.Hub.command("Read all of it in a terminal", pattern, values...)}
}

// logLines passes each part of a log on as it arrives, and so holds one part at most.
func (s *Server) logLines(w http.ResponseWriter, r *http.Request) {
	p := &page{Snapshot: s.source.Snapshot(), Query: r.URL.Query()}
	workload, request := p.Workload(referenceIn(p.Query)), logRequestIn(p.Query)
	// Without a cluster, the search for a pod would ask them all.
	if workload == nil || request.Cluster == "" {
		http.Error(w, "There is no such pod.", http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", "application/x-ndjson")
	stream := http.NewResponseController(w)
	send := func(message logMessage) error {
		return errors.Join(stream.SetWriteDeadline(time.Now().Add(writeTimeout)), json.NewEncoder(w).Encode(message), stream.Flush())
	}

	ctx, cancel := context.WithTimeout(r.Context(), maxFollow)
	defer cancel()
	lines := 0
	err := s.source.Logs(ctx, workload, request, func(chunk view.LogChunk) error {
		lines += len(chunk.Lines)
		return errors.Join(send(logMessage{Remark: chunk.Note}), send(logMessage{
			Lines: chunk.Lines,
			Containers: lists.Map(chunk.Containers, func(name string) containerChoice {
				return containerChoice{Name: name, Link: p.With("container", name), Current: name == chunk.Container}
			}),
		}))
	})
	var remark string
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		remark = "The page follows a log for " + text.Count(int(maxFollow.Minutes()), "minute") + ". Reload to go on."
	case err != nil:
		remark = explain(err, workload)
	case request.Follow:
		remark = "The container has ended."
	case lines == 0:
		remark = "The log is empty."
	}
	// If this fails, the tab has gone.
	_ = send(logMessage{Remark: remark})
}
