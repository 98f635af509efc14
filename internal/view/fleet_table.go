package view

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// Lines implements Report.
func (f *Fleet) Lines(s screen.Screen, now time.Time) []screen.Line {
	if len(f.Clusters) == 0 {
		return screen.Sections(s.Paragraph(screen.Plain.Text(f.emptiness())), f.Warnings.lines(s))
	}
	total := screen.Join(": ", screen.Plain.Text(counted(len(f.Clusters), "cluster")), tally(f.Clusters, func(c Cluster) string { return c.State }))
	footer := s.Paragraph(total)
	switch {
	case f.Limited:
		footer = append(footer, s.Paragraph(screen.Faint.Text("These are the clusters that your workloads use. "+viewAdvice))...)
	case f.Namespace != "":
		footer = append(footer, s.Paragraph(screen.Faint.Textf("REPLICAS is ready/assigned in namespace %s; -A counts all.", f.Namespace))...)
	}
	if f.measured() {
		footer = append(footer, s.Paragraph(screen.Faint.Text("The bars show how much of its nodes a cluster's pods have requested."))...)
	}
	return screen.Sections(screen.Table(s, f.columns(s, now), f.Clusters), notes(s, f.notes()), footer, f.Warnings.lines(s))
}

const viewAdvice = "The ClusterRole flotilla-view-clusters shows the whole fleet."

func (f *Fleet) emptiness() string {
	switch {
	case f.Limited:
		return "None of your workloads has a cluster, and you may not list the others. " + viewAdvice
	case f.labels != "":
		return "No clusters match " + f.labels + "."
	default:
		return "No clusters yet. Add one: kubectl flotilla join NAME --spoke-context CONTEXT"
	}
}

func (f *Fleet) columns(s screen.Screen, now time.Time) []screen.Column[Cluster] {
	type column = screen.Column[Cluster]
	words := func(title string, need screen.Need, of func(Cluster) string) column {
		return column{Title: title, Need: need, Cell: func(c Cluster) screen.Line { return screen.Plain.Text(of(c)) }}
	}
	columns := []column{
		words("NAME", screen.Always, Cluster.name),
		{Title: "STATUS", Cell: Cluster.status},
	}
	if slices.ContainsFunc(f.Clusters, func(c Cluster) bool { return !c.LastSeen.IsZero() }) {
		columns = append(columns, words("LAST SEEN", screen.IfRoom, func(c Cluster) string {
			if c.LastSeen.IsZero() {
				return ""
			}
			return age(c.LastSeen, now) + " ago"
		}))
	}
	if !f.uncounted {
		columns = append(columns, column{Title: "REPLICAS", Need: screen.IfRoom, Cell: Cluster.readiness},
			words("WORKLOADS", screen.IfWide, func(c Cluster) string { return strconv.Itoa(c.Workloads) }))
	}
	if f.Limited {
		return columns
	}
	basic, extended := f.gauges()
	gauges := func(all []gauge) []column { return collect(all, func(g gauge) column { return g.column(s.Wide) }) }
	if !f.measured() {
		basic = nil
	}
	return slices.Concat(columns, gauges(basic), []column{
		words("MODE", screen.IfRoom, func(c Cluster) string { return c.Mode }),
		words("VERSION", screen.IfRoom, func(c Cluster) string { return c.Version }),
	}, gauges(extended), []column{
		words("NODES", screen.IfRoom, func(c Cluster) string {
			if c.Version == "" {
				return ""
			}
			return strconv.Itoa(int(c.Nodes))
		}),
		words("AGENT", screen.IfWide, func(c Cluster) string { return c.AgentVersion }),
		words("PROTOCOL", screen.IfWide, func(c Cluster) string {
			if c.AgentVersion == "" {
				return ""
			}
			return strconv.Itoa(int(max(1, c.Protocol)))
		}),
		words("FEATURES", screen.IfWide, func(c Cluster) string { return strings.Join(featureNames(c.Features), ",") }),
		words("AGE", screen.IfWide, func(c Cluster) string { return age(c.Created, now) }),
		words("LABELS", screen.IfRoom, func(c Cluster) string {
			shown := maps.Clone(c.Labels)
			delete(shown, v1alpha1.LabelCluster)
			return labels.Set(shown).String()
		}),
		words("TAINTS", screen.IfWide, func(c Cluster) string { return strings.Join(collect(c.Taints, taintText), ",") }),
	})
}

