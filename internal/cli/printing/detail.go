package printing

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
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// These limits keep the tree short. -o wide lifts them.
const (
	// smallFleet is the most clusters that are all shown in full.
	smallFleet = 6
	// maxExamples is how many distinct problems are shown in full in a larger fleet.
	maxExamples = 6
	maxPods     = 3
	// maxObjects is the most objects of a ManifestWorkload that get a line each on a cluster.
	maxObjects = 3
)

// Detail lays out one workload as a tree of clusters, objects, problems and pods.
func Detail(d *view.Detail, s screen.Screen, now time.Time) []screen.Line {
	state := stateText(d.State)
	if since := age(d.Since, now); since != "" && (d.Ready || d.State == view.StatePending) {
		// lastTransitionTime doesn't change with the reason, so other states show no age.
		state = screen.Join(" for ", state, screen.Plain.Text(since))
	}
	head := slices.Concat(
		s.Paragraph(screen.Bold.Text(d.String())),
		s.Paragraph(screen.Join("  ", workloadBar(d.Workload), state, replicaCounts(d))),
	)
	var hints []screen.Line
	why := explanation(d, s, now)
	nodes, folded := clusterNodes(d, s, now)
	if folded {
		hints = s.Paragraph(screen.Faint.Text("-o wide shows every cluster."))
	}
	if d.On != "" && len(d.Clusters) == 0 {
		hints = s.Paragraph(screen.Plain.Textf("It has no share on %s.", d.On))
	} else if d.On != "" {
		hints = s.Paragraph(screen.Faint.Textf("The tree shows only %s. The lines above it cover every cluster.", d.On))
	}
	if len(d.Clusters) == v1alpha1.MaxClusterRows {
		hints = append(hints, s.Paragraph(screen.Faint.Textf("A status lists at most %d clusters, unhealthy first. The totals cover all.", len(d.Clusters)))...)
	}
	if d.Limited && len(d.Clusters) > 0 {
		hints = append(hints, s.Paragraph(screen.Faint.Text("Objects and further pods are left out, since you may not list Bundles."))...)
	}
	return screen.Sections(slices.Concat(head, why, autoscalerLines(d, s), idlePauseLines(&d.Workload, s), s.Tree(nodes)), addedFieldLines(d, s), keptObjectLines(d, s), hints, warningLines(d.Warnings, s))
}

func addedFieldLines(d *view.Detail, s screen.Screen) []screen.Line {
	if len(d.AddedFields) == 0 {
		return nil
	}
	describe := func(f v1alpha1.ClusterAddedField) string {
		if f.Container == "" {
			return fmt.Sprintf("%s in the pod template of %s", f.Field, f.Object)
		}
		return fmt.Sprintf("%s in container %s of %s, by %s", f.Field, f.Container, f.Object, cmp.Or(f.Manager, "an unnamed manager"))
	}
	nodes := lists.Map(lists.GroupBy(d.AddedFields, describe), func(group []v1alpha1.ClusterAddedField) screen.Node {
		clusters := lists.Map(group, func(f v1alpha1.ClusterAddedField) string { return f.Cluster })
		return screen.Node{Label: screen.Plain.Textf("%s, on %s", describe(group[0]), strings.Join(clusters, ", "))}
	})
	if len(d.AddedFields) == v1alpha1.MaxSummaries {
		nodes = append(nodes, screen.Node{Label: screen.Faint.Textf("There may be more: a status lists the first %d.", len(d.AddedFields))})
	}
	return append(s.Paragraph(screen.Plain.Text("Set on the spoke, and not in the spec:")), s.Tree(nodes)...)
}

func keptObjectLines(d *view.Detail, s screen.Screen) []screen.Line {
	if len(d.KeptObjects) == 0 {
		return nil
	}
	nodes := lists.Map(lists.GroupBy(d.KeptObjects, func(o v1alpha1.ClusterObject) string { return o.String() }), func(group []v1alpha1.ClusterObject) screen.Node {
		clusters := lists.Map(group, func(o v1alpha1.ClusterObject) string { return o.Cluster })
		return screen.Node{Label: screen.Plain.Textf("%s on %s", group[0].ObjectReference, strings.Join(clusters, ", "))}
	})
	return append(s.Paragraph(screen.Plain.Text("No longer in the spec, and kept until you delete them on the spoke:")), s.Tree(nodes)...)
}

