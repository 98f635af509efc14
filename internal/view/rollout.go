package view

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// States of a cluster in a rollout, besides Failing and Silent.
const (
	stateUpdated  = "Updated"
	stateUpdating = "Updating"
	stateWaiting  = "Waiting"
)

// Rollout is how far one workload's current revision has come.
type Rollout struct {
	Workload `json:",inline"`

	Warnings Warnings `json:"warnings,omitempty"`
}

// RolloutOf reports on a workload's rollout.
func RolloutOf(ctx context.Context, hub *read.Hub, ref v1alpha1.WorkloadReference) (*Rollout, error) {
	kind, _ := ParseKind(ref.Kind)
	found, err := Workloads(ctx, hub, Scope{Namespace: ref.Namespace, Kinds: []Kind{kind}, Name: ref.Name})
	if err != nil {
		return nil, err
	}
	w, err := found.One()
	return &Rollout{Workload: w, Warnings: found.Warnings}, err
}

// RolloutFailed reports whether the current revision has missed its deadline.
func (w *Workload) RolloutFailed() bool {
	return w.State == v1alpha1.ReasonRolloutHalted || w.State == v1alpha1.ReasonRolledBack
}

// phase is the rollout's where that is the news, and otherwise the workload's state.
func (w *Workload) phase() (state, message string) {
	r := w.Rollout
	switch {
	case r == nil || w.State == StatePending || w.State == v1alpha1.ReasonRemoving:
		return w.State, w.Message
	case r.Phase != v1alpha1.RolloutComplete, w.Ready:
	case w.State != v1alpha1.ReasonClusterSilent || r.LastGoodRevision != w.Revision:
		// With no cluster to go to, a rollout has nothing left to do, and has still not succeeded.
		return w.State, w.Message
	default:
		return string(r.Phase), r.Message + " Silent clusters catch up when they return."
	}
	return string(r.Phase), r.Message
}

// Outcome implements Progress.
func (r *Rollout) Outcome() (over bool, err error) {
	switch state, message := r.phase(); {
	case r.State == v1alpha1.ReasonRolloutHalted:
		return true, fmt.Errorf("the rollout of %s has halted", r.Argument())
	case r.State == v1alpha1.ReasonRolledBack:
		return true, fmt.Errorf("the rollout of %s was rolled back", r.Argument())
	case r.Stalled || state == v1alpha1.ReasonRemoving:
		return true, fmt.Errorf("%s can't be rolled out: %s", r.Argument(), message)
	case state == string(v1alpha1.RolloutComplete):
		return true, nil
	default:
		return false, fmt.Errorf("the rollout of %s isn't complete. %s", r.Argument(), r.withTarget(message))
	}
}

// members are the shares that take part, in the order of their names.
func (w *Workload) members() []Share {
	members := slices.DeleteFunc(slices.Clone(w.Clusters), func(s Share) bool { return s.Replicas == 0 })
	slices.SortFunc(members, func(a, b Share) int { return strings.Compare(a.Name, b.Name) })
	return members
}

func (w *Workload) turnOf(s Share) string {
	switch {
	case s.State == v1alpha1.ShareSilent || s.State == v1alpha1.ShareFailing:
		return s.state()
	case s.Revision != w.Revision:
		return stateWaiting
	case s.State == v1alpha1.ShareReady:
		return stateUpdated
	default:
		return stateUpdating
	}
}

// Log implements Progress.
func (r *Rollout) Log() []string {
	state, message := r.phase()
	log := []string{state + ": " + r.withTarget(message)}
	if r.Rollout == nil || r.State == StatePending {
		return append(log, r.Warnings...)
	}
	for _, stage := range r.stages() {
		log = append(log, fmt.Sprintf("Stage %s: %s, %d of %s updated.", stage.Name, stage.Phase, stage.Done, text.Count(stage.Clusters, "cluster")))
	}
	for _, share := range r.members() {
		if turn := r.turnOf(share); len(share.Problems) > 0 {
			log = append(log, fmt.Sprintf("Cluster %s: %s. %s: %s", share.Name, turn, share.Problems[0].Reason, share.Problems[0].Message))
		} else if turn != stateWaiting {
			log = append(log, fmt.Sprintf("Cluster %s: %s.", share.Name, turn))
		}
	}
	return append(log, r.Warnings...)
}

// stages is empty for a workload whose spec names none.
func (w *Workload) stages() []v1alpha1.StageStatus {
	if stages := w.Rollout.Stages; len(stages) != 1 || stages[0].Name != v1alpha1.LastStage {
		return stages
	}
	return nil
}

// withTarget completes the rollout commands in a message of the hub's, so that they can be pasted.
func (w *Workload) withTarget(message string) string {
	for _, verb := range []string{"approve", "resume", "undo"} {
		command := "kubectl flotilla rollout " + verb
		message = strings.ReplaceAll(message, command, command+" "+w.Argument()+" -n "+w.Namespace)
	}
	return message
}

