package printing

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// Drain lays out a table of the shares that remain, followed by the reason for each.
func Drain(d *view.Drain, s screen.Screen, now time.Time) []screen.Line {
	var table, orphans []screen.Line
	stopping := screen.IfWide
	if slices.ContainsFunc(d.Shares, func(r view.RemainingShare) bool { return r.StoppingReplicas > 0 }) {
		stopping = screen.Always
	}
	if len(d.Shares) > 0 {
		table = screen.Table(s, []screen.Column[view.RemainingShare]{
			{Title: "WORKLOAD", Cell: func(r view.RemainingShare) screen.Line { return screen.Plain.Text(d.Label(r)) }},
			{Title: "LEFT HERE", Cell: func(r view.RemainingShare) screen.Line {
				if r.Replicas == 0 {
					// The share is 0 but its pods are still stopping, so a count would mislead.
					return nil
				}
				return screen.Plain.Textf("%d", r.Replicas)
			}},
			{Title: "STOPPING", Show: stopping, Cell: func(r view.RemainingShare) screen.Line {
				if r.StoppingReplicas == 0 {
					return nil
				}
				return screen.Join(" ", screen.Plain.Textf("%d", r.StoppingReplicas), countdown("gone", &r.StoppingUntil, now))
			}},
			{Title: "STATUS", Cell: func(r view.RemainingShare) screen.Line { return stateText(r.State) }},
		}, d.Shares)
	}
	if d.Orphans > 0 {
		orphans = s.Paragraph(screen.Busy.Textf(`A drain doesn't move orphans, of which there are %d here: see "kubectl flotilla orphans".`, d.Orphans))
	}
	why := lists.Map(lists.GroupBy(d.Shares, func(r view.RemainingShare) string { return r.Message }), func(group []view.RemainingShare) screen.Line {
		return note(group[0].State, text.List(lists.Map(group, d.Label)), group[0].Message)
	})
	return screen.Sections(s.Paragraph(drainHeadline(d)), table, notes(s, why), otherPodLines(d, s), orphans, warningLines(d.Warnings, s))
}

func otherPodLines(d *view.Drain, s screen.Screen) []screen.Line {
	if len(d.OtherPods) == 0 {
		return nil
	}
	nodes := lists.Map(d.OtherPods, func(pods view.OtherPods) screen.Node {
		names := strings.Join(pods.Names, ", ")
		if more := int(pods.Count) - len(pods.Names); more > 0 {
			names += fmt.Sprintf(" and %d more", more)
		}
		return screen.Node{Label: screen.Plain.Textf("%s on %s: %s", pods.Namespace, pods.Cluster, names)}
	})
	return append(s.Paragraph(screen.Busy.Text("Other pods still run in the workloads' namespaces, and a drain doesn't move them:")), s.Tree(nodes)...)
}

// DrainLog is the Log of a drain.
func DrainLog(d *view.Drain) []string {
	return slices.Concat([]string{drainHeadline(d).String()}, lists.Map(d.Shares, d.Describe), d.Warnings)
}

func drainHeadline(d *view.Drain) screen.Line {
	clusters, awaited := text.List(d.Clusters), d.Awaited()
	withReplicas := slices.DeleteFunc(slices.Clone(awaited), func(r view.RemainingShare) bool { return r.Replicas == 0 })
	var replicas int64
	for _, r := range withReplicas {
		replicas += int64(r.Replicas)
	}
	switch over, err := d.Outcome(); {
	case over && err != nil:
		return screen.Bad.Textf("No longer draining %s.", text.List(d.Uncordoned))
	case over && len(d.Shares) > 0:
		return screen.Good.Textf("Drained %s, except for:", clusters)
	case over:
		return screen.Good.Textf("Drained %s.", clusters)
	case len(awaited) == 0:
		return screen.Bold.Textf("Draining %s: waiting for the hub, and for a heartbeat.", clusters)
	case replicas == 0:
		return screen.Bold.Textf("Draining %s: the last pods are stopping.", clusters)
	default:
		return screen.Bold.Textf("Draining %s: %s of %s left.", clusters, text.Count(replicas, "replica"), text.Count(view.CountWorkloads(withReplicas), "workload"))
	}
}
