package printing

import (
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// maxChanges is how many of a revision's changes are listed, without -o wide.
const maxChanges = 5

// History lays out each revision with its changes.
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
		lines = slices.Concat(lines, s.Paragraph(head), s.Tree(changeNodes(s, r.Changes)))
	}
	return lines
}

func changeNodes(s screen.Screen, changes []string) []screen.Node {
	nodes := lists.Map(changes, func(change string) screen.Node { return screen.Node{Label: screen.Plain.Text(change)} })
	if !s.Wide && len(nodes) > maxChanges+1 {
		nodes = append(nodes[:maxChanges], screen.Node{Label: screen.Faint.Textf("%d more come with -o wide", len(changes)-maxChanges)})
	}
	return nodes
}