func (f *Fleet) measured() bool {
	return slices.ContainsFunc(f.Clusters, func(c Cluster) bool { return c.Allocatable.MilliCPU > 0 })
}

// status adds the strongest taint to the health, as kubectl does for a node.
func (c Cluster) status() screen.Line {
	var mark string
	switch {
	case c.hasTaint(v1alpha1.TaintDrain):
		mark = "Drained"
	case c.hasTaint(v1alpha1.TaintCordon):
		mark = "Cordoned"
	case len(c.Taints) > 0:
		mark = "Tainted"
	}
	return screen.Join(",", stateText(c.State), screen.Busy.Text(mark))
}

func (c Cluster) hasTaint(key string) bool {
	return slices.ContainsFunc(c.Taints, func(t clusterv1.Taint) bool { return t.Key == key })
}

func featureNames(features []v1alpha1.Feature) []string {
	return collect(features, func(f v1alpha1.Feature) string { return string(f) })
}

func taintText(t clusterv1.Taint) string {
	return plain("=", t.Key, t.Value).String() + ":" + string(t.Effect)
}

// taintNote says what a cluster's taints do, or nothing if it has none.
func (c Cluster) taintNote() string {
	effects := map[clusterv1.TaintEffect]string{
		clusterv1.TaintEffectNoSelect: "stay off", clusterv1.TaintEffectNoSelectIfNew: "add no replicas", clusterv1.TaintEffectPreferNoSelect: "use it last",
	}
	return strings.Join(collect(c.Taints, func(t clusterv1.Taint) string {
		switch t.Key {
		case v1alpha1.TaintDrain:
			return `Drained: replicas move off, until "kubectl flotilla uncordon".`
		case v1alpha1.TaintCordon:
			return `Cordoned: it gets no more replicas, until "kubectl flotilla uncordon".`
		default:
			return fmt.Sprintf("Workloads %s unless they tolerate %s.", effects[t.Effect], taintText(t))
		}
	}), " ")
}

func (c Cluster) readiness() screen.Line {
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

func (f *Fleet) notes() []screen.Line {
	// Messages that differ only in the cluster's name are one piece of news.
	gist := func(c Cluster) string { return strings.ReplaceAll(c.Message, " "+c.Name+" ", " NAME ") }
	all := collect(groups(f.unready(), gist), func(alike []Cluster) screen.Line {
		message := alike[0].Message
		if len(alike) > 1 {
			message = gist(alike[0])
		}
		return note(alike[0].State, text.List(collect(alike, Cluster.name)), message)
	})
	for _, alike := range groups(f.Clusters, Cluster.taintNote) {
		if len(alike[0].Taints) > 0 {
			all = append(all, note(StatePending, text.List(collect(alike, Cluster.name)), alike[0].taintNote()))
		}
	}
	for _, c := range f.Clusters {
		if c.PendingRemovalCount > 0 {
			all = append(all, note(StatePending, c.Name, "When it returns, it removes "+listed(c.PendingRemovals, c.PendingRemovalCount)+"."))
		}
	}
	orphans := func(c Cluster) string { return listed(c.Orphans, c.OrphanCount) }
	for _, alike := range groups(f.Clusters, orphans) {
		if alike[0].OrphanCount > 0 {
			all = append(all, note(StatePending, text.List(collect(alike, Cluster.name)),
				"Still running, and no longer at the hub: "+orphans(alike[0])+`. See "kubectl flotilla orphans".`))
		}
	}
	return all
}

// listed names a few of count workloads, of which a status holds only the first.
func listed(workloads []v1alpha1.WorkloadReference, count int32) string {
	shown := collect(workloads[:min(len(workloads), 3)], v1alpha1.WorkloadReference.String)
	switch more := int(count) - len(shown); {
	case len(shown) == 0:
		return counted(more, "workload")
	case more > 0:
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), more)
	default:
		return strings.Join(shown, ", ")
	}
}
