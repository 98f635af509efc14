package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// Without -o wide, these keep the tree short.
const (
	// smallFleet is the most clusters that are all shown in full.
	smallFleet = 6
	// maxExamples is how many kinds of trouble are shown in full in a larger fleet.
	maxExamples = 6
	maxPods     = 3
	// maxObjects is the most objects of a ManifestWorkload that get a line each on a cluster.
	maxObjects = 3
)

// Lines implements Report.
func (d *Detail) Lines(s screen.Screen, now time.Time) []screen.Line {
	state := stateText(d.State)
	if since := age(d.Since, now); since != "" && (d.Ready || d.State == StatePending) {
		// The condition's time is that of its last True or False, so it can't date one reason.
		state = screen.Join(" for ", state, screen.Plain.Text(since))
	}
	head := slices.Concat(
		s.Paragraph(screen.Bold.Text(d.String())),
		s.Paragraph(screen.Join("  ", d.readiness(), state, d.figures())),
	)
	var hints []screen.Line
	why := d.explanation(s, now)
	nodes, folded := d.clusterNodes(s)
	if folded {
		hints = s.Paragraph(screen.Faint.Text("-o wide shows every cluster."))
	}
	if len(d.Clusters) == v1alpha1.MaxClusterRows {
		hints = append(hints, s.Paragraph(screen.Faint.Textf("A status lists at most %d clusters, troubled first. The totals cover all.", len(d.Clusters)))...)
	}
	if d.Limited && len(d.Clusters) > 0 {
		hints = append(hints, s.Paragraph(screen.Faint.Text("Objects and further pods are left out, since you may not list Bundles."))...)
	}
	return screen.Sections(slices.Concat(head, why, d.idlePause(s), s.Tree(nodes)), d.keptLines(s), hints, d.Warnings.lines(s))
}

func (d *Detail) keptLines(s screen.Screen) []screen.Line {
	if len(d.KeptObjects) == 0 {
		return nil
	}
	nodes := collect(groups(d.KeptObjects, func(o v1alpha1.ClusterObject) string { return o.String() }), func(alike []v1alpha1.ClusterObject) screen.Node {
		clusters := collect(alike, func(o v1alpha1.ClusterObject) string { return o.Cluster })
		return screen.Node{Label: screen.Plain.Textf("%s on %s", alike[0].ObjectReference, strings.Join(clusters, ", "))}
	})
	return append(s.Paragraph(screen.Plain.Text("No longer in the spec, and kept until you delete them on the spoke:")), s.Tree(nodes)...)
}

// explanation gives the placement, a change that is under way, and whatever else keeps it from Ready.
func (d *Detail) explanation(s screen.Screen, now time.Time) []screen.Line {
	var lines []screen.Line
	var said []string
	if p := d.Placement; p.Message != "" && d.State != StatePending && p.Reason != d.State {
		lines, said = s.Paragraph(p.line()), append(said, p.Message)
	}
	if r := d.Rollout; d.changing() {
		var stage string
		if len(d.stages()) > 0 && r.Stage != "" {
			stage = " at stage " + r.Stage
		}
		lines = append(lines, s.Paragraph(screen.Join(" ", screen.Bold.Text("Rollout:"), styleOf(string(r.Phase)).Text(string(r.Phase)+stage+"."),
			screen.Plain.Text(d.withTarget(r.Message)), countdown("deadline", r.Deadline, now)))...)
		said = append(said, r.Message)
	}
	// The tree lists every problem, where the message quotes one.
	inTree := d.State == v1alpha1.ReasonFailing && slices.ContainsFunc(d.Clusters, func(s Share) bool { return len(s.Problems) > 0 })
	if d.Ready || inTree || d.changing() && d.State == v1alpha1.ReasonProgressing || slices.ContainsFunc(said, func(m string) bool { return strings.Contains(d.Message, m) }) {
		return lines
	}
	return append(s.Paragraph(screen.Plain.Text(d.Message)), lines...)
}

