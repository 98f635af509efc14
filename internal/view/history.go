package view

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/printing/screen"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view/load"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// maxChanges is how many of a revision's changes are listed, without -o wide.
const maxChanges = 5

// History is a workload's revisions, oldest first.
type History struct {
	v1alpha1.WorkloadReference `json:",inline"`

	Revisions []Revision `json:"revisions"`
}

// Revision is one of them.
type Revision struct {
	ID       string      `json:"id"`
	Created  metav1.Time `json:"created"`
	Current  bool        `json:"current,omitempty"`
	LastGood bool        `json:"lastGood,omitempty"`
	// Clusters are those that it is assigned to.
	Clusters []string `json:"clusters,omitempty"`
	// Changes are from the revision before it in the list.
	Changes []string `json:"changes,omitempty"`

	Content *revision.Content `json:"-"`
}

// HistoryOf lists a workload's revisions.
func HistoryOf(ctx context.Context, hub *read.Hub, w *Workload) (*History, error) {
	stored, err := load.StoredRevisions(ctx, hub, w.WorkloadReference, &metav1.ObjectMeta{UID: w.uid})
	if err != nil {
		return nil, err
	}
	good := stored.State().LastGoodRevision
	if good == "" && w.Rollout != nil {
		// The end of a first install isn't always written down.
		good = w.Rollout.LastGoodRevision
	}
	h, decider := &History{WorkloadReference: w.WorkloadReference, Revisions: []Revision{}}, engine.New()
	for i, id := range stored.IDs() {
		r := Revision{ID: id, Created: stored[i].CreationTimestamp, Current: id == w.Revision, LastGood: id == good}
		if r.Content, err = decider.Content(stored, id); err != nil {
			return nil, err
		}
		if i > 0 {
			r.Changes = Changes(h.Revisions[i-1].Content, r.Content)
		}
		for _, share := range w.Clusters {
			if share.Revision == id && share.Replicas > 0 {
				r.Clusters = append(r.Clusters, share.Name)
			}
		}
		slices.Sort(r.Clusters)
		h.Revisions = append(h.Revisions, r)
	}
	return h, nil
}

// Find takes an ID, or as much of its start as tells it from the others.
func (h *History) Find(id string) (*Revision, error) {
	found := slices.DeleteFunc(slices.Clone(h.Revisions), func(r Revision) bool { return !strings.HasPrefix(r.ID, id) })
	// Someone used to kubectl's numbered revisions mustn't get whichever ID starts with 2.
	const shortest = 4
	if len(found) == 1 && len(id) >= shortest {
		return &found[0], nil
	}
	return nil, fmt.Errorf("%s has no revision %q: give at least %d characters of one of %s", Argument(h.WorkloadReference), id, shortest,
		strings.Join(collect(h.Revisions, func(r Revision) string { return r.ID }), ", "))
}

// Lines implements Report.
func (h *History) Lines(s screen.Screen, now time.Time) []screen.Line {
	if len(h.Revisions) == 0 {
		return s.Paragraph(screen.Plain.Textf("%s has no revision yet: the hub hasn't accepted its spec.", h))
	}
	lines := s.Paragraph(screen.Bold.Textf("%s, oldest revision first", h))
	for _, r := range h.Revisions {
		var current, good, clusters screen.Line
		if r.Current {
			current = screen.Bold.Text("current")
		}
		if r.LastGood {
			good = screen.Good.Text("last good")
		}
		if len(r.Clusters) > 0 {
			clusters = screen.Plain.Text("on " + text.List(r.Clusters))
		}
		head := screen.Join("  ", screen.Bold.Text(r.ID), screen.Faint.Text(age(r.Created, now)+" old"), screen.Join(", ", current, good, clusters))
		lines = slices.Concat(lines, s.Paragraph(head), s.Tree(changeNodes(s, r.Changes)))
	}
	return lines
}

func changeNodes(s screen.Screen, changes []string) []screen.Node {
	nodes := collect(changes, func(change string) screen.Node { return screen.Node{Label: screen.Plain.Text(change)} })
	if !s.Wide && len(nodes) > maxChanges+1 {
		nodes = append(nodes[:maxChanges], screen.Node{Label: screen.Faint.Textf("%d more come with -o wide", len(changes)-maxChanges)})
	}
	return nodes
}
