package load

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// History loads a workload's revisions.
func History(ctx context.Context, hub *read.Hub, w *view.Workload) (*view.History, error) {
	stored, err := StoredRevisions(ctx, hub, w.WorkloadReference, &metav1.ObjectMeta{UID: w.UID})
	if err != nil {
		return nil, err
	}
	return view.NewHistory(w, stored)
}

// StoredRevisions lists a workload's ControllerRevisions. Only the UID of owner is used.
func StoredRevisions(ctx context.Context, hub *read.Hub, ref v1alpha1.WorkloadReference, owner metav1.Object) (engine.History, error) {
	all, err := read.List[appsv1.ControllerRevision](ctx, hub, read.Query{
		Resource:  appsv1.SchemeGroupVersion.WithResource("controllerrevisions"),
		Namespace: ref.Namespace, Labels: labels.FormatLabels(names.PodLabels(ref)),
	})
	return engine.HistoryOf(owner, all), err
}