func (p Placement) line() screen.Line {
	var reason screen.Line
	if p.Reason != v1alpha1.ReasonPlaced {
		reason = styleOf(p.Reason).Text(p.Reason + ".")
	}
	return screen.Join(" ", screen.Bold.Text("Placement:"), reason, screen.Plain.Text(p.Message))
}

// changing reports whether a rollout is replacing a good revision, or has failed.
func (w *Workload) changing() bool {
	r := w.Rollout
	return r != nil && w.State != StatePending && r.Phase != v1alpha1.RolloutComplete &&
		(r.Phase != v1alpha1.RolloutProgressing || r.LastGoodRevision != "" && r.LastGoodRevision != w.Revision)
}

func (d *Detail) figures() screen.Line {
	if d.Revision == "" {
		return nil
	}
	var unplaced string
	if d.UnplacedReplicas > 0 {
		unplaced = fmt.Sprintf("%d unplaced", d.UnplacedReplicas)
	}
	return screen.Faint.Textf("(%s)", plain(", ", fmt.Sprintf("%d up to date", d.UpdatedReplicas), unplaced, "revision "+d.Revision))
}

// clusterNodes shows, in a large fleet, one cluster for each kind of trouble and names the others.
func (d *Detail) clusterNodes(s screen.Screen) (nodes []screen.Node, folded bool) {
	shares := slices.Clone(d.Clusters)
	slices.SortStableFunc(shares, func(a, b Share) int { return severity(a.state()) - severity(b.state()) })
	if s.Wide || len(shares) <= smallFleet {
		width := 0
		for _, share := range shares {
			width = max(width, len(share.Name))
		}
		return collect(shares, func(share Share) screen.Node { return d.clusterNode(share, width, s.Wide) }), false
	}
	for i, alike := range groups(shares, Share.trouble) {
		noun := "cluster"
		if i < maxExamples && alike[0].State != v1alpha1.ShareReady {
			nodes = append(nodes, d.clusterNode(alike[0], 0, false))
			alike, noun = alike[1:], "more cluster"
		}
		if len(alike) > 0 {
			folded = true
			nodes = append(nodes, screen.Node{Label: screen.Join(" ",
				screen.Bold.Text(counted(len(alike), noun)),
				styleOf(alike[0].state()).Text(alike[0].trouble()+":"),
				screen.Plain.Text(text.List(collect(alike, func(s Share) string { return s.Name }))),
			)})
		}
	}
	return nodes, folded
}

// trouble is the state, with the commonest reason for it.
func (s Share) trouble() string {
	if len(s.Problems) == 0 || s.State == v1alpha1.ShareReady {
		return s.state()
	}
	return s.state() + " with " + s.Problems[0].Reason
}

func (d *Detail) clusterNode(share Share, nameWidth int, wide bool) screen.Node {
	var remark screen.Line
	switch {
	case share.State == v1alpha1.ShareSilent:
		remark = screen.Faint.Text("no reports; its pods are left running")
	case share.LeavingReplicas > 0:
		remark = screen.Faint.Textf("%d to move off", share.LeavingReplicas)
	case share.Revision != d.Revision && share.Revision != "":
		remark = screen.Faint.Text("on revision " + share.Revision)
	}
	bar := screen.Bar(int64(share.ReadyReplicas), int64(share.Replicas), styleOf(share.state()))
	node := screen.Node{Label: screen.Join("  ",
		screen.Bold.Text(share.Name).Pad(nameWidth), screen.Join(" ", bar, share.fraction()), stateText(share.state()), remark)}
	node.Children = slices.Concat(share.objectNodes(!wide && d.Kind == v1alpha1.ManifestWorkloadKind), share.problemNodes(wide))
	return node
}

