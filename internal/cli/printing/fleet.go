package printing

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

const viewAdvice = "The ClusterRole flotilla-view-clusters shows the whole fleet."

// Fleet lays out a table of clusters, followed by notes on their problems, taints and orphans.
func Fleet(f *view.Fleet, s screen.Screen, now time.Time) []screen.Line {
	if len(f.Clusters) == 0 {
		return screen.Sections(s.Paragraph(screen.Plain.Text(noClusters(f))), warningLines(f.Warnings, s))
	}
	total := screen.Join(": ", screen.Plain.Text(text.Count(len(f.Clusters), "cluster")), countByState(f.Clusters, func(c view.Cluster) string { return c.State }))
	footer := s.Paragraph(total)
	switch {
	case f.Limited:
		footer = append(footer, s.Paragraph(screen.Faint.Text("These are the clusters that your workloads use. "+viewAdvice))...)
	case f.Namespace != "":
		footer = append(footer, s.Paragraph(screen.Faint.Textf("REPLICAS is ready/assigned in namespace %s; -A counts all.", f.Namespace))...)
	}
	if f.ReportsCapacity() {
		footer = append(footer, s.Paragraph(screen.Faint.Text("The bars show how much of its nodes a cluster's pods have requested."))...)
	}
	return screen.Sections(screen.Table(s, clusterColumns(f, s, now), f.Clusters), notes(s, clusterNotes(f, now)), footer, warningLines(f.Warnings, s))
}

func noClusters(f *view.Fleet) string {
	switch {
	case f.Limited:
		return "None of your workloads has a cluster, and you may not list the others. " + viewAdvice
	case f.Selector != "":
		return "No clusters match " + f.Selector + "."
	default:
		return "No clusters yet. Add one: kubectl flotilla join NAME --spoke-context CONTEXT"
	}
}

func clusterColumns(f *view.Fleet, s screen.Screen, now time.Time) []screen.Column[view.Cluster] {
	type column = screen.Column[view.Cluster]
	textColumn := func(title string, show screen.Visibility, of func(view.Cluster) string) column {
		return column{Title: title, Show: show, Cell: func(c view.Cluster) screen.Line { return screen.Plain.Text(of(c)) }}
	}
	columns := []column{
		textColumn("NAME", screen.Always, clusterName),
		{Title: "STATUS", Cell: clusterStatus},
	}
	if slices.ContainsFunc(f.Clusters, func(c view.Cluster) bool { return !c.LastSeen.IsZero() }) {
		columns = append(columns, textColumn("LAST SEEN", screen.IfFits, func(c view.Cluster) string {
			if c.LastSeen.IsZero() {
				return ""
			}
			return age(c.LastSeen, now) + " ago"
		}))
	}
	if !f.WorkloadsHidden {
		columns = append(columns, column{Title: "REPLICAS", Show: screen.IfFits, Cell: clusterReplicas},
			textColumn("WORKLOADS", screen.IfWide, func(c view.Cluster) string { return strconv.Itoa(c.Workloads) }))
	}
	if f.Limited {
		return columns
	}
	basic, extended := resourceGauges(f)
	gauges := func(all []gauge) []column { return lists.Map(all, func(g gauge) column { return g.column(s.Wide) }) }
	if !f.ReportsCapacity() {
		basic = nil
	}
	return slices.Concat(columns, gauges(basic), []column{
		textColumn("MODE", screen.IfFits, func(c view.Cluster) string { return c.Mode }),
		textColumn("VERSION", screen.IfFits, func(c view.Cluster) string { return c.Version }),
	}, gauges(extended), []column{
		textColumn("NODES", screen.IfFits, func(c view.Cluster) string {
			if c.Version == "" {
				return ""
			}
			return strconv.Itoa(int(c.Nodes))
		}),
		textColumn("AGENT", screen.IfWide, func(c view.Cluster) string { return c.AgentVersion }),
		textColumn("PROTOCOL", screen.IfWide, func(c view.Cluster) string {
			if c.AgentVersion == "" {
				return ""
			}
			return strconv.Itoa(int(max(1, c.Protocol)))
		}),
		textColumn("FEATURES", screen.IfWide, func(c view.Cluster) string { return strings.Join(featureNames(c.Features), ",") }),
		textColumn("MAX OUTAGE", screen.IfWide, func(c view.Cluster) string { return maxOutage(c, now) }),
		textColumn("AGE", screen.IfWide, func(c view.Cluster) string { return age(c.Created, now) }),
		textColumn("LABELS", screen.IfFits, func(c view.Cluster) string {
			shown := maps.Clone(c.Labels)
			delete(shown, v1alpha1.LabelCluster)
			return labels.Set(shown).String()
		}),
		textColumn("TAINTS", screen.IfWide, func(c view.Cluster) string { return strings.Join(lists.Map(c.Taints, view.TaintText), ",") }),
	})
}

func clusterName(c view.Cluster) string { return c.Name }

// clusterStatus adds the strongest taint to the state, as kubectl does for a node.
func clusterStatus(c view.Cluster) screen.Line {
	return screen.Join(",", stateText(c.State), screen.Busy.Text(c.TaintState()))
}

func featureNames(features []v1alpha1.Feature) []string {
	return lists.Map(features, func(f v1alpha1.Feature) string { return string(f) })
}

func clusterReplicas(c view.Cluster) screen.Line {
	switch {
	case c.Workloads == 0:
		return nil
	case !c.Ready:
		return screen.Plain.Textf("?/%d", c.Replicas)
	case c.ReadyReplicas < c.Replicas:
		return screen.Busy.Textf("%d/%d", c.ReadyReplicas, c.Replicas)
	default:
		return screen.Good.Textf("%d/%d", c.ReadyReplicas, c.Replicas)
	}
}

func clusterNotes(f *view.Fleet, now time.Time) []screen.Line {
	return lists.Map(f.Notes(now), func(n view.Note) screen.Line {
		return note(n.State, text.List(lists.Map(n.Clusters, clusterName)), n.Message)
	})
}
