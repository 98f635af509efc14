package engine

import (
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

// HistoryOf picks a workload's own from ControllerRevisions, whose slice it reuses.
func HistoryOf(workload metav1.Object, all []appsv1.ControllerRevision) History {
	h := slices.DeleteFunc(all, func(r appsv1.ControllerRevision) bool { return !metav1.IsControlledBy(&r, workload) })
	slices.SortFunc(h, func(a, b appsv1.ControllerRevision) int { return cmp.Compare(a.Revision, b.Revision) })
	return h
}

// Latest identifies the newest revision, if there is one.
func (h History) Latest() string {
	if len(h) == 0 {
		return ""
	}
	return IDOf(&h[len(h)-1])
}

// IDs identifies them all.
func (h History) IDs() []string {
	ids := make([]string, len(h))
	for i := range h {
		ids[i] = IDOf(&h[i])
	}
	return ids
}

// State is the planner's. It is kept on the newest revision, so that it changes with it in one write.
func (h History) State() plan.State {
	if len(h) == 0 {
		return plan.State{}
	}
	return plan.StateOf(&h[len(h)-1])
}

// IDOf identifies a stored revision.
func IDOf(r *appsv1.ControllerRevision) string { return r.Labels[v1alpha1.LabelRevision] }

// Content returns one revision of h, or nil if h lacks it.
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
	e.decoded.Add(stored.UID, content)
	return content, nil
}
