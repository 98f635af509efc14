package printing

import (
	"slices"
	"strings"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/convert"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// maxPlanRows is how many clusters of one workload get a row, without -o wide.
const maxPlanRows = 12

// Plan lays out each workload's shares before and after, followed by a summary.
func Plan(p *view.Plan, s screen.Screen, _ time.Time) []screen.Line {
	var sections [][]screen.Line
	for i := range p.Workloads {
		sections = append(sections, plannedWorkloadLines(&p.Workloads[i], s))
	}
	footer := s.Paragraph(planSummary(p))
	if len(p.Ignored) > 0 {
		footer = append(footer, s.Paragraph(screen.Faint.Textf("No plan depends on %s.", text.List(p.Ignored)))...)
		if len(p.Workloads) == 0 {
			footer = append(footer, s.Paragraph(screen.Plain.Text("To send plain manifests to the fleet: "+convert.WrapCommand))...)
		}
	}
	return screen.Sections(append(sections, footer, warningLines(p.Warnings, s))...)
}

func planSummary(p *view.Plan) screen.Line {
	changing, short := p.Totals()
	parts := []screen.Line{screen.Plain.Textf("%d of %s would change", changing, text.Count(len(p.Workloads)+p.Unaffected, "workload"))}
	if len(p.Workloads)+p.Unaffected == 0 {
		parts[0] = screen.Plain.Text("There is no workload to plan")
	}
	if short > 0 {
		parts = append(parts, screen.Bad.Textf("%s would have no cluster", text.Count(short, "replica")))
	}
	var premise screen.Line
	if len(p.Without) > 0 {
		premise = screen.Bold.Textf("Without %s, after failover:", text.List(p.Without))
	}
	return screen.Join(" ", premise, screen.Join(". ", append(parts, screen.Plain.Text("Nothing was written."))...))
}

func plannedWorkloadLines(p *view.PlannedWorkload, s screen.Screen) []screen.Line {
	head := s.Paragraph(screen.Join("  ", screen.Bold.Text(p.String()), planHeadline(p)))
	if p.Frozen() {
		return append(head, s.Paragraph(note(v1alpha1.ReasonFailing, "The hub would start and stop no pod", p.Stalled))...)
	}
	if p.Stalled != "" {
		head = append(head, s.Paragraph(note(v1alpha1.ReasonFailing, "The hub would keep the last valid revision", p.Stalled))...)
	}
	if !s.Wide && !needsDetail(p) {
		return head
	}
	var lines []screen.Line
	say := func(style screen.Style, format string, args ...any) {
		lines = append(lines, s.Paragraph(style.Textf(format, args...))...)
	}
	// A lost cluster needs no explanation for having no share.
	none := slices.DeleteFunc(slices.Clone(p.Clusters), func(c view.PlannedShare) bool { return c.After > 0 || c.Lost })
	for _, group := range lists.GroupBy(none, func(c view.PlannedShare) string { return c.Reason }) {
		say(screen.Plain, "None on %s: %s.", clusterList(s, group), group[0].Reason)
	}
	switch short := p.Shortfall(); {
	case p.NoClusterForRevision, p.RevisionAwaitsQuota:
		say(screen.Bad, "%s", p.Rollout.Message)
	case short > 0 && p.Unplaced > 0:
		say(screen.Bad, "%s", p.Placement.Message)
	case short > 0:
		say(screen.Bad, "%s wouldn't be replaced. %s", text.Count(short, "replica"), placementReason(p.Placement))
	case p.Placement.Reason == v1alpha1.ReasonPinned:
		say(screen.Busy, "%s", p.Placement.Message)
	case p.Placement.Reason == v1alpha1.ReasonMoving:
		say(screen.Faint, "A replica that moves stops once its replacement is ready.")
	}
	if leaving := slices.DeleteFunc(slices.Clone(p.Clusters), func(c view.PlannedShare) bool { return !c.LeavesClaims }); len(leaving) > 0 {
		say(screen.Busy, "%s", view.LeavesClaims(clusterList(s, leaving)))
	}
	for _, group := range lists.GroupBy(p.Clusters, func(c view.PlannedShare) string { return c.NotUpdatedFor }) {
		if why := group[0].NotUpdatedFor; why != "" && !p.NoClusterForRevision {
			say(screen.Busy, "The pods on %s aren't updated: %s.", clusterList(s, group), why)
		}
	}
	for _, group := range lists.GroupBy(p.Clusters, func(c view.PlannedShare) string { return strings.Join(c.OtherRestarts, " ") }) {
		if others := group[0].OtherRestarts; len(others) > 0 {
			say(screen.Busy, "The pods of %s start afresh on %s.", text.List(others), clusterList(s, group))
		}
	}
	if len(p.OnSpoke) > 0 && p.Revision != p.PreviousRevision {
		say(screen.Busy, "Each cluster must have its own %s. Only what is labelled %s=true at the hub is propagated.", strings.Join(p.OnSpoke, ", "), v1alpha1.LabelPropagate)
	}
	return slices.Concat(head, shareTable(p, s), lines, revisionLines(p, s))
}

// needsDetail reports whether the workload would change, or is kept from changing.
func needsDetail(p *view.PlannedWorkload) bool {
	return p.New || p.Affected() || p.Shortfall() != 0 || p.NoClusterForRevision || p.RevisionAwaitsQuota || p.Placement.Reason == v1alpha1.ReasonPinned
}

// placementReason drops the replica count with which the message of a Placed workload starts.
func placementReason(p view.Placement) string {
	if _, rest, found := strings.Cut(p.Message, ". "); found && p.Placed {
		return rest
	}
	return p.Message
}

func clusterList(s screen.Screen, shares []view.PlannedShare) string {
	names := lists.Map(shares, func(c view.PlannedShare) string { return c.Cluster })
	if s.Wide {
		return strings.Join(names, ", ")
	}
	return text.List(names)
}

func planHeadline(p *view.PlannedWorkload) screen.Line {
	before, after := p.Totals()
	count := text.Count(after, "replica")
	switch {
	case p.Frozen():
		return nil
	case p.New:
		return screen.Good.Text("new, " + text.Count(p.Desired, "replica"))
	case before != after:
		return screen.Busy.Textf("%d → %s", before, count)
	case p.Affected():
		return screen.Busy.Text(count)
	case p.Edited:
		return screen.Plain.Text("edited; no pod starts, stops or restarts")
	default:
		return screen.Plain.Text("no change")
	}
}

func shareTable(p *view.PlannedWorkload, s screen.Screen) []screen.Line {
	rows := slices.DeleteFunc(slices.Clone(p.Clusters), func(c view.PlannedShare) bool { return c.Before == 0 && c.After == 0 })
	if len(rows) == 0 {
		return nil
	}
	var more []screen.Line
	if !s.Wide && len(rows) > maxPlanRows+1 {
		size := func(c view.PlannedShare) int { return int(max(c.After-c.Before, c.Before-c.After)) }
		slices.SortStableFunc(rows, func(a, b view.PlannedShare) int { return size(b) - size(a) })
		more = s.Paragraph(screen.Faint.Textf("%d more clusters, which change no more than these, come with -o wide.", len(rows)-maxPlanRows))
		rows = rows[:maxPlanRows]
	}
	type column = screen.Column[view.PlannedShare]
	unit := "PODS"
	if p.Undivided {
		unit = "COPIES"
	}
	columns := []column{
		{Title: "CLUSTER", Cell: func(c view.PlannedShare) screen.Line { return screen.Plain.Text(c.Cluster) }},
		{Title: "NOW", Cell: func(c view.PlannedShare) screen.Line { return screen.Plain.Textf("%d", c.Before) }},
		{Title: "AFTER", Cell: func(c view.PlannedShare) screen.Line { return screen.Plain.Textf("%d", c.After) }},
		{Title: unit, Cell: podChanges},
	}
	if p.Rollout.LastGoodRevision != p.Revision && slices.ContainsFunc(rows, func(c view.PlannedShare) bool { return c.Stage != "" && c.RestartsAny() }) {
		columns = append(columns, column{Title: "STAGE", Show: screen.IfFits, Cell: func(c view.PlannedShare) screen.Line { return screen.Plain.Text(c.Stage) }})
	}
	columns = append(columns, column{Title: "WHY NO MORE", Show: screen.IfWide, Cell: func(c view.PlannedShare) screen.Line { return screen.Plain.Text(c.Reason) }})
	return append(screen.Table(s, columns, rows), more...)
}

func podChanges(c view.PlannedShare) screen.Line {
	var count, restart screen.Line
	switch {
	case c.Lost:
		count = screen.Bad.Textf("%d lost", c.Before)
	case c.After > c.Before:
		count = screen.Good.Textf("%d to start", c.After-c.Before)
	case c.After < c.Before:
		count = screen.Busy.Textf("%d to stop", c.Before-c.After)
	}
	if c.Restarts {
		restart = screen.Busy.Textf("%d to restart", min(c.Before, c.After))
	}
	return screen.Join(", ", count, restart)
}

func revisionLines(p *view.PlannedWorkload, s screen.Screen) []screen.Line {
	if p.PreviousRevision == "" || p.PreviousRevision == p.Revision {
		return nil
	}
	var pace string
	switch r := p.Rollout; {
	case p.NoClusterForRevision:
		pace = "which would halt"
	case p.RevisionAwaitsQuota:
		pace = "once the quota has room"
	case !slices.ContainsFunc(p.Clusters, view.PlannedShare.RestartsAny) && p.Placement.Reason == v1alpha1.ReasonMoving:
		pace = "which only the new replicas run"
	case !slices.ContainsFunc(p.Clusters, view.PlannedShare.RestartsAny):
		pace = "which restarts no pod"
	case r.Phase == v1alpha1.RolloutPaused:
		pace = "held while the rollout is paused"
	case r.LastGoodRevision == p.Revision:
		pace = "the last good one, on all clusters at once"
	case len(r.Stages) > 1:
		pace = "in stages " + strings.Join(lists.Map(r.Stages, func(s v1alpha1.StageStatus) string { return s.Name }), ", ")
	case len(r.Stages) == 1 && r.Stages[0].Updating < r.Stages[0].Clusters:
		pace = "starting on " + text.Count(r.Stages[0].Updating, "cluster")
	}
	return append(s.Paragraph(joinPlain(", ", "Revision "+p.PreviousRevision+" → "+p.Revision, pace)), s.Tree(changeNodes(s, p.Changes))...)
}
