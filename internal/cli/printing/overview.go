package printing

import (
	"maps"
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// maxClusterColumns is the most clusters that get a column each.
const maxClusterColumns = 16

// marks show a cell's state without relying on colour.
var marks = []struct {
	state v1alpha1.ShareState
	mark  string
}{
	{v1alpha1.ShareFailing, "!"}, {v1alpha1.ShareSilent, "?"}, {v1alpha1.ShareProgressing, "~"}, {v1alpha1.ShareRemoving, "x"},
}

// Overview lays out a table of workloads, followed by the reasons why some aren't ready.
func Overview(o *view.Overview, s screen.Screen, now time.Time) []screen.Line {
	if len(o.Workloads) == 0 {
		return screen.Sections(s.Paragraph(noWorkloads(o)), quotaTable(o.Quotas, o.Scope.All, s), warningLines(o.Warnings, s))
	}
	total := screen.Join(": ", screen.Plain.Text(text.Count(len(o.Workloads), "workload")), countByState(o.Workloads, func(w view.Workload) string { return w.State }))
	return screen.Sections(workloadTable(o, s, now), workloadNotes(o, s), quotaTable(o.Quotas, o.Scope.All, s),
		slices.Concat(s.Paragraph(total), detailsHint(o, s)), warningLines(o.Warnings, s))
}

func noWorkloads(o *view.Overview) screen.Line {
	what, hint := "workloads", "Choose another with -n, or all with -A."
	if len(o.Scope.Kinds) == 1 {
		what = o.Scope.Kinds[0].Plural
	}
	switch {
	case o.Scope.Labels != "":
		what, hint = what+" match "+o.Scope.Labels, ""
	case o.Scope.All:
		hint = `Create one with "kubectl apply"; "kubectl explain runner.spec" describes the simplest kind.`
	}
	return screen.Plain.Textf("No %s %s. %s", what, o.Scope.Namespaces(), hint)
}

// workloadTable gives each cluster a column if they all fit, and otherwise counts the clusters by state.
func workloadTable(o *view.Overview, s screen.Screen, now time.Time) []screen.Line {
	type column = screen.Column[view.Workload]
	columns := []column{
		{Title: "WORKLOAD", Cell: func(w view.Workload) screen.Line { return screen.Plain.Text(o.Label(w)) }},
		{Title: "READY", Cell: workloadBar},
		{Title: "STATUS", Cell: func(w view.Workload) screen.Line { return stateText(w.State) }},
		{Title: "UP-TO-DATE", Show: screen.IfWide, Cell: func(w view.Workload) screen.Line {
			if w.NoStatus || !w.RunsPods() {
				return nil
			}
			return screen.Plain.Textf("%d", w.UpdatedReplicas)
		}},
		{Title: "REVISION", Show: screen.IfWide, Cell: func(w view.Workload) screen.Line { return screen.Plain.Text(w.Revision) }},
		{Title: "ROLLOUT", Show: screen.IfWide, Cell: func(w view.Workload) screen.Line {
			if w.Rollout == nil {
				return nil
			}
			return stateText(string(w.Rollout.Phase))
		}},
		{Title: "PLACEMENT", Show: screen.IfWide, Cell: func(w view.Workload) screen.Line { return stateText(w.Placement.Reason) }},
		{Title: "AGE", Show: screen.IfWide, Cell: func(w view.Workload) screen.Line { return screen.Plain.Text(age(w.Created, now)) }},
	}

	clusters, states := map[string]bool{}, map[v1alpha1.ShareState]bool{}
	for _, w := range o.Workloads {
		for _, share := range w.Clusters {
			clusters[share.Name], states[share.State] = true, true
		}
	}
	if len(clusters) <= maxClusterColumns {
		perCluster := slices.Clone(columns)
		for _, name := range slices.Sorted(maps.Keys(clusters)) {
			perCluster = append(perCluster, column{Title: name, Cell: func(w view.Workload) screen.Line { return shareCell(w.ShareOn(name)) }})
		}
		if s.Wide || screen.Fits(s, perCluster, o.Workloads) {
			return slices.Concat(screen.Table(s, perCluster, o.Workloads), legend(s, states))
		}
		// Long state names widen the table. Drop the bar first, because the clusters matter more.
		perCluster[1].Cell = workloadFraction
		if screen.Fits(s, perCluster, o.Workloads) {
			return slices.Concat(screen.Table(s, perCluster, o.Workloads), legend(s, states))
		}
	}
	columns = append(columns, column{Title: "CLUSTERS", Show: screen.IfFits, Cell: func(w view.Workload) screen.Line {
		if s.Wide || len(w.Clusters) == 0 {
			return countByState(w.Clusters, func(s view.Share) string { return string(s.State) })
		}
		ready := slices.DeleteFunc(slices.Clone(w.Clusters), func(s view.Share) bool { return s.State != v1alpha1.ShareReady })
		return screen.Plain.Textf("%d/%d ready", len(ready), len(w.Clusters))
	}})
	return screen.Table(s, columns, o.Workloads)
}

func workloadBar(w view.Workload) screen.Line {
	if w.NoStatus {
		return nil
	}
	return readinessBar(int64(w.ReadyReplicas), int64(w.DesiredReplicas), styleOf(w.State))
}

func workloadFraction(w view.Workload) screen.Line {
	if w.NoStatus {
		return nil
	}
	return screen.Plain.Textf("%d/%d", w.ReadyReplicas, w.DesiredReplicas)
}

func shareCell(share *view.Share) screen.Line {
	if share == nil {
		return nil
	}
	var mark string
	for _, m := range marks {
		// A Silent share already has its mark, in place of the ready count.
		if m.state == share.State && m.state != v1alpha1.ShareSilent {
			mark = " " + m.mark
		}
	}
	return styleOf(string(share.State)).Text(shareFraction(*share).String() + mark)
}

func legend(s screen.Screen, shown map[v1alpha1.ShareState]bool) []screen.Line {
	var entries []screen.Line
	for _, m := range marks {
		if shown[m.state] {
			entries = append(entries, screen.Faint.Textf("%s %s", m.mark, m.state))
		}
	}
	if len(entries) == 0 {
		return nil
	}
	return s.Paragraph(screen.Join(" ", screen.Faint.Text("Per cluster, ready/assigned:"), screen.Join("  ", entries...)))
}

func workloadNotes(o *view.Overview, s screen.Screen) []screen.Line {
	return notes(s, lists.Map(o.Notes(), func(n view.Note) screen.Line {
		return note(n.State, text.List(lists.Map(n.Workloads, o.Label)), n.Message)
	}))
}

// detailsHint suggests the command for the most urgent workload. The command is never wrapped, so that it can be pasted.
func detailsHint(o *view.Overview, s screen.Screen) []screen.Line {
	unready := o.Unready()
	if len(unready) == 0 {
		return nil
	}
	hint := screen.Faint.Textf("For details: kubectl flotilla status %s -n %s", unready[0].Argument(), unready[0].Namespace)
	if hint.Width() > s.Width {
		return s.Paragraph(screen.Faint.Text("For details: kubectl flotilla status KIND/NAME -n NAMESPACE"))
	}
	return []screen.Line{hint}
}
