package load

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// quotas lists the FleetQuotas of a scope's namespaces, the most urgent first. An older hub has none, and a role of the
// user's own may lack the right. Neither deserves a warning: a workload that a quota holds back says so itself.
func quotas(ctx context.Context, hub *read.Hub, scope view.Scope) ([]view.Quota, error) {
	q := read.FleetQuotas
	if !scope.All {
		q.Namespace = scope.Namespace
	}
	found, err := read.List[v1alpha1.FleetQuota](ctx, hub, q)
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil, nil
	}
	all := lists.Map(found, view.NewQuota)
	slices.SortStableFunc(all, func(a, b view.Quota) int { return view.CompareStates(a.State, b.State) })
	return all, err
}
