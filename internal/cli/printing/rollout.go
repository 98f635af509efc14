package printing

import (
	"fmt"
	"slices"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// Rollout lays out a rollout as a tree of stages and clusters.
func Rollout(r *view.Rollout, s screen.Screen, now time.Time) []screen.Line {
	state, message := r.RolloutPhase()
	head := s.Paragraph(screen.Bold.Text(r.String()))
	if r.Rollout == nil || r.State == view.StatePending {
		return screen.Sections(slices.Concat(head, s.Paragraph(note(state, state, message))), warningLines(r.Warnings, s))
	}
	head = append(head, s.Paragraph(rolloutSummary(&r.Workload, state))...)
	why := s.Paragraph(screen.Join(" ", screen.Plain.Text(r.CompleteCommands(message)), countdown("deadline", r.Rollout.Deadline, now)))

	shares := r.RolloutShares()
	var nodes []screen.Node
	for _, stage := range r.NamedStages() {
		inStage := slices.DeleteFunc(slices.Clone(shares), func(share view.Share) bool { return share.Stage != stage.Name })
		nodes = append(nodes, screen.Node{Label: stageLabel(stage, now), Children: rolloutNodes(&r.Workload, s, inStage)})
	}
	if nodes == nil {
		nodes = rolloutNodes(&r.Workload, s, shares)
	}
	return screen.Sections(slices.Concat(head, s.Tree(nodes)), slices.Concat(why, idlePauseLines(&r.Workload, s)), warningLines(r.Warnings, s))
}

// RolloutLog is the Log of a rollout.
func RolloutLog(r *view.Rollout) []string {
	state, message := r.RolloutPhase()
	log := []string{state + ": " + r.CompleteCommands(message)}
	if r.Rollout == nil || r.State == view.StatePending {
		return append(log, r.Warnings...)
	}
	for _, stage := range r.NamedStages() {
		log = append(log, fmt.Sprintf("Stage %s: %s, %d of %s updated.", stage.Name, stage.Phase, stage.Done, text.Count(stage.Clusters, "cluster")))
	}
	for _, share := range r.RolloutShares() {
		if progress := r.RolloutState(share); len(share.Problems) > 0 {
			log = append(log, fmt.Sprintf("Cluster %s: %s. %s: %s", share.Name, progress, share.Problems[0].Reason, share.Problems[0].Message))
		} else if progress != view.StateWaiting {
			log = append(log, fmt.Sprintf("Cluster %s: %s.", share.Name, progress))
		}
	}
	return append(log, r.Warnings...)
}

// idlePauseLines warns of a pause that will hold back the next change.
func idlePauseLines(w *view.Workload, s screen.Screen) []screen.Line {
	if !w.PausedWhileIdle() {
		return nil
	}
	return s.Paragraph(screen.Busy.Text(w.CompleteCommands("Rollouts are paused, so the next change waits for: kubectl flotilla rollout resume")))
}

func rolloutSummary(w *view.Workload, state string) screen.Line {
	var done, all int64
	for _, stage := range w.Rollout.Stages {
		done, all = done+int64(stage.Done), all+int64(stage.Clusters)
	}
	revisions := "Revision " + w.Revision
	if good := w.Rollout.LastGoodRevision; good != "" && good != w.Revision {
		revisions = "Revision " + good + " → " + w.Revision
	}
	return screen.Join("  ", screen.Plain.Text(revisions), screen.Join(" ", readinessBar(done, all, styleOf(state)), screen.Plain.Text("clusters")),
		stateText(state))
}

func stageLabel(stage v1alpha1.StageStatus, now time.Time) screen.Line {
	count := screen.Plain.Textf("%d/%d clusters", stage.Done, stage.Clusters)
	if stage.Clusters == 0 {
		count = screen.Faint.Text("none of its clusters has a share")
	}
	return screen.Join("  ", screen.Bold.Text("Stage "+stage.Name), count, stateText(string(stage.Phase)), countdown("ends", stage.SoakEnds, now))
}

// rolloutNodes gives each cluster a line. In a large stage, the clusters in one state share a line.
func rolloutNodes(w *view.Workload, s screen.Screen, shares []view.Share) []screen.Node {
	if !s.Wide && len(shares) > smallFleet {
		return lists.Map(lists.GroupBy(shares, w.RolloutState), func(group []view.Share) screen.Node {
			names := text.List(lists.Map(group, func(s view.Share) string { return s.Name }))
			state := w.RolloutState(group[0])
			return screen.Node{Label: note(state, fmt.Sprint(len(group), " ", state), names), Children: firstProblem(group[0])}
		})
	}
	width := nameWidth(shares)
	return lists.Map(shares, func(share view.Share) screen.Node {
		var remark screen.Line
		if share.Revision != w.Revision {
			remark = screen.Faint.Text("on " + share.Revision)
		} else if share.State != v1alpha1.ShareSilent && share.UpdatedReplicas < share.Replicas {
			remark = screen.Faint.Textf("%d up to date", share.UpdatedReplicas)
		}
		ready := screen.Join(" ", shareFraction(share), screen.Plain.Text("ready"))
		label := screen.Join("  ", screen.Plain.Text(share.Name).Pad(width), stateText(w.RolloutState(share)).Pad(len(view.StateUpdating)), ready, remark)
		return screen.Node{Label: label, Children: firstProblem(share)}
	})
}

func firstProblem(share view.Share) []screen.Node {
	if len(share.Problems) == 0 {
		return nil
	}
	return []screen.Node{{Label: problemNote(share.Problems[0])}}
}
