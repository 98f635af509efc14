package printing

import (
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// Rebalance lays out one paragraph for each workload.
func Rebalance(r *view.Rebalance, s screen.Screen, _ time.Time) []screen.Line {
	return screen.Sections(slices.Concat(lists.Map(lists.Map(r.Workloads, rebalancedLine), s.Paragraph)...), warningLines(r.Warnings, s))
}

// RebalanceLog is the Log of a rebalance.
func RebalanceLog(r *view.Rebalance) []string {
	return append(lists.Map(r.Workloads, func(w view.RebalancedWorkload) string { return rebalancedLine(w).String() }), r.Warnings...)
}

func rebalancedLine(w view.RebalancedWorkload) screen.Line {
	moves := joinPlain(", ", lists.Map(w.Moves, view.Move.String)...).String()
	if moves != "" {
		moves += "."
	} else if w.State == view.StateBalanced {
		moves = "No replica had to move."
	}
	return screen.Join(" ", screen.Bold.Text(view.QualifiedName(w.WorkloadReference)+":"), styleOf(w.State).Text(w.State+"."), joinPlain(" ", moves, w.Message))
}
