package preview

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/view/load"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// Quotas returns the hub's quotas, with those of the documents in their place.
func (r engineReader) Quotas(ctx context.Context, namespace string) ([]v1alpha1.FleetQuota, error) {
	if quotas, known := r.quotas[namespace]; known {
		return quotas, nil
	}
	quotas, err := read.List[v1alpha1.FleetQuota](ctx, r.reader, read.Query{Resource: read.FleetQuotas.Resource, Namespace: namespace, Verbatim: true})
	switch {
	case apierrors.IsForbidden(err):
		r.warnf("You may not list the FleetQuotas of namespace %s, so this takes it to have none.", namespace)
	case err != nil && !apierrors.IsNotFound(err):
		return nil, err
	}
	for key, object := range r.inputs {
		if key.Resource != read.FleetQuotas.Resource || key.Namespace != namespace {
			continue
		}
		edited, err := typed[v1alpha1.FleetQuota](object, nil)
		if err != nil {
			return nil, err
		}
		quotas = append(slices.DeleteFunc(quotas, func(q v1alpha1.FleetQuota) bool { return q.Name == key.Name }), *edited)
	}
	r.quotas[namespace] = quotas
	return quotas, nil
}

func (r engineReader) Workloads(ctx context.Context, namespace string) (stored []engine.StoredWorkload, err error) {
	for _, kind := range kinds.All() {
		objects, err := read.Objects(ctx, r.reader, read.Query{Resource: v1alpha1.GroupVersion.WithResource(kind.Plural), Namespace: namespace})
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			// An invalid spec leaves the status readable.
			workload, _ := kind.Decode(object)
			w := engine.StoredWorkload{Ref: subject{kind: kind, after: object}.ref()}
			if w.History, err = load.StoredRevisions(ctx, r.reader, w.Ref, object); err != nil {
				return nil, err
			}
			w.Bundles = r.bundlesOf(w.Ref, workload)
			stored = append(stored, w)
		}
	}
	return stored, nil
}