// explanation describes the placement, an active rollout, and any other reason why the workload isn't Ready.
func explanation(d *view.Detail, s screen.Screen, now time.Time) []screen.Line {
	var lines []screen.Line
	var shown []string
	if p := d.Placement; p.Message != "" && d.State != view.StatePending && p.Reason != d.State {
		lines, shown = s.Paragraph(placementLine(p)), append(shown, p.Message)
	}
	if r := d.Rollout; d.RolloutActive() {
		var stage string
		if len(d.NamedStages()) > 0 && r.Stage != "" {
			stage = " at stage " + r.Stage
		}
		lines = append(lines, s.Paragraph(screen.Join(" ", screen.Bold.Text("Rollout:"), styleOf(string(r.Phase)).Text(string(r.Phase)+stage+"."),
			screen.Plain.Text(d.CompleteCommands(r.Message)), countdown("deadline", r.Deadline, now)))...)
		shown = append(shown, r.Message)
	}
	// The message quotes one problem, and the tree lists them all.
	inTree := d.State == v1alpha1.ReasonFailing && slices.ContainsFunc(d.Clusters, func(s view.Share) bool { return len(s.Problems) > 0 })
	if d.Ready || inTree || d.RolloutActive() && d.State == v1alpha1.ReasonProgressing || slices.ContainsFunc(shown, func(m string) bool { return strings.Contains(d.Message, m) }) {
		return lines
	}
	return append(s.Paragraph(screen.Plain.Text(d.Message)), lines...)
}

func placementLine(p view.Placement) screen.Line {
	var reason screen.Line
	if p.Reason != v1alpha1.ReasonPlaced {
		reason = styleOf(p.Reason).Text(p.Reason + ".")
	}
	return screen.Join(" ", screen.Bold.Text("Placement:"), reason, screen.Plain.Text(p.Message))
}

func replicaCounts(d *view.Detail) screen.Line {
	if d.Revision == "" {
		return nil
	}
	var stopping, unplaced string
	if d.StoppingReplicas > 0 {
		stopping = fmt.Sprintf("%d stopping", d.StoppingReplicas)
	}
	if d.UnplacedReplicas > 0 {
		unplaced = fmt.Sprintf("%d unplaced", d.UnplacedReplicas)
	}
	return screen.Faint.Textf("(%s)", joinPlain(", ", fmt.Sprintf("%d up to date", d.UpdatedReplicas), stopping, unplaced, "revision "+d.Revision))
}

// clusterNodes gives each cluster a node. In a large fleet it shows one cluster for each distinct
// problem and only names the others, which it reports as folded.
func clusterNodes(d *view.Detail, s screen.Screen, now time.Time) (nodes []screen.Node, folded bool) {
	shares := slices.Clone(d.Clusters)
	slices.SortStableFunc(shares, func(a, b view.Share) int { return view.CompareStates(string(a.State), string(b.State)) })
	if s.Wide || len(shares) <= smallFleet {
		width := nameWidth(shares)
		return lists.Map(shares, func(share view.Share) screen.Node { return clusterNode(d, share, width, s.Wide, now) }), false
	}
	for i, group := range lists.GroupBy(shares, stateWithReason) {
		noun := "cluster"
		if i < maxExamples && group[0].State != v1alpha1.ShareReady {
			nodes = append(nodes, clusterNode(d, group[0], 0, false, now))
			group, noun = group[1:], "more cluster"
		}
		if len(group) > 0 {
			folded = true
			nodes = append(nodes, screen.Node{Label: screen.Join(" ",
				screen.Bold.Text(text.Count(len(group), noun)),
				styleOf(string(group[0].State)).Text(stateWithReason(group[0])+":"),
				screen.Plain.Text(text.List(lists.Map(group, func(s view.Share) string { return s.Name }))),
			)})
		}
	}
	return nodes, folded
}

// stateWithReason is a share's state and its most common problem: "Failing with OOMKilled".
func stateWithReason(s view.Share) string {
	if len(s.Problems) == 0 || s.State == v1alpha1.ShareReady {
		return string(s.State)
	}
	return string(s.State) + " with " + s.Problems[0].Reason
}

