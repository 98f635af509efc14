package printing

import (
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

// ClusterShares lays out a table of what runs on one cluster, followed by the problems there.
func ClusterShares(c *view.ClusterShares, s screen.Screen, _ time.Time) []screen.Line {
	var hint screen.Line
	if !c.Scope.All {
		hint = screen.Faint.Text("-A adds the other namespaces.")
	}
	if len(c.Workloads) == 0 {
		none := screen.Plain.Textf("Found nothing on %s %s.", c.Cluster, c.Scope.Namespaces())
		return screen.Sections(s.Paragraph(screen.Join(" ", none, hint)), warningLines(c.Warnings, s))
	}
	table := screen.Table(s, []screen.Column[view.WorkloadShare]{
		{Title: "WORKLOAD", Cell: func(w view.WorkloadShare) screen.Line { return screen.Plain.Text(c.Label(w)) }},
		{Title: "READY", Cell: func(w view.WorkloadShare) screen.Line {
			return screen.Join(" ", screen.Bar(int64(w.Share.ReadyReplicas), int64(w.Share.Replicas), styleOf(w.State)), shareFraction(w.Share))
		}},
		{Title: "STATUS", Cell: func(w view.WorkloadShare) screen.Line { return stateText(w.State) }},
		{Title: "REVISION", Show: screen.IfFits, Cell: func(w view.WorkloadShare) screen.Line {
			if w.Share.Revision != w.CurrentRevision && w.Share.Revision != "" {
				return screen.Busy.Text(w.Share.Revision + " (not current)")
			}
			return screen.Plain.Text(w.Share.Revision)
		}},
	}, c.Workloads)
	total := screen.Join(": ", screen.Plain.Textf("%s on %s %s", text.Count(len(c.Workloads), "workload"), c.Cluster, c.Scope.Namespaces()),
		countByState(c.Workloads, func(w view.WorkloadShare) string { return w.State }))
	return screen.Sections(table, notes(s, shareNotes(c)), s.Paragraph(screen.Join(". ", total, hint)), warningLines(c.Warnings, s))
}

func shareNotes(c *view.ClusterShares) (all []screen.Line) {
	if slices.ContainsFunc(c.Workloads, func(w view.WorkloadShare) bool { return w.Share.State == v1alpha1.ShareSilent }) {
		all = append(all, note(v1alpha1.ReasonSilent, c.Cluster, "It is silent. Its pods may be running, and don't count as ready."))
	}
	for _, w := range c.Workloads {
		for _, p := range w.Share.Problems {
			all = append(all, note(w.State, c.Label(w), joinPlain(": ", p.Reason, p.Message).String()))
		}
		if n := w.Share.LeavingReplicas; n > 0 {
			all = append(all, note(v1alpha1.ReasonMoving, c.Label(w), text.Count(n, "replica")+" to move off."))
		}
		if n := w.Share.StoppingReplicas; n > 0 {
			all = append(all, note(v1alpha1.ReasonRemoving, c.Label(w), text.Count(n, "pod")+" stopping."))
		}
	}
	return all
}
