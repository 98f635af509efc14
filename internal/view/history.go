package view

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// History is a workload's revisions, oldest first.
type History struct {
	v1alpha1.WorkloadReference `json:",inline"`

	Revisions []Revision `json:"revisions"`
}

// Revision is one entry of a History.
type Revision struct {
	ID       string      `json:"id"`
	Created  metav1.Time `json:"created"`
	Current  bool        `json:"current,omitempty"`
	LastGood bool        `json:"lastGood,omitempty"`
	// Clusters lists the clusters that are assigned this revision.
	Clusters []string `json:"clusters,omitempty"`
	// Changes are the differences from the previous revision in the list.
	Changes []string `json:"changes,omitempty"`
	// Rollouts has an entry for each time that the revision became the current one, oldest first.
	Rollouts engine.RolloutRecords `json:"rollouts,omitempty"`

	Content *revision.Content `json:"-"`
}

// NewHistory decodes a workload's ControllerRevisions, and compares each with the one before it.
func NewHistory(w *Workload, stored engine.History) (*History, error) {
	good := stored.State().LastGoodRevision
	if good == "" && w.Rollout != nil {
		// The hub doesn't always store the end of a first rollout on the ControllerRevision.
		good = w.Rollout.LastGoodRevision
	}
	h, decoder := &History{WorkloadReference: w.WorkloadReference, Revisions: []Revision{}}, engine.New()
	for i, id := range stored.IDs() {
		r := Revision{ID: id, Created: stored[i].CreationTimestamp, Current: id == w.Revision, LastGood: id == good}
		r.Rollouts = engine.RolloutsOf(&stored[i])
		var err error
		if r.Content, err = decoder.Content(stored, id); err != nil {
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

// Summary says in a few words what the revision is: its latest cause, or else its first change.
func (r *Revision) Summary() string {
	if n := len(r.Rollouts); n > 0 && r.Rollouts[n-1].ChangeCause != "" {
		return r.Rollouts[n-1].ChangeCause
	}
	if len(r.Changes) > 0 {
		return r.Changes[0]
	}
	return "the oldest revision"
}

// Find returns the revision with an ID, or with an unambiguous prefix of one.
func (h *History) Find(id string) (*Revision, error) {
	found := slices.DeleteFunc(slices.Clone(h.Revisions), func(r Revision) bool { return !strings.HasPrefix(r.ID, id) })
	// kubectl numbers its revisions. A user who types "2" must not get an ID that happens to start with 2.
	const shortest = 4
	if len(found) == 1 && len(id) >= shortest {
		return &found[0], nil
	}
	return nil, fmt.Errorf("%s has no revision %q: give at least %d characters of one of %s", Argument(h.WorkloadReference), id, shortest,
		strings.Join(lists.Map(h.Revisions, func(r Revision) string { return r.ID }), ", "))
}
