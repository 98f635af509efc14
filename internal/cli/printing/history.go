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

// History lays out each revision with its changes, and when it was rolled out, approved and rolled back.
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
	type entry struct {
		at   metav1.Time
		what screen.Line
	}
	for i, r := range rollouts {
		what := "Became current"
		if i > 0 {
			what += " again"
		}
		entries := []entry{{r.Started, joinPlain(": ", what, r.ChangeCause)}}
		for _, approval := range r.Approvals {
			entries = append(entries, entry{approval.Time, screen.Plain.Textf("Stage %s approved", approval.Stage)})
		}
		for _, back := range r.Rollbacks {
			rolledBack := joinPlain(" after failing on ", "Rolled back to "+back.ToRevision, back.Cluster)
			entries = append(entries, entry{back.Time, screen.Join(": ", rolledBack, screen.Plain.Text(back.Reason))})
			if back.Retried != nil {
				entries = append(entries, entry{*back.Retried, screen.Plain.Text("Tried again")})
			}
		}
		slices.SortStableFunc(entries[1:], func(a, b entry) int { return a.at.Compare(b.at.Time) })
		for _, e := range entries {
			nodes = append(nodes, screen.Node{Label: screen.Join("  ", screen.Faint.Text(e.at.UTC().Format(time.RFC3339)), e.what)})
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
