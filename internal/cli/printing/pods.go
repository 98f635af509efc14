package printing

import (
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// Pods lays out a table of pods, followed by a note for each kind of problem.
func Pods(p *view.Pods, s screen.Screen, now time.Time) []screen.Line {
	if len(p.Pods) == 0 {
		return nothingFound("No pods.", p.Failures, p.Warnings, s)
	}
	type column = screen.Column[view.Pod]
	table := screen.Table(s, []column{
		{Title: "POD", Cell: func(p view.Pod) screen.Line { return screen.Plain.Text(p.Name) }},
		{Title: "CLUSTER", Cell: func(p view.Pod) screen.Line { return screen.Plain.Text(p.Cluster) }},
		{Title: "READY", Cell: func(p view.Pod) screen.Line {
			if p.Ready {
				return screen.Good.Text("yes")
			}
			return screen.Plain.Text("no")
		}},
		{Title: "STATUS", Cell: func(p view.Pod) screen.Line {
			if p.Reason != "" {
				return screen.Bad.Text(p.Status)
			}
			return screen.Plain.Text(p.Status)
		}},
		{Title: "RESTARTS", Show: screen.IfFits, Cell: func(p view.Pod) screen.Line { return screen.Plain.Text(strconv.Itoa(int(p.Restarts))) }},
		{Title: "AGE", Show: screen.IfFits, Cell: func(p view.Pod) screen.Line { return screen.Plain.Text(age(p.Created, now)) }},
		{Title: "NODE", Show: screen.IfFits, Cell: func(p view.Pod) screen.Line { return screen.Plain.Text(p.Node) }},
	}, p.Pods)
	var problems []screen.Line
	for _, group := range lists.GroupBy(p.Pods, func(p view.Pod) string { return p.Reason }) {
		if first := group[0]; first.Message != "" {
			problems = append(problems, note(v1alpha1.ReasonFailing, fmt.Sprintf("%s (%s)", first.Reason, text.Count(len(group), "pod")), first.Message))
		}
	}
	return screen.Sections(table, notes(s, problems), warningLines(p.Warnings, s))
}

// Events lays out a table of events. As in kubectl, a message is never cut or wrapped.
func Events(e *view.Events, s screen.Screen, now time.Time) []screen.Line {
	if len(e.Events) == 0 {
		return nothingFound("No events. Kubernetes keeps them for an hour by default.", e.Failures, e.Warnings, s)
	}
	type column = screen.Column[view.Event]
	return screen.Sections(screen.Table(s, []column{
		{Title: "LAST SEEN", Cell: func(e view.Event) screen.Line {
			if e.Count > 1 {
				return screen.Plain.Textf("%s (x%d)", age(e.LastSeen, now), e.Count)
			}
			return screen.Plain.Text(age(e.LastSeen, now))
		}},
		{Title: "CLUSTER", Cell: func(e view.Event) screen.Line { return screen.Plain.Text(e.Cluster) }},
		{Title: "TYPE", Cell: func(e view.Event) screen.Line {
			if e.Type == corev1.EventTypeWarning {
				return screen.Busy.Text(e.Type)
			}
			return screen.Plain.Text(e.Type)
		}},
		{Title: "REASON", Cell: func(e view.Event) screen.Line { return screen.Plain.Text(e.Reason) }},
		{Title: "OBJECT", Cell: func(e view.Event) screen.Line { return screen.Plain.Text(e.Object) }},
		{Title: "MESSAGE", Cell: func(e view.Event) screen.Line { return screen.Plain.Text(e.Message) }},
	}, e.Events), warningLines(e.Warnings, s))
}

// nothingFound doesn't claim that there is nothing if a cluster didn't answer.
func nothingFound(sentence string, failures []view.QueryFailure, warnings view.Warnings, s screen.Screen) []screen.Line {
	if len(failures) > 0 {
		return warningLines(warnings, s)
	}
	return screen.Sections(s.Paragraph(screen.Plain.Text(sentence)), warningLines(warnings, s))
}
