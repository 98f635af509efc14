package engine

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
)

// History is one workload's revisions, oldest first. They come from a cache, and must not be changed.
type History []appsv1.ControllerRevision

// HistoryOf returns the ControllerRevisions that a workload owns. It reuses the slice.
func HistoryOf(workload metav1.Object, all []appsv1.ControllerRevision) History {
	h := slices.DeleteFunc(all, func(r appsv1.ControllerRevision) bool { return !metav1.IsControlledBy(&r, workload) })
	slices.SortFunc(h, func(a, b appsv1.ControllerRevision) int { return cmp.Compare(a.Revision, b.Revision) })
	return h
}

// Latest returns the ID of the newest revision, or "" if there is none.
func (h History) Latest() string {
	if len(h) == 0 {
		return ""
	}
	return IDOf(&h[len(h)-1])
}

// IDs returns the IDs of all revisions, oldest first.
func (h History) IDs() []string {
	ids := make([]string, len(h))
	for i := range h {
		ids[i] = IDOf(&h[i])
	}
	return ids
}

// State returns the planner's state. It is stored on the newest revision, so that one write changes both.
func (h History) State() plan.State {
	if len(h) == 0 {
		return plan.State{}
	}
	return plan.StateOf(&h[len(h)-1])
}

// RecoverState is State, for a history that may have lost its newest revision. It then takes the
// last good revision, and whether the rollout had failed, from the workload's status.
func (h History) RecoverState(status *v1alpha1.FleetStatus) plan.State {
	if status.Revision == "" || status.Rollout == nil || slices.Contains(h.IDs(), status.Revision) {
		return h.State()
	}
	return plan.StateFromStatus(status)
}

// IDOf returns the ID of a stored revision.
func IDOf(r *appsv1.ControllerRevision) string { return r.Labels[v1alpha1.LabelRevision] }

// Content decodes the revision with that ID, or returns nil if h lacks it.
func (e *Engine) Content(h History, id string) (*revision.Content, error) {
	i := slices.Index(h.IDs(), id)
	if i < 0 {
		return nil, nil
	}
	stored := &h[i]
	if content, ok := e.decoded.Get(stored.UID); ok {
		return content, nil
	}
	content, err := revision.Unmarshal(stored.Data.Raw)
	if err != nil {
		return nil, fmt.Errorf("ControllerRevision %s: %w", stored.Name, err)
	}
	e.decoded.Add(stored.UID, content, decodedSize(stored.Data.Raw))
	return content, nil
}

// decodedSize estimates the memory that JSON takes once it is decoded into maps and slices.
func decodedSize(data []byte) int {
	const perObject, perValue = 384, 48
	return len(data) + perObject*bytes.Count(data, []byte("{")) + perValue*bytes.Count(data, []byte(","))
}