// idlePause tells of a pause that holds nothing yet, and would surprise whoever makes the next change.
func (w *Workload) idlePause(s screen.Screen) []screen.Line {
	if !w.Paused || w.Rollout == nil || w.Rollout.Phase != v1alpha1.RolloutComplete || w.State == StatePending {
		return nil
	}
	return s.Paragraph(screen.Busy.Text(w.withTarget("Rollouts are paused, so the next change waits for: kubectl flotilla rollout resume")))
}

// Lines implements Report.
func (r *Rollout) Lines(s screen.Screen, now time.Time) []screen.Line {
	state, message := r.phase()
	head := s.Paragraph(screen.Bold.Text(r.String()))
	if r.Rollout == nil || r.State == StatePending {
		return screen.Sections(slices.Concat(head, s.Paragraph(note(state, state, message))), r.Warnings.lines(s))
	}
	head = append(head, s.Paragraph(r.rolloutSummary(state))...)
	why := s.Paragraph(screen.Join(" ", screen.Plain.Text(r.withTarget(message)), countdown("deadline", r.Rollout.Deadline, now)))

	members := r.members()
	var nodes []screen.Node
	for _, stage := range r.stages() {
		inStage := slices.DeleteFunc(slices.Clone(members), func(share Share) bool { return share.Stage != stage.Name })
		nodes = append(nodes, screen.Node{Label: stageLabel(stage, now), Children: r.turnNodes(s, inStage)})
	}
	if nodes == nil {
		nodes = r.turnNodes(s, members)
	}
	return screen.Sections(slices.Concat(head, s.Tree(nodes)), slices.Concat(why, r.idlePause(s)), r.Warnings.lines(s))
}

func (w *Workload) rolloutSummary(state string) screen.Line {
	var done, all int64
	for _, stage := range w.Rollout.Stages {
		done, all = done+int64(stage.Done), all+int64(stage.Clusters)
	}
	revisions := "Revision " + w.Revision
	if good := w.Rollout.LastGoodRevision; good != "" && good != w.Revision {
		revisions = "Revision " + good + " → " + w.Revision
	}
	return screen.Join("  ", screen.Plain.Text(revisions), screen.Join(" ", readiness(done, all, styleOf(state)), screen.Plain.Text("clusters")),
		stateText(state))
}

func stageLabel(stage v1alpha1.StageStatus, now time.Time) screen.Line {
	count := screen.Plain.Textf("%d/%d clusters", stage.Done, stage.Clusters)
	if stage.Clusters == 0 {
		count = screen.Faint.Text("none of its clusters has a share")
	}
	return screen.Join("  ", screen.Bold.Text("Stage "+stage.Name), count, stateText(string(stage.Phase)), countdown("ends", stage.SoakEnds, now))
}

func countdown(what string, end *metav1.Time, now time.Time) screen.Line {
	if end == nil {
		return nil
	}
	return screen.Faint.Textf("(%s in %s)", what, duration.HumanDuration(max(0, end.Sub(now))))
}

// turnNodes gives each cluster a line, or in a large stage, each state.
func (w *Workload) turnNodes(s screen.Screen, shares []Share) []screen.Node {
	if !s.Wide && len(shares) > smallFleet {
		return collect(groups(shares, w.turnOf), func(alike []Share) screen.Node {
			names := text.List(collect(alike, func(s Share) string { return s.Name }))
			turn := w.turnOf(alike[0])
			return screen.Node{Label: note(turn, fmt.Sprint(len(alike), " ", turn), names), Children: firstProblem(alike[0])}
		})
	}
	width := 0
	for _, share := range shares {
		width = max(width, len(share.Name))
	}
	return collect(shares, func(share Share) screen.Node {
		var remark screen.Line
		if share.Revision != w.Revision {
			remark = screen.Faint.Text("on " + share.Revision)
		} else if share.State != v1alpha1.ShareSilent && share.UpdatedReplicas < share.Replicas {
			remark = screen.Faint.Textf("%d up to date", share.UpdatedReplicas)
		}
		ready := screen.Join(" ", share.fraction(), screen.Plain.Text("ready"))
		label := screen.Join("  ", screen.Plain.Text(share.Name).Pad(width), stateText(w.turnOf(share)).Pad(len(stateUpdating)), ready, remark)
		return screen.Node{Label: label, Children: firstProblem(share)}
	})
}

func firstProblem(share Share) []screen.Node {
	if len(share.Problems) == 0 {
		return nil
	}
	return []screen.Node{{Label: note(v1alpha1.ReasonFailing, share.Problems[0].Reason, share.Problems[0].Message)}}
}
