package printing

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// maxChanges is how many of a revision's changes are listed, without -o wide.
const maxChanges = 5

// History lays out each revision with its changes, and when it was rolled out and approved.
func History(h *view.History, s screen.Screen, now time.Time) []screen.Line {
	if len(h.Revisions) == 0 {
		return s.Paragraph(screen.Plain.Textf("%s has no revision yet: the hub hasn't accepted its spec.", h))
	}
	lines := s.Paragraph(screen.Bold.Textf("%s, oldest revision first", h))
	for _, r := range h.Revisions {
		var current, good, clusters screen.Line
		if r.Current {
			current = screen.Bold.Text("current")
		}
		if r.LastGood {
			good = screen.Good.Text("last good")
		}
		if len(r.Clusters) > 0 {
			clusters = screen.Plain.Text("on " + text.List(r.Clusters))
		}
		head := screen.Join("  ", screen.Bold.Text(r.ID), screen.Faint.Text(age(r.Created, now)+" old"), screen.Join(", ", current, good, clusters))
		lines = slices.Concat(lines, s.Paragraph(head), s.Tree(append(changeNodes(s, r.Changes), recordNodes(r.Rollouts)...)))
	}
	return lines
}

// recordNodes gives times in UTC, as the API server's audit log does.
func recordNodes(rollouts engine.RolloutRecords) (nodes []screen.Node) {
	add := func(at metav1.Time, what screen.Line) {
		nodes = append(nodes, screen.Node{Label: screen.Join("  ", screen.Faint.Text(at.UTC().Format(time.RFC3339)), what)})
	}
	for i, r := range rollouts {
		what := "Became current"
		if i > 0 {
			what += " again"
		}
		add(r.Started, screen.Join(": ", screen.Plain.Text(what), screen.Plain.Text(r.ChangeCause)))
		for _, approval := range r.Approvals {
			add(approval.Time, screen.Plain.Textf("Stage %s approved", approval.Stage))
		}
	}
	return nodes
}

func changeNodes(s screen.Screen, changes []string) []screen.Node {
	nodes := lists.Map(changes, func(change string) screen.Node { return screen.Node{Label: screen.Plain.Text(change)} })
	if !s.Wide && len(nodes) > maxChanges+1 {
		nodes = append(nodes[:maxChanges], screen.Node{Label: screen.Faint.Textf("%d more come with -o wide", len(changes)-maxChanges)})
	}
	return nodes
}
