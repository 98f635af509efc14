package preview

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/internal/cli/read"
	"github.com/flotilla-fleet/flotilla/internal/engine"
)

// addAccess adds what decides which clusters are open to the workload.
func (w *world) addAccess(ctx context.Context, facts *engine.Facts) error {
	namespace := facts.Workload.GetNamespace()
	facts.NamespaceLabels = map[string]string{corev1.LabelMetadataName: namespace}
	switch found, err := w.lookUp(ctx, read.Query{Resource: namespaces, Name: namespace}); {
	case apierrors.IsForbidden(err):
		w.warnf("You may not read namespace %s, so this takes it to have no labels.", namespace)
	case err != nil:
		return err
	case found != nil:
		facts.NamespaceLabels = found.GetLabels()
	}

	placement := facts.Workload.FleetSpec().Placement
	if placement == nil || placement.OCMPlacement == "" {
		return nil
	}
	name, ocm := placement.OCMPlacement, schema.GroupVersion(clusterv1beta1.GroupVersion)
	pages, err := read.List[clusterv1beta1.PlacementDecision](ctx, w.reader, read.Query{
		Resource: ocm.WithResource("placementdecisions"), Namespace: namespace, Labels: clusterv1beta1.PlacementLabel + "=" + name,
	})
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	found, err := read.List[clusterv1beta1.Placement](ctx, w.reader, read.Query{Resource: ocm.WithResource("placements"), Namespace: namespace, Name: name})
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	var source *clusterv1beta1.Placement
	if len(found) > 0 {
		source = &found[0]
	}
	facts.Decided, err = engine.Decided(namespace, name, source, pages)
	return err
}