// objectNodes lists the objects, or with fold counts them if there are many. Services show their addresses either way.
func (s Share) objectNodes(fold bool) []screen.Node {
	var nodes []screen.Node
	for _, object := range s.Objects {
		if object.Kind != "Service" || !slices.ContainsFunc(s.Services, func(svc v1alpha1.ServiceSummary) bool { return svc.Name == object.Name }) {
			nodes = append(nodes, screen.Node{Label: screen.Plain.Text(object.Kind + " " + object.Name)})
		}
	}
	if fold && len(nodes) > maxObjects {
		nodes = []screen.Node{{Label: screen.Faint.Textf("%s; -o wide lists them", counted(len(s.Objects), "object"))}}
	}
	if len(s.Objects) == v1alpha1.MaxSummaries {
		nodes = append(nodes, screen.Node{Label: screen.Faint.Textf("There may be more: a cluster reports its first %d.", len(s.Objects))})
	}
	for _, service := range s.Services {
		var waiting screen.Line
		if !service.Ready {
			waiting = screen.Busy.Text("waits for an address")
		}
		about := screen.Faint.Text(plain(" ", service.Type, service.Address, service.Ports).String())
		nodes = append(nodes, screen.Node{Label: screen.Join("  ", screen.Plain.Text("Service "+service.Name), about, waiting)})
	}
	return nodes
}

// problemNodes puts each pod under its problem, and after those the pods that have none.
func (s Share) problemNodes(wide bool) []screen.Node {
	var nodes []screen.Node
	rest := slices.Clone(s.Pods)
	for _, problem := range s.Problems {
		var pods []v1alpha1.PodSummary
		rest = slices.DeleteFunc(rest, func(pod v1alpha1.PodSummary) bool {
			if pod.Reason == problem.Reason {
				pods = append(pods, pod)
			}
			return pod.Reason == problem.Reason
		})
		if len(pods) == 0 && problem.Pod != "" {
			pods = []v1alpha1.PodSummary{{Name: problem.Pod}}
		}
		node := screen.Node{Label: note(v1alpha1.ReasonFailing, problem.Reason, problem.Message)}
		if problem.Message == "" {
			node.Label = screen.Bad.Text(problem.Reason)
		}
		if len(pods) > 0 {
			node.Children = podNodes(pods, int(problem.Count), problem, wide)
		}
		nodes = append(nodes, node)
	}
	if !wide {
		rest = slices.DeleteFunc(rest, func(pod v1alpha1.PodSummary) bool { return !troubled(pod) })
	}
	return append(nodes, podNodes(rest, len(rest), v1alpha1.Problem{}, wide)...)
}

func troubled(pod v1alpha1.PodSummary) bool {
	return protocol.PodRank(pod) < protocol.PodRank(v1alpha1.PodSummary{Ready: true})
}

// podNodes lists some of total pods, without repeating what their problem says.
func podNodes(pods []v1alpha1.PodSummary, total int, under v1alpha1.Problem, wide bool) []screen.Node {
	if !wide {
		pods = pods[:min(len(pods), maxPods)]
	}
	nodes := collect(pods, func(pod v1alpha1.PodSummary) screen.Node {
		var unready, restarts, node string
		if pod.Phase == string(corev1.PodRunning) && !pod.Ready {
			unready = "not ready"
		}
		if pod.Restarts > 0 {
			restarts = text.Count(pod.Restarts, "restart")
		}
		if pod.Node != "" {
			node = "on " + pod.Node
		}
		label := screen.Join("  ", screen.Plain.Text("Pod "+pod.Name), screen.Faint.Text(plain(", ", pod.Phase, unready, restarts, node).String()))
		if pod.Reason != "" && (pod.Reason != under.Reason || (wide && pod.Message != under.Message)) {
			label = screen.Join("  ", label, note(v1alpha1.ReasonFailing, pod.Reason, cmp.Or(pod.Message, "no message")))
		}
		return screen.Node{Label: label}
	})
	if more := total - len(pods); more > 0 {
		nodes = append(nodes, screen.Node{Label: screen.Faint.Text("and " + counted(more, "more pod"))})
	}
	return nodes
}
