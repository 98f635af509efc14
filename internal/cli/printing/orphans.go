package printing

import (
	"time"

	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

// Orphans lays out a table of orphans.
func Orphans(o *view.Orphans, s screen.Screen, _ time.Time) []screen.Line {
	table := []screen.Line{screen.Plain.Text("No orphans.")}
	if len(o.Orphans) > 0 {
		table = screen.Table(s, []screen.Column[view.Orphan]{
			{Title: "WORKLOAD", Cell: func(o view.Orphan) screen.Line { return screen.Plain.Text(view.Argument(o.WorkloadReference)) }},
			{Title: "NAMESPACE", Cell: func(o view.Orphan) screen.Line { return screen.Plain.Text(o.Namespace) }},
			{Title: "CLUSTER", Cell: func(o view.Orphan) screen.Line { return screen.Plain.Text(o.Cluster) }},
		}, o.Orphans)
	}
	return screen.Sections(table, warningLines(o.Warnings, s))
}