func clusterNode(d *view.Detail, share view.Share, width int, wide bool, now time.Time) screen.Node {
	var remark, stopping screen.Line
	if share.StoppingReplicas > 0 {
		stopping = screen.Join(" ", screen.Faint.Textf("%d stopping", share.StoppingReplicas), countdown("gone", &share.StoppingUntil, now))
	}
	switch {
	case share.State == v1alpha1.ShareSilent:
		remark = screen.Faint.Text("no reports; its pods are left running")
	case share.LeavingReplicas > 0:
		remark = screen.Faint.Textf("%d to move off", share.LeavingReplicas)
	case share.Revision != d.Revision && share.Revision != "":
		remark = screen.Faint.Text("on revision " + share.Revision)
	}
	bar := screen.Bar(int64(share.ReadyReplicas), int64(share.Replicas), styleOf(string(share.State)))
	node := screen.Node{Label: screen.Join("  ",
		screen.Bold.Text(share.Name).Pad(width), screen.Join(" ", bar, shareFraction(share)), stateText(string(share.State)), remark, stopping)}
	node.Children = slices.Concat(objectNodes(share, !wide && d.Kind == v1alpha1.ManifestWorkloadKind), problemNodes(share, wide))
	return node
}

// objectNodes lists a share's objects. With fold, a long list becomes a count. Services are always
// listed, with their addresses.
func objectNodes(s view.Share, fold bool) []screen.Node {
	var nodes []screen.Node
	for _, object := range s.Objects {
		if object.Kind != "Service" || !slices.ContainsFunc(s.Services, func(svc v1alpha1.ServiceSummary) bool { return svc.Name == object.Name }) {
			nodes = append(nodes, screen.Node{Label: screen.Plain.Text(object.Kind + " " + object.Name)})
		}
	}
	if fold && len(nodes) > maxObjects {
		nodes = []screen.Node{{Label: screen.Faint.Textf("%s; -o wide lists them", text.Count(len(s.Objects), "object"))}}
	}
	if len(s.Objects) == v1alpha1.MaxSummaries {
		nodes = append(nodes, screen.Node{Label: screen.Faint.Textf("There may be more: a cluster reports its first %d.", len(s.Objects))})
	}
	for _, service := range s.Services {
		var waiting screen.Line
		if !service.Ready {
			waiting = screen.Busy.Text("waits for an address")
		}
		about := screen.Faint.Text(joinPlain(" ", service.Type, service.Address, service.Ports).String())
		nodes = append(nodes, screen.Node{Label: screen.Join("  ", screen.Plain.Text("Service "+service.Name), about, waiting)})
	}
	return nodes
}

// problemNote shows a transient problem in the colour of progress.
func problemNote(p v1alpha1.Problem) screen.Line {
	if p.Transient {
		return note(v1alpha1.ReasonProgressing, p.Reason, p.Message)
	}
	return note(v1alpha1.ReasonFailing, p.Reason, p.Message)
}

// problemNodes puts each pod under its problem. The remaining pods follow.
func problemNodes(s view.Share, wide bool) []screen.Node {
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
		node := screen.Node{Label: problemNote(problem)}
		if problem.Message == "" {
			node.Label = screen.Bad.Text(problem.Reason)
		}
		if len(pods) > 0 {
			node.Children = podNodes(pods, int(problem.Count), problem, wide)
		}
		nodes = append(nodes, node)
	}
	if !wide {
		rest = slices.DeleteFunc(rest, func(pod v1alpha1.PodSummary) bool { return !unhealthy(pod) })
	}
	return append(nodes, podNodes(rest, len(rest), v1alpha1.Problem{}, wide)...)
}

func unhealthy(pod v1alpha1.PodSummary) bool {
	return protocol.PodRank(pod) < protocol.PodRank(v1alpha1.PodSummary{Ready: true})
}

// podNodes lists some of total pods, without repeating the problem that they are listed under.
func podNodes(pods []v1alpha1.PodSummary, total int, under v1alpha1.Problem, wide bool) []screen.Node {
	if !wide {
		pods = pods[:min(len(pods), maxPods)]
	}
	nodes := lists.Map(pods, func(pod v1alpha1.PodSummary) screen.Node {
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
		label := screen.Join("  ", screen.Plain.Text("Pod "+pod.Name), screen.Faint.Text(joinPlain(", ", pod.Phase, unready, restarts, node).String()))
		if pod.Reason != "" && (pod.Reason != under.Reason || (wide && pod.Message != under.Message)) {
			label = screen.Join("  ", label, note(v1alpha1.ReasonFailing, pod.Reason, cmp.Or(pod.Message, "no message")))
		}
		return screen.Node{Label: label}
	})
	if more := total - len(pods); more > 0 {
		nodes = append(nodes, screen.Node{Label: screen.Faint.Text("and " + text.Count(more, "more pod"))})
	}
	return nodes
}
