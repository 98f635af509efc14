package view

import (
	"maps"
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

const (
	// maxNotes is how many explanations follow a table, without -o wide.
	maxNotes = 8
	// maxMatrix is the most clusters that get a column each.
	maxMatrix = 16
)

// marks tell a cell's state without colour.
var marks = []struct {
	state v1alpha1.ShareState
	mark  string
}{
	{v1alpha1.ShareFailing, "!"}, {v1alpha1.ShareSilent, "?"}, {v1alpha1.ShareProgressing, "~"}, {v1alpha1.ShareRemoving, "x"},
}

// Check implements Checked.
func (o *Overview) Check() error {
	return o.Warnings.check("workload", len(o.Workloads), collect(o.unready(), o.label))
}

func (o *Overview) unready() []Workload {
	unready := slices.DeleteFunc(slices.Clone(o.Workloads), func(w Workload) bool { return w.Ready })
	// A ResourceBundleState only repeats the trouble of the workloads that it watches.
	rank := func(w Workload) int {
		if w.runs() {
			return 2 * severity(w.State)
		}
		return 2*severity(w.State) + 1
	}
	slices.SortStableFunc(unready, func(a, b Workload) int { return rank(a) - rank(b) })
	return unready
}

func (o *Overview) label(w Workload) string {
	if o.scope.All {
		return qualified(w.WorkloadReference)
	}
	return w.Argument()
}

// Lines implements Report.
func (o *Overview) Lines(s screen.Screen, now time.Time) []screen.Line {
	if len(o.Workloads) == 0 {
		return screen.Sections(s.Paragraph(o.emptiness()), o.Warnings.lines(s))
	}
	total := screen.Join(": ", screen.Plain.Text(counted(len(o.Workloads), "workload")), tally(o.Workloads, func(w Workload) string { return w.State }))
	return screen.Sections(o.table(s, now), o.notes(s), slices.Concat(s.Paragraph(total), o.next(s)), o.Warnings.lines(s))
}

func (o *Overview) emptiness() screen.Line {
	what, hint := "workloads", "Choose another with -n, or all with -A."
	if len(o.scope.Kinds) == 1 {
		what = o.scope.Kinds[0].Plural
	}
	switch {
	case o.scope.Labels != "":
		what, hint = what+" match "+o.scope.Labels, ""
	case o.scope.All:
		hint = `Create one with "kubectl apply"; "kubectl explain runner.spec" describes the simplest kind.`
	}
	return screen.Plain.Textf("No %s %s. %s", what, o.scope.where(), hint)
}

// table gives each cluster a column while they fit, and otherwise counts them by state.
func (o *Overview) table(s screen.Screen, now time.Time) []screen.Line {
	type column = screen.Column[Workload]
	columns := []column{
		{Title: "WORKLOAD", Cell: func(w Workload) screen.Line { return screen.Plain.Text(o.label(w)) }},
		{Title: "READY", Cell: Workload.readiness},
		{Title: "STATUS", Cell: func(w Workload) screen.Line { return stateText(w.State) }},
		{Title: "UP-TO-DATE", Need: screen.IfWide, Cell: func(w Workload) screen.Line {
			if w.unseen || !w.runs() {
				return nil
			}
			return screen.Plain.Textf("%d", w.UpdatedReplicas)
		}},
		{Title: "REVISION", Need: screen.IfWide, Cell: func(w Workload) screen.Line { return screen.Plain.Text(w.Revision) }},
		{Title: "ROLLOUT", Need: screen.IfWide, Cell: func(w Workload) screen.Line {
			if w.Rollout == nil {
				return nil
			}
			return stateText(string(w.Rollout.Phase))
		}},
		{Title: "PLACEMENT", Need: screen.IfWide, Cell: func(w Workload) screen.Line { return stateText(w.Placement.Reason) }},
		{Title: "AGE", Need: screen.IfWide, Cell: func(w Workload) screen.Line { return screen.Plain.Text(age(w.Created, now)) }},
	}

	clusters, states := map[string]bool{}, map[v1alpha1.ShareState]bool{}
	for _, w := range o.Workloads {
		for _, share := range w.Clusters {
			clusters[share.Name], states[share.State] = true, true
		}
	}
	if len(clusters) <= maxMatrix {
		matrix := slices.Clone(columns)
		for _, name := range slices.Sorted(maps.Keys(clusters)) {
			matrix = append(matrix, column{Title: name, Cell: func(w Workload) screen.Line { return cell(w.on(name)) }})
		}
		if s.Wide || screen.Fits(s, matrix, o.Workloads) {
			return slices.Concat(screen.Table(s, matrix, o.Workloads), legend(s, states))
		}
		// Trouble widens the table, just when the clusters matter more than the bar.
		matrix[1].Cell = Workload.fraction
		if screen.Fits(s, matrix, o.Workloads) {
			return slices.Concat(screen.Table(s, matrix, o.Workloads), legend(s, states))
		}
	}
	columns = append(columns, column{Title: "CLUSTERS", Need: screen.IfRoom, Cell: func(w Workload) screen.Line {
		if s.Wide || len(w.Clusters) == 0 {
			return tally(w.Clusters, Share.state)
		}
		ready := slices.DeleteFunc(slices.Clone(w.Clusters), func(s Share) bool { return s.State != v1alpha1.ShareReady })
		return screen.Plain.Textf("%d/%d ready", len(ready), len(w.Clusters))
	}})
	return screen.Table(s, columns, o.Workloads)
}

func cell(share *Share) screen.Line {
	if share == nil {
		return nil
	}
	var mark string
	for _, m := range marks {
		// A silent share's mark stands in for its count.
		if m.state == share.State && m.state != v1alpha1.ShareSilent {
			mark = " " + m.mark
		}
	}
	return styleOf(share.state()).Text(share.fraction().String() + mark)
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

// notes says why each workload isn't ready, and then why replicas aren't where they would normally
// be, once for those with the same cause.
func (o *Overview) notes(s screen.Screen) []screen.Line {
	all := collect(groups(o.unready(), func(w Workload) string { return w.Message }), func(alike []Workload) screen.Line {
		message := alike[0].Message
		if len(alike) == 1 {
			message = alike[0].withTarget(message)
		}
		return note(alike[0].State, text.List(collect(alike, o.label)), message)
	})
	displaced := slices.DeleteFunc(slices.Clone(o.Workloads), func(w Workload) bool {
		return slices.Contains([]string{"", v1alpha1.ReasonPlaced, w.State}, w.Placement.Reason) || w.State == StatePending
	})
	for _, alike := range groups(displaced, func(w Workload) string { return w.Placement.Message }) {
		p := alike[0].Placement
		all = append(all, note(p.Reason, text.List(collect(alike, o.label)), p.Reason+". "+p.Message))
	}
	return notes(s, all)
}

func note(state, subject, message string) screen.Line {
	return screen.Join(" ", styleOf(state).Text(subject+":"), screen.Plain.Text(message))
}

func notes(s screen.Screen, all []screen.Line) []screen.Line {
	if !s.Wide && len(all) > maxNotes+1 {
		all = append(all[:maxNotes], screen.Faint.Textf("%d more notes come with -o wide.", len(all)-maxNotes))
	}
	return slices.Concat(collect(all, s.Paragraph)...)
}

// next is never wrapped, so that it can be pasted.
func (o *Overview) next(s screen.Screen) []screen.Line {
	unready := o.unready()
	if len(unready) == 0 {
		return nil
	}
	hint := screen.Faint.Textf("For details: kubectl flotilla status %s -n %s", unready[0].Argument(), unready[0].Namespace)
	if hint.Width() > s.Width {
		return s.Paragraph(screen.Faint.Text("For details: kubectl flotilla status KIND/NAME -n NAMESPACE"))
	}
	return []screen.Line{hint}
}
